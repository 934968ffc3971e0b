#include "exec/grid.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <random>
#include <thread>

#include "base/log.h"
#include "base/os/guard.h"
#include "exec/helpers.h"
#include "exec/workspace.h"

namespace heddle::exec {
namespace {

// Turns of polling after which a worker suspects that its blocks wait for one not yet started.
constexpr unsigned kPatience = 1024;
constexpr unsigned kTurnsPerYield = 64;

std::atomic<std::uint64_t> next_grid_id{1};

void run_observed(abi::Block& block, std::uint32_t gang) {
  RunningBlock& own = running(block);
  own.observer->begin(block);
  own.grid->spec().entry(block, gang);
  own.observer->end();
}

// Blocks are shuffled in groups, so that one worker can hold all that a block may be waiting for.
std::uint64_t shuffled(std::uint64_t index, std::uint64_t count, std::uint64_t seed) {
  constexpr std::uint64_t kGroup = abi::kMaxResidentBlocks / 2;
  const std::uint64_t first = index / kGroup * kGroup;
  std::array<std::uint64_t, kGroup> order{};
  std::iota(order.begin(), order.end(), first);
  std::shuffle(order.begin(), order.begin() + std::min(kGroup, count - first),
               std::mt19937_64(seed + first));
  return order[index - first];
}

}  // namespace

Grid::Grid(const GridSpec& spec)
    : spec_(spec),
      id_(next_grid_id.fetch_add(1, std::memory_order_relaxed)),
      block_count_(spec.grid.count()) {}

Result<std::vector<Deferred>> Grid::run(Workers& workers) {
  workers_ = &workers;
  worker_count_ = workers.count();
  workers.share(*this, std::min<std::uint64_t>(block_count_, worker_count_));
  std::atomic_thread_fence(std::memory_order_release);  // its writes show before its children's
  if (error_) return *error_;
  std::ranges::stable_partition(queued_, [](const Deferred& work) { return !work.tail; });
  return std::move(queued_);
}

void Grid::set_error(Error error) {
  const std::scoped_lock lock(mutex_);
  if (!error_) error_ = std::move(error);
  failed_.store(true, std::memory_order_relaxed);
}

void Grid::fail_in(const abi::Block& block, Errc code, std::string_view what) {
  set_error(fail(code, "kernel {}, in block ({},{},{}), {}", spec_.kernel_name, block.id.x,
                 block.id.y, block.id.z, what));
}

void Grid::work() noexcept {
  if (next_block_.load(std::memory_order_relaxed) >= block_count_) return;
  Result<Workspace::Lease> lease = Workspace::borrow();
  if (!lease) return set_error(lease.error());
  struct Job {
    Grid& grid;
    Workspace& workspace;
    unsigned worker;
  } job{*this, **lease, next_worker_.fetch_add(1, std::memory_order_relaxed) % worker_count_};

  const auto body = [](void* argument) {
    auto& [grid, workspace, worker] = *static_cast<Job*>(argument);
    if (grid.spec_.traits.zeroes_subnormals) os::read_subnormals_as_zeros();
    try {
      if (grid.spec_.traits.style == abi::Style::regions)
        grid.run_regions(workspace, worker);
      else
        grid.run_strands(workspace, worker);
    } catch (const std::bad_alloc&) {
      grid.set_error({Errc::out_of_memory, "out of memory"});
    }
  };
  const os::Outcome outcome = os::run_guarded(job.workspace.stack.top(), body, &job);
  using Kind = os::Outcome::Kind;
  if (outcome.kind == Kind::returned || outcome.kind == Kind::abandoned) return;

  const RunningBlock& block = *job.workspace.current;
  if (outcome.kind == Kind::bad_instruction)
    fail_in(block, Errc::illegal_instruction,
            "ran an instruction that this processor lacks; try --isa baseline");
  else if (outcome.kind == Kind::misaligned)
    fail_in(
        block, Errc::misaligned_address,
        "made an atomic or volatile access that is not aligned to its size; check its pointers");
  else if (job.workspace.stack.overflows_at(outcome.address) ||
           (block.strands && block.strands->overflows_at(outcome.address)))
    fail_in(block, Errc::hardware_stack_error, "overflowed its stack; make it recurse less deeply");
  else
    fail_in(block, Errc::illegal_address,
            fmt::format("touched memory that is not mapped (address {:#x}); check its pointers and "
                        "indices",
                        outcome.address));
}

RunningBlock* Grid::prepare(Workspace& workspace, std::size_t slot, unsigned worker) {
  if (slot == workspace.blocks.size()) workspace.blocks.push_back(std::make_unique<RunningBlock>());
  RunningBlock& block = *workspace.blocks[slot];
  if (const Status status = block.provide_memory(spec_.traits); !status) {
    set_error(status.error());
    return nullptr;
  }
  block.grid = this;
  if (std::exchange(block.observed_grid, id_) != id_)
    block.observer = spec_.observer != nullptr ? &spec_.observer->add_block_observer() : nullptr;
  block.grid_size = spec_.grid;
  block.size = spec_.block;
  block.dynamic_shared_bytes = spec_.dynamic_shared_bytes;
  block.worker = worker;
  block.worker_count = worker_count_;
  block.grid_id = id_;
  block.parameters = spec_.parameters;
  block.data = spec_.data;
  block.grid_workspace = spec_.cooperative ? &sync_workspace_ : nullptr;
  return workspace.current = &block;
}

abi::Dim3 Grid::block_id(std::uint64_t index) const {
  const std::uint64_t row = index / spec_.grid.x;
  return {static_cast<std::uint32_t>(index % spec_.grid.x),
          static_cast<std::uint32_t>(row % spec_.grid.y),
          static_cast<std::uint32_t>(row / spec_.grid.y)};
}

void Grid::run_regions(Workspace& workspace, unsigned worker) {
  RunningBlock* block = prepare(workspace, 0, worker);
  if (block == nullptr) return;
  abi::Entry* const entry = spec_.observer != nullptr ? run_observed : spec_.entry;
  const abi::Dim3 grid = spec_.grid;
  for (std::uint64_t first = next_block_.load(std::memory_order_relaxed); first < block_count_;) {
    // Long runs of blocks suit the prefetcher; they shrink so that the workers end together.
    const std::uint64_t count = 1 + ((block_count_ - first) / (std::uint64_t{8} * worker_count_));
    if (!next_block_.compare_exchange_weak(first, first + count, std::memory_order_relaxed))
      continue;
    abi::Dim3& id = block->id = block_id(first);
    for (std::uint64_t left = count; left != 0; --left) {
      if (failed_.load(std::memory_order_relaxed)) return;
      entry(*block, 0);
      if (++id.x != grid.x) continue;
      id.x = 0;
      if (++id.y != grid.y) continue;
      id.y = 0;
      ++id.z;
    }
    first += count;
  }
}

bool Grid::start_strands(Workspace& workspace, std::size_t slot, unsigned worker,
                         std::uint64_t index) {
  RunningBlock* block = prepare(workspace, slot, worker);
  if (block == nullptr) return false;
  const std::uint64_t seed = spec_.observer != nullptr ? spec_.observer->seed : 0;
  block->id = block_id(seed != 0 ? shuffled(index, block_count_, seed) : index);
  if (!block->strands) block->strands = std::make_unique<Strands>(*block);
  const Status status = block->strands->start(spec_.entry, spec_.traits.width, block->observer,
                                              seed != 0 ? seed + index : 0);
  if (!status) set_error(status.error());
  return static_cast<bool>(status);
}

// Blocks start one by one and in order, so a block that waits for an earlier one waits for one
// that is running. For blocks that wait for later ones, a stalled worker takes on more.
void Grid::run_strands(Workspace& workspace, unsigned worker) {
  const std::uint64_t fair_share =
      spec_.cooperative ? (block_count_ + worker_count_ - 1) / worker_count_ : 1;
  std::size_t resident = 0;
  unsigned stalled = 0;
  while (!failed_.load(std::memory_order_relaxed)) {
    if (resident < fair_share || (stalled >= kPatience && resident < abi::kMaxResidentBlocks)) {
      const std::uint64_t index = next_block_.load(std::memory_order_relaxed) < block_count_
                                      ? next_block_.fetch_add(1, std::memory_order_relaxed)
                                      : block_count_;
      if (index < block_count_) {
        if (!start_strands(workspace, resident++, worker, index)) return;
        stalled = 0;
      }
    }
    if (resident == 0) return;

    for (std::size_t slot = 0; slot < resident; ++slot) {
      RunningBlock& block = *(workspace.current = workspace.blocks[slot].get());
      switch (block.strands->run()) {
        case Strands::Progress::polling: break;
        case Strands::Progress::finished:
          std::swap(workspace.blocks[slot], workspace.blocks[--resident]);
          stalled = 0;
          break;
        case Strands::Progress::missing_members:
          if (!warned_.exchange(true))
            log::error(
                "kernel {} has a warp operation whose mask names lanes that never reach it, so its "
                "result is undefined; name only the lanes that take part",
                spec_.kernel_name);
          break;
        case Strands::Progress::polling_in_vain:
          return fail_in(block, Errc::launch_failed, "waits for a write that does not come");
        case Strands::Progress::deadlocked:
          return fail_in(block, Errc::launch_failed,
                         "is stuck at barriers that can never complete; check their numbers and "
                         "thread counts");
      }
    }
    if (++stalled % kTurnsPerYield != 0) continue;
    if (const Status status = workers_->health(); !status) return set_error(status.error());
    workers_->allow_pause();
    std::this_thread::yield();
  }
}

void* Grid::begin_launch(Deferred launch) {
  void* parameters = launch.parameters.data();
  const std::scoped_lock lock(mutex_);
  begun_.emplace(parameters, std::move(launch));
  return parameters;
}

std::optional<Deferred> Grid::take_launch(const void* parameters) {
  const std::scoped_lock lock(mutex_);
  auto launch = begun_.extract(parameters);
  if (launch.empty()) return std::nullopt;
  return std::move(launch.mapped());
}

void Grid::queue(Deferred work) {
  const std::scoped_lock lock(mutex_);
  queued_.push_back(std::move(work));
}

int Grid::exchange_last_error(std::uint64_t thread, std::optional<int> replacement) {
  const std::scoped_lock lock(mutex_);
  const auto entry = last_errors_.find(thread);
  const int last = entry == last_errors_.end() ? 0 : entry->second;
  if (replacement && *replacement != last) last_errors_[thread] = *replacement;
  return last;
}

}  // namespace heddle::exec
