#include "program/instance.h"

#include <cstring>
#include <mutex>
#include <unordered_map>

#include "agent/agent.h"
#include "base/os/large_stack.h"
#include "exec/grid.h"
#include "exec/services.h"
#include "program/counters.h"
#include "program/executable.h"
#include "program/observer.h"
#include "program/routines.h"

namespace heddle::program {

namespace {

// Runs a deferred copy or fill as a block, so that a bad address fails the launch.
void move_bytes(abi::Block& block, std::uint32_t /*gang*/) {
  const auto& work = *reinterpret_cast<const exec::Deferred*>(block.parameters);
  for (std::size_t slice = 0; slice < work.slices; ++slice) {
    for (std::size_t row = 0; row < work.rows; ++row) {
      const auto in = [&](const exec::Deferred::Place& place) {
        return place.data + (slice * place.slice_bytes) + (row * place.row_bytes);
      };
      if (work.kind == exec::Deferred::Kind::copy)
        std::memmove(in(work.destination), in(work.source), work.bytes);
      else
        std::memset(in(work.destination), work.fill, work.bytes);
    }
  }
}

class LoadedProgram final : public Instance, exec::Launchable {
 public:
  LoadedProgram(std::shared_ptr<const ptx::Program> program, std::byte* data)
      : program_(std::move(program)), data_(data), kernels_(program_->kernel_count()) {}

  Result<const Executable*> prepare(const ptx::Kernel& kernel, abi::Dim3 block,
                                    std::uint32_t stack_bytes) override {
    return prepare(kernel, block, stack_bytes, 0);
  }

  Status run(const Executable& code, const Launch& launch, exec::Workers& workers,
             exec::Services& services) override {
    if (has_routines_) {
      const std::vector<ptx::Parameter>& all = code.kernel().parameters;
      return run_routine(code.name, launch.parameters.first(all.empty() ? 0 : all[0].bytes),
                         workers);
    }
    HEDDLE_TRY(std::vector<exec::Deferred> queued, run_grid(code, launch, workers, services));
    // Each piece of queued work runs with all that it queues in turn before the next starts.
    for (std::vector<exec::Deferred> stack;;) {
      stack.insert(stack.end(), std::make_move_iterator(queued.rbegin()),
                   std::make_move_iterator(queued.rend()));
      if (stack.empty()) return {};
      const exec::Deferred work = std::move(stack.back());
      stack.pop_back();
      HEDDLE_TRY(queued, run_deferred(work, code, workers, services));
    }
  }

 private:
  Result<const Executable*> prepare(const ptx::Kernel& kernel, abi::Dim3 block,
                                    std::uint32_t stack_bytes, abi::Probes probes) {
    return kernels_[kernel.index].find_or_add(
        [&](const Executable& each) {
          return each.block == block && each.stack_bytes == stack_bytes && each.probes == probes;
        },
        [&] {
          return os::on_large_stack(
              [&] { return Executable::make(*program_, kernel, block, stack_bytes, probes); });
        });
  }

  Result<std::vector<exec::Deferred>> run_grid(const Executable& ordinary, const Launch& launch,
                                               exec::Workers& workers, exec::Services& services) {
    Observer* const tool = observer.load(std::memory_order_acquire);
    const Executable* chosen = &ordinary;
    if (const abi::Probes probes = tool != nullptr ? tool->probes_for(ordinary.kernel()) : 0) {
      HEDDLE_TRY(chosen, prepare(ordinary.kernel(), ordinary.block, ordinary.stack_bytes, probes));
    }
    const Executable& executable = *chosen;
    HEDDLE_TRY(const Executable::Version* code,
               executable.version_for(launch.grid, launch.parameters));
    agent::Span span({.activity = agent::Activity::kernel,
                      .entry = reinterpret_cast<std::uintptr_t>(code->code->entry),
                      .grid = launch.grid,
                      .block = executable.block});
    exec::GridSpec spec{.kernel_name = executable.name,
                        .entry = code->code->entry,
                        .traits = code->traits,
                        .grid = launch.grid,
                        .block = executable.block,
                        .dynamic_shared_bytes = launch.dynamic_shared_bytes,
                        .parameters = launch.parameters.data(),
                        .data = data_,
                        .cooperative = launch.cooperative,
                        .services = &services,
                        .launchable = this,
                        .probes = executable.probes};
    const std::unique_ptr<exec::GridObserver> follower =
        executable.probes != 0
            ? tool->begin(program_, executable.kernel(), code->inlined_lines, spec)
            : nullptr;
    spec.observer = follower.get();
    return exec::Grid(spec).run(span.including(workers));
  }

  Result<std::vector<exec::Deferred>> run_deferred(const exec::Deferred& work,
                                                   const Executable& root, exec::Workers& workers,
                                                   exec::Services& services) {
    if (work.kind != exec::Deferred::Kind::launch) {
      if (Observer* const tool = observer.load(std::memory_order_acquire)) tool->moves(work);
      return exec::Grid({.kernel_name = root.name,
                         .entry = move_bytes,
                         .parameters = reinterpret_cast<const std::byte*>(&work)})
          .run(workers);
    }
    HEDDLE_TRY(const Executable* code,
               prepare(*kernel_at(work.kernel), work.block, root.stack_bytes));
    return run_grid(
        *code, {work.grid, work.dynamic_shared_bytes, std::as_bytes(std::span(work.parameters))},
        workers, services);
  }

  const ptx::Kernel* kernel_at(std::uint64_t address) const {
    std::call_once(indexed_, [&] {
      for (const ptx::Kernel& kernel : program_->kernels()) by_address_[kernel.address] = &kernel;
    });
    const auto found = by_address_.find(address);
    return found == by_address_.end() ? nullptr : found->second;
  }

  std::optional<std::size_t> parameter_bytes(const exec::Deferred& launch) const override {
    const ptx::Kernel* kernel = kernel_at(launch.kernel);
    const auto fits = [](abi::Dim3 size, abi::Dim3 most) {
      return size.count() != 0 && size.x <= most.x && size.y <= most.y && size.z <= most.z;
    };
    if (kernel == nullptr || !fits(launch.grid, abi::kMaxGrid) ||
        !fits(launch.block, abi::kMaxBlock) || launch.block.count() > kernel->max_threads ||
        kernel->required_block.value_or(launch.block) != launch.block ||
        std::size_t{kernel->shared_bytes} + launch.dynamic_shared_bytes > abi::kMaxSharedBytes)
      return std::nullopt;
    return kernel->parameter_bytes;
  }

  std::optional<exec::KernelAttributes> attributes(std::uint64_t address) const override {
    const ptx::Kernel* kernel = kernel_at(address);
    if (kernel == nullptr) return std::nullopt;
    const std::uint64_t threads =
        kernel->required_block ? kernel->required_block->count() : kernel->max_threads;
    return {{kernel->shared_bytes, program_->constant_bytes(), kernel->local_bytes,
             static_cast<int>(threads), kRegisters, static_cast<int>(kernel->arch)}};
  }

  std::shared_ptr<const ptx::Program> program_;
  const bool has_routines_ = program_->find_variable(abi::kRoutineMark) != nullptr;
  std::byte* data_;
  std::vector<GrowingList<Executable>> kernels_;
  mutable std::once_flag indexed_;
  mutable std::unordered_map<std::uint64_t, const ptx::Kernel*> by_address_;
};

}  // namespace

std::shared_ptr<exec::Services> make_services(const ServiceLimits& limits) {
  return std::make_shared<exec::Services>(limits.heap_bytes, limits.printf_bytes, limits.device);
}

void flush_output(exec::Services& services) { services.flush(); }

Result<std::shared_ptr<Instance>> Instance::make(std::shared_ptr<const ptx::Program> program,
                                                 std::byte* data) {
  count_if_asked();
  return std::make_shared<LoadedProgram>(std::move(program), data);
}

}  // namespace heddle::program
