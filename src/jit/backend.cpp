#include "jit/backend.h"

#include <llvm/Config/llvm-config.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/ErrorHandling.h>
#include <llvm/Support/TargetSelect.h>

#include <stdexcept>

#include "jit/loaded_code.h"
#include "jit/loader.h"
#include "jit/machine_code.h"

namespace heddle::jit {
namespace {

class LlvmBackend final : public Backend {
 public:
  Result<std::string> describe(Isa isa) override {
    HEDDLE_TRY(const Target* target, choose_target(isa));
    return fmt::format("LLVM {} {} {} {}", LLVM_VERSION_STRING, target->triple, target->cpu,
                       target->features);
  }

  Result<Compiled> compile(ir::Module module, passes::Options options, Isa isa,
                           Stage stage) override {
    [[maybe_unused]] static const bool ready = prepare_llvm();
    HEDDLE_TRY(const Target* target, choose_target(isa));
    options.vector_bytes = target->vector_bytes;
    passes::InlinedLines lines;
    if ((options.probes & abi::kProbeOrigins) != 0 &&
        options.debug.level == passes::Debug::Level::none)
      options.inlined_lines = &lines;
    try {
      HEDDLE_TRY(const auto plan, passes::make_plan(std::move(module), options));
      if (stage == Stage::plan) return Compiled{.output = passes::print(*plan)};
      HEDDLE_TRY(Compiled compiled, generate(*plan, *target, stage));
      for (passes::Remark& remark : compiled.remarks)
        while (remark.line >= passes::kFirstInlinedLine && !lines.empty())
          remark.line = lines[remark.line - passes::kFirstInlinedLine].line;
      compiled.inlined_lines = std::move(lines);
      return compiled;
    } catch (const std::logic_error& error) {
      return fail(Errc::unknown, "{}", error.what());
    }
  }

  Result<std::unique_ptr<Code>> load(std::string_view object,
                                     void* (*find_routine)(std::string_view)) override {
    return load_object(object, find_routine);
  }

  void show_to_gdb(std::string_view object, Code& code) override {
    register_with_gdb(object, code);
  }
  abi::CodeMap map(std::string_view object, const Code& code) override {
    return map_code(object, code);
  }

 private:
  static bool prepare_llvm() {
    // LLVM would otherwise end the user's process.
    llvm::install_fatal_error_handler([](void*, const char* reason, bool) {
      throw std::logic_error(fmt::format("internal error in LLVM: {}", reason));
    });
    // An operation on a wide gang becomes several instructions that do not wait for each other.
    // LLVM's schedulers would pull them apart into long dependent chains.
    // LLVM 19 never finishes a gather whose base is a hoisted constant.
    const std::array options{"heddle", "-enable-misched=false", "-enable-post-misched=false",
                             "-post-RA-scheduler=false", "-disable-constant-hoisting"};
    return llvm::cl::ParseCommandLineOptions(options.size(), options.data(), "", &llvm::nulls()) &&
           !llvm::InitializeNativeTarget() && !llvm::InitializeNativeTargetAsmPrinter();
  }
};

}  // namespace
}  // namespace heddle::jit

extern "C" [[gnu::visibility("default")]] heddle::jit::Backend* heddle_backend() {
  static heddle::jit::LlvmBackend backend;
  return &backend;
}

// The linker sends this library's static destructors here, LLVM's among them, so that none ever
// runs: kernels are compiled while the process exits, by workers and for exit handlers.
extern "C" int __wrap___cxa_atexit(void (*)(void*), void*, void*) { return 0; }
