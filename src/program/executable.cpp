#include "program/executable.h"

#include <algorithm>
#include <cstring>

#include "agent/agent.h"
#include "base/os/large_stack.h"
#include "base/settings.h"
#include "exec/helpers.h"
#include "program/announce.h"
#include "program/compile.h"

namespace heddle::program {
namespace {

// After this many versions, the next assumes nothing, so parameters cannot cause endless compiling.
constexpr unsigned kMaxSpecialVersions = 2;
// A launch of fewer threads is not worth compiling for, if general code is at hand.
constexpr std::uint64_t kLargeLaunch = std::uint64_t{1} << 20;

std::uint64_t value_of(Executable::Integer integer, std::span<const std::byte> parameters) {
  std::uint64_t value = 0;
  std::memcpy(&value, parameters.data() + integer.offset, integer.bytes);
  return value;
}

bool is_round(std::uint64_t value) { return (value & ~passes::kRoundBits) == 0; }

std::vector<Executable::Integer> integers_of(const ir::Module& module,
                                             std::uint32_t parameter_bytes) {
  std::map<std::uint32_t, std::uint32_t> widest;
  for (const ir::Function& function : module.functions) {
    for (const ir::Instr& instr : function.instrs) {
      if (!ir::reads_integer_parameter(function, instr) || instr.imm >= parameter_bytes) continue;
      std::uint32_t& bytes = widest[static_cast<std::uint32_t>(instr.imm)];
      bytes = std::max(bytes, ir::bytes_of(instr.type));
    }
  }
  std::vector<Executable::Integer> integers;
  for (const auto& [offset, bytes] : widest)
    if (offset + bytes <= parameter_bytes) integers.push_back({offset, bytes});
  return integers;
}

// Whether the instruction may do more than print a fixed message.
bool does_work(const ir::Instr& instr) {
  switch (instr.op) {
    case ir::Op::special:
      return static_cast<ir::Special>(instr.imm) != ir::Special::data &&
             static_cast<ir::Special>(instr.imm) != ir::Special::local_base;
    case ir::Op::store: return instr.space != ir::Space::local;
    case ir::Op::helper: return instr.name != "vprintf";
    case ir::Op::load:
    case ir::Op::atomic:
    case ir::Op::call:
    case ir::Op::trap: return true;
    default: return false;
  }
}

// A program picks its kernels by the device's compute capability, and libraries compile a kernel to
// nothing, or to a complaint, for the targets that would not pick it. A GPU refuses all PTX for a
// newer target.
Status check_not_compiled_out(const ptx::Kernel& kernel, const ir::Module& lowered) {
  if (kernel.parameters.empty() || std::ranges::any_of(lowered.functions[0].instrs, does_work))
    return {};
  HEDDLE_TRY(const unsigned arch, settings::arch());
  if (kernel.arch <= arch || settings::text(settings::kEmptyKernels) == "run") return {};
  return fail(Errc::not_supported,
              "kernel {} does no work in the PTX for sm_{}, and there is none for this device; try "
              "another --arch, rebuild with -gencode arch=compute_{},code=compute_{}, or, if it is "
              "meant to do nothing, pass --empty-kernels run",
              display_name(kernel), kernel.arch, arch, arch);
}

}  // namespace

Result<std::unique_ptr<Executable>> Executable::make(const ptx::Program& program,
                                                     const ptx::Kernel& kernel, abi::Dim3 block,
                                                     std::uint32_t stack_bytes,
                                                     abi::Probes probes) {
  HEDDLE_TRY(ir::Module lowered, program.lower(kernel, stack_bytes, probes));
  HEDDLE_CHECK(check_not_compiled_out(kernel, lowered));
  auto made = std::make_unique<Executable>();
  made->name = display_name(kernel);
  made->block = block;
  made->stack_bytes = stack_bytes;
  made->probes = probes;
  made->program_ = &program;
  made->kernel_ = &kernel;
  made->always_round_ = integers_of(lowered, kernel.parameter_bytes);
  made->lowered_ = std::move(lowered);
  return made;
}

Result<const Executable::Version*> Executable::version_for(
    abi::Dim3 grid, std::span<const std::byte> parameters) const {
  const auto serves = [&](const Version& version) {
    return (!version.small_grid || grid.x <= passes::small_grid_limit(block)) &&
           std::ranges::all_of(version.round,
                               [&](Integer each) { return is_round(value_of(each, parameters)); });
  };
  return versions_.find_or_add(
      serves, [&] { return os::on_large_stack([&] { return add_version(grid, parameters); }); });
}

Result<std::unique_ptr<Executable::Version>> Executable::add_version(
    abi::Dim3 grid, std::span<const std::byte> parameters) const {
  const agent::Span span({agent::Activity::compile});
  // A zero is more likely the first value of a counter than a size.
  std::erase_if(always_round_, [&](Integer each) {
    const std::uint64_t value = value_of(each, parameters);
    return value == 0 || !is_round(value) || version_count_ >= kMaxSpecialVersions;
  });
  ++version_count_;
  passes::LaunchFacts facts{block, grid.x <= passes::small_grid_limit(block)};
  for (const Integer each : always_round_) facts.round_parameters.push_back(each.offset);

  std::optional<ir::Module> lowered = std::exchange(lowered_, std::nullopt);
  if (!lowered) {
    HEDDLE_TRY(lowered, program_->lower(*kernel_, stack_bytes, probes));
  }
  const Lines lines = lines_for_tools(*lowered);
  HEDDLE_TRY(const jit::Compiled compiled,
             compile(*program_, *kernel_, std::move(*lowered), facts,
                     grid.count() < kLargeLaunch / block.count(), probes));
  if (facts.round_parameters.empty()) always_round_.clear();
  HEDDLE_TRY(jit::Backend* const generator, backend());
  HEDDLE_TRY(std::unique_ptr<jit::Code> code, generator->load(compiled.output, exec::find_routine));
  HEDDLE_CHECK(announce(*program_, *kernel_, *generator, compiled.output, *code, lines));
  return std::make_unique<Version>(
      Version{facts.small_grid, always_round_, compiled.traits, std::move(code),
              compiled.inlined_lines.empty()
                  ? nullptr
                  : std::make_shared<passes::InlinedLines>(compiled.inlined_lines)});
}

}  // namespace heddle::program
