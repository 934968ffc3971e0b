#include "core/launch.h"

#include <algorithm>
#include <cstring>

namespace heddle::core {
namespace {

using abi::kMaxBlock, abi::kMaxGrid;

bool within(const abi::Dim3& size, const abi::Dim3& most) {
  return size.x - 1 < most.x && size.y - 1 < most.y && size.z - 1 < most.z;
}

std::string text(const abi::Dim3& size) {
  return fmt::format("({}, {}, {})", size.x, size.y, size.z);
}

Status check_shape(const Function& function, const LaunchShape& shape) {
  const ptx::Kernel& kernel = function.kernel;
  if (!within(shape.grid, kMaxGrid))
    return fail(Errc::invalid_value, "kernel {} has a grid of {}; use (1, 1, 1) to {}", kernel.name,
                text(shape.grid), text(kMaxGrid));
  if (!within(shape.block, kMaxBlock) || shape.block.count() > max_block_threads(kernel))
    return fail(Errc::invalid_value,
                "kernel {} has a block of {}; it takes 1 to {} threads, and at most {} along z",
                kernel.name, text(shape.block), max_block_threads(kernel), kMaxBlock.z);
  if (kernel.required_block && *kernel.required_block != shape.block)
    return fail(Errc::invalid_value, "kernel {} has a block of {}, but was compiled for {}",
                kernel.name, text(shape.block), text(*kernel.required_block));
  if (shape.shared_bytes > max_dynamic_shared_bytes(function))
    return fail(Errc::invalid_value,
                "kernel {} asks for {} bytes of dynamic shared memory, and may have {}; its "
                "attribute MAX_DYNAMIC_SHARED_SIZE_BYTES can raise the total to {}",
                kernel.name, shape.shared_bytes, max_dynamic_shared_bytes(function),
                function.module->context().device().max_shared_bytes());
  if (!shape.cooperative) return {};
  const std::uint64_t most = std::uint64_t{scheduler().threads()} *
                             resident_blocks(function, shape.block.count(), shape.shared_bytes);
  if (shape.grid.count() > most)
    return fail(Errc::cooperative_launch_too_large,
                "kernel {} has {} blocks, and {} fit at once; size the grid by the occupancy calls",
                kernel.name, shape.grid.count(), most);
  return {};
}

}  // namespace

std::uint32_t max_dynamic_shared_bytes(const ptx::Kernel& kernel, int setting) {
  if (setting >= 0) return static_cast<std::uint32_t>(setting);
  return Device::kDefaultSharedBytes - std::min(kernel.shared_bytes, Device::kDefaultSharedBytes);
}

std::uint32_t max_dynamic_shared_bytes(const Function& function) {
  return max_dynamic_shared_bytes(function.kernel,
                                  function.setting(&KernelSettings::max_dynamic_shared_bytes));
}

std::uint32_t max_block_threads(const ptx::Kernel& kernel) {
  const std::uint64_t most =
      kernel.required_block ? kernel.required_block->count() : kernel.max_threads;
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(most, abi::kMaxBlockThreads));
}

unsigned resident_blocks(const Function& function, std::uint64_t block_threads,
                         std::size_t dynamic_shared_bytes) {
  if (block_threads == 0 || block_threads > max_block_threads(function.kernel) ||
      dynamic_shared_bytes > max_dynamic_shared_bytes(function))
    return 0;
  return resident_blocks(function.module->context().device(), block_threads,
                         function.kernel.shared_bytes + dynamic_shared_bytes);
}

unsigned resident_blocks(const Device& device, std::uint64_t block_threads,
                         std::size_t shared_bytes) {
  const std::size_t shared = round_up(shared_bytes + device.reserved_shared_bytes(), 128);
  return static_cast<unsigned>(std::min<std::size_t>(
      {abi::kMaxResidentBlocks,
       Device::kMaxThreadsPerProcessor / round_up(block_threads, abi::kWarpSize),
       device.shared_bytes_per_processor() / std::max<std::size_t>(shared, 1)}));
}

KernelWork::KernelWork(std::shared_ptr<Function> function, const LaunchShape& shape,
                       const program::Executable& code)
    : function_(std::move(function)),
      shape_(shape),
      code_(code),
      services_(function_->module->context().services()),
      bindings_(function_->module->bindings()) {
  if (function_->kernel.parameter_bytes <= kInlineBytes) return;
  large_parameters_ = std::make_unique<std::byte[]>(function_->kernel.parameter_bytes);
  parameters_ = large_parameters_.get();
}

Result<std::shared_ptr<const KernelWork>> KernelWork::make(std::shared_ptr<Function> function,
                                                           const LaunchShape& shape,
                                                           const Arguments& arguments) {
  HEDDLE_CHECK(check_shape(*function, shape));
  const Module& module = *function->module;
  const auto stack_bytes = static_cast<std::uint32_t>(module.context().limit(Limit::stack_bytes));
  HEDDLE_TRY(const program::Executable* code,
             module.instance().prepare(function->kernel, shape.block, stack_bytes));
  auto work = std::make_shared<KernelWork>(std::move(function), shape, *code);
  HEDDLE_CHECK(work->copy_arguments(arguments));
  return work;
}

Status KernelWork::copy_arguments(const Arguments& arguments) {
  const ptx::Kernel& kernel = function_->kernel;
  if (kernel.parameters.empty()) return {};
  if (arguments.pointers == nullptr) {
    // Callers differ on whether the padding after the last parameter counts.
    const ptx::Parameter& last = kernel.parameters.back();
    if (arguments.packed.size() < last.offset + last.bytes)
      return fail(Errc::invalid_value, "kernel {} takes {} bytes of parameters, and was given {}",
                  kernel.name, last.offset + last.bytes, arguments.packed.size());
    std::memcpy(parameters_, arguments.packed.data(), last.offset + last.bytes);
    return {};
  }
  for (std::size_t i = 0; i < kernel.parameters.size(); ++i) {
    if (arguments.pointers[i] == nullptr)
      return fail(Errc::invalid_value, "the pointer to argument {} of kernel {} is null", i,
                  kernel.name);
    std::memcpy(parameters_ + kernel.parameters[i].offset, arguments.pointers[i],
                kernel.parameters[i].bytes);
  }
  return {};
}

Status KernelWork::run(exec::Workers& workers) const {
  if (bindings_) {
    for (const auto& [variable, texture] : *bindings_)
      std::atomic_ref(*reinterpret_cast<const abi::Texture**>(variable)).store(texture.get());
  }
  const program::Launch launch{shape_.grid, shape_.shared_bytes, parameters(), shape_.cooperative};
  return function_->module->instance().run(code_, launch, workers, services_);
}

}  // namespace heddle::core
