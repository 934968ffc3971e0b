#include "check/launch.h"

#include <algorithm>
#include <cstring>
#include <deque>

#include "check/block_accesses.h"
#include "check/block_syncs.h"
#include "check/frees.h"
#include "exec/helpers.h"
#include "findings/text.h"

namespace heddle::check {
namespace {

using abi::Event;
using findings::Finding;
using findings::Kind;

// The words through which a cooperative launch syncs its grid.
struct SyncWorkspace {
  std::once_flag is_known;
  ObjectPtr object;
};

// Hands each event of a block to the part that deals with it.
class BlockWatch final : public exec::BlockObserver {
 public:
  BlockWatch(State& state, const Operation& operation, const exec::GridSpec& spec,
             std::uint64_t parameter_bytes, SyncWorkspace& workspace)
      : scene(state, operation, spec.traits),
        is_checked(spec.probes != kUncheckedProbes),
        options_(state.options),
        order_(scene),
        syncs_(scene, order_),
        accesses_(scene, order_, spec.dynamic_shared_bytes, parameter_bytes),
        vigil_(state.vigils),
        workspace_(workspace) {}

  void begin(abi::Block& block) override {
    scene.block = &block;
    scene.block_number =
        block.id.x +
        (block.grid_size.x * (block.id.y + (std::uint64_t{block.grid_size.y} * block.id.z)));
    if (options_.sync) vigil_.begin();
    if (!is_checked) return;
    if (block.grid_workspace != nullptr)
      std::call_once(workspace_.is_known, [&] {
        const auto start = address_of(block.grid_workspace);
        workspace_.object = scene.state.objects.add(
            {"workspace for grid syncs", Extent::Use::mapping, start, 64}, false, options_.races);
      });
    if (options_.races) order_.begin();
    if (options_.races || options_.sync) syncs_.begin();
    accesses_.begin();
  }
  void end() override {
    if (options_.sync) vigil_.end();
  }

  void on(const abi::Site& site, const abi::Report& report) override {
    switch (site.probe.event) {
      case Event::load:
      case Event::store:
      case Event::atomic:
        accesses_.check(site, report);
        if (vigil_.is_watching()) watch(site, report);
        return;
      case Event::observed: return accesses_.observed(site, report);
      case Event::fence:
        return options_.races ? order_.fence(report.warp, report.lanes, site.probe) : void();
      case Event::arrive: vigil_.note_busy(); return syncs_.arrive(site, report);
      case Event::leave: return syncs_.leave(site, report);
      case Event::warp_sync: return syncs_.sync_warp(site, report);
      case Event::rejoin: return syncs_.rejoin(site, report);
      case Event::endless: return give_up_loop(site, report);
      case Event::nonfinite: return report_nonfinite(site, report);
      case Event::allocate: heap_line = site.line; return;
      case Event::branch: return vigil_.note_busy();  // see passes::probe_busy_waits
    }
  }

  void met(unsigned warp, std::uint32_t lanes, std::uint32_t members, bool forced) override {
    syncs_.met(warp, lanes, members, forced);
  }
  void released(unsigned number, std::uint32_t warps) override { syncs_.released(number, warps); }
  void deadlocked() override {
    if (is_checked && options_.sync) syncs_.deadlocked();
  }

  bool waits_in_vain(std::uint64_t registers) override {
    if (!is_checked || !options_.sync || options_.deadlock_seconds == 0) return false;
    accesses_.close_windows();
    if (!vigil_.polled(registers) ||
        !scene.state.vigils.are_all_stalled(std::chrono::seconds(options_.deadlock_seconds)))
      return false;
    scene.note(scene.key(Kind::deadlock, poll_.line), [&] {
      Finding finding{.message = fmt::format(
                          "all running threads have waited for {} s, and nothing has changed",
                          options_.deadlock_seconds),
                      .actions = {scene.action("polling", poll_.line, poll_.thread)}};
      if (poll_.target.high != poll_.target.low)
        finding.memory = accesses_.targets().describe(poll_.target);
      return finding;
    });
    return true;
  }

  Scene scene;
  const bool is_checked;
  std::uint32_t heap_line = 0;  // of the latest call to the heap

 private:
  // Shows the vigil what is in memory where each lane is about to go.
  [[gnu::noinline]] void watch(const abi::Site& site, const abi::Report& report) {
    exec::for_each_lane(report.lanes & ~(report.same & (report.lanes << 1)), [&](unsigned lane) {
      const auto address = static_cast<std::int64_t>(report.addresses.u64[lane]);
      const Target* target = accesses_.target_at(site, address);
      std::array<std::uint64_t, 4> value{};
      if (target != nullptr && target->data(*scene.block, address) != nullptr)
        std::memcpy(value.data(), target->data(*scene.block, address),
                    std::min<std::size_t>(site.probe.bytes(), sizeof value));
      std::uint64_t digest = report.addresses.u64[lane];
      for (const std::uint64_t word : value) digest = (digest * 0x9e3779b97f4a7c15) ^ word;
      vigil_.see(digest);
      if (site.probe.scope != abi::Scope::none || poll_.line == 0)
        poll_ = {site.line, thread_of(report.warp, lane), target != nullptr ? *target : Target()};
    });
  }

  [[gnu::noinline]] void give_up_loop(const abi::Site& site, const abi::Report& report) {
    scene.note(scene.key(Kind::deadlock, site.line), [&] {
      return Finding{
          .message =
              "nothing changes in this loop; a flag that it waits for must be volatile or atomic",
          .actions = {scene.action("loop entered", site.line,
                                   thread_of(report.warp, first_lane(report.lanes)))}};
    });
    exec::fault(*scene.block, Errc::launch_failed, "is in a loop that can never end");
  }

  [[gnu::noinline]] void report_nonfinite(const abi::Site& site, const abi::Report& report) {
    exec::for_each_lane(report.lanes, [&](unsigned lane) {
      const std::uint32_t line = report.operands[0].u32[lane];
      if (line == 0) return;
      scene.note(scene.key(Kind::nan, line), [&] {
        const char* what = report.operands[1].u32[lane] != 0 ? "a NaN" : "an infinity";
        const unsigned thread = thread_of(report.warp, lane);
        return Finding{.message = fmt::format("this is the first instruction to make {}", what),
                       .actions = {scene.action(fmt::format("{} made", what), line, thread),
                                   scene.action("the outcome used", site.line, thread)}};
      });
    });
  }

  const findings::Options& options_;
  BlockOrder order_;
  BlockSyncs syncs_;
  BlockAccesses accesses_;
  Vigil vigil_;
  SyncWorkspace& workspace_;
  struct {
    std::uint32_t line = 0;
    unsigned thread = 0;
    Target target;
  } poll_;
};

class GridWatch final : public exec::GridObserver {
 public:
  GridWatch(State& state, OperationPtr operation, const exec::GridSpec& spec,
            std::uint64_t parameter_bytes)
      : state_(state),
        operation_(std::move(operation)),
        spec_(spec),
        parameter_bytes_(parameter_bytes) {
    if ((spec.probes & abi::kProbeStrands) != 0)
      seed = (std::uint64_t{*state.options.seed} + 1) * 0x9e3779b97f4a7c15;
    state_.vigils.launch(true);
  }
  GridWatch(const GridWatch&) = delete;
  GridWatch& operator=(const GridWatch&) = delete;
  ~GridWatch() override {
    state_.vigils.launch(false);
    if (workspace_.object) state_.objects.forget(*workspace_.object);
    if (std::ranges::any_of(blocks_,
                            [](const BlockWatch& each) { return each.scene.has_findings(); }))
      state_.journal.flush();
  }

  exec::BlockObserver& add_block_observer() override {
    const std::scoped_lock lock(mutex_);
    return blocks_.emplace_back(state_, *operation_, spec_, parameter_bytes_, workspace_);
  }

  void allocated(exec::BlockObserver& block, unsigned thread, void* memory, std::size_t bytes,
                 bool from_heap) override {
    const auto& watch = static_cast<BlockWatch&>(block);
    Extent extent{"buffer of parameters", Extent::Use::mapping, address_of(memory), bytes,
                  operation_->stack};
    if (from_heap) {
      extent.call = std::make_shared<findings::Action>(
          watch.scene.action("allocation", watch.heap_line, thread));
      extent.what = "heap allocation";
      extent.use = Extent::Use::heap;
      if (const SourceFrame* place = findings::place_of(*extent.call))
        extent.name = "from " + findings::describe(*place);
    }
    const bool is_followed = from_heap && watch.is_checked;
    state_.objects.add(extent, is_followed && state_.options.init,
                       is_followed && state_.options.races);
  }

  void freed(exec::BlockObserver& block, unsigned thread, void* memory) override {
    auto& watch = static_cast<BlockWatch&>(block);
    const auto address = address_of(memory);
    const ObjectPtr object = state_.objects.at(address);
    if (object && object->use == Extent::Use::heap && object->start == address &&
        object->freed_from.exchange(0) == Object::kLive)
      return state_.objects.bury(*object, 0, nullptr);
    if (address == 0 || !state_.options.memory) return;
    Finding finding = describe_bad_free(object.get(), address, true);
    finding.actions = {watch.scene.action("free", watch.heap_line, thread)};
    watch.scene.note(watch.scene.key(finding.kind, watch.heap_line), [&] { return finding; });
  }

 private:
  State& state_;
  const OperationPtr operation_;
  const exec::GridSpec spec_;
  const std::uint64_t parameter_bytes_;
  std::mutex mutex_;
  std::deque<BlockWatch> blocks_;
  SyncWorkspace workspace_;
};

}  // namespace

abi::Probes probes_for(const findings::Options& options) {
  abi::Probes probes =
      abi::kProbeAccesses | abi::kProbeOrigins | abi::kProbeWindows | abi::kProbeHeap;
  if (options.races || options.sync) probes |= abi::kProbeSyncs | abi::kProbeWarps;
  if (options.races && !options.same_value) probes |= abi::kProbeValues;
  if (options.sync) probes |= abi::kProbeStrays;
  if (options.nan) probes |= abi::kProbeNans;
  if (options.seed) probes |= abi::kProbeStrands;
  return probes;
}

std::unique_ptr<exec::GridObserver> watch_launch(State& state, OperationPtr operation,
                                                 const exec::GridSpec& spec,
                                                 std::uint64_t parameter_bytes) {
  return std::make_unique<GridWatch>(state, std::move(operation), spec, parameter_bytes);
}

}  // namespace heddle::check
