#include "jit/machine_code.h"

#include <llvm/CodeGen/Passes.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Target/TargetMachine.h>

#include <map>
#include <mutex>

#include "base/architecture.h"
#include "base/os/names.h"
#include "jit/arm.h"
#include "jit/emitter.h"

namespace heddle::jit {
namespace {

// Some of LLVM's passes take time that grows with the square of the number of blocks.
bool has_many_blocks(const llvm::Module& module) {
  constexpr std::size_t kMany = 2500;
  return llvm::any_of(module,
                      [](const llvm::Function& function) { return function.size() > kMany; });
}

// The PTX was optimised already and is vectorised by now. What is left is to clean up after masks
// and regions, which takes a fraction of the time of LLVM's standard pipelines.
std::string pipeline_for(const llvm::Module& module) {
  return fmt::format(
      "function(mem2reg,early-cse,simplifycfg,instcombine<no-verify-fixpoint>,"
      "loop-mssa(licm<allowspeculation>),{}"
      "early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,adce)",
      has_many_blocks(module) ? "" : "loop(indvars,loop-deletion,loop-unroll-full),");
}

// A target machine takes a millisecond to make, and serves one thread at a time.
class Machines {
 public:
  Result<std::unique_ptr<llvm::TargetMachine>> take(const Target& target) {
    {
      const std::scoped_lock lock(mutex_);
      if (auto spare = spare_.extract(&target)) return std::move(spare.mapped());
    }
    std::string problem;
    const llvm::Target* backend = llvm::TargetRegistry::lookupTarget(target.triple, problem);
    if (backend == nullptr) return fail(Errc::not_supported, "{}", problem);
    llvm::TargetOptions options;
    options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
    return std::unique_ptr<llvm::TargetMachine>(backend->createTargetMachine(
        target.triple, target.cpu, target.features, options, llvm::Reloc::PIC_,
        llvm::CodeModel::Small, llvm::CodeGenOptLevel::Default));
  }

  void put_back(const Target& target, std::unique_ptr<llvm::TargetMachine> machine) {
    const std::scoped_lock lock(mutex_);
    spare_.emplace(&target, std::move(machine));
  }

 private:
  std::mutex mutex_;
  std::multimap<const Target*, std::unique_ptr<llvm::TargetMachine>> spare_;
};

// Never destroyed: kernels may be compiled from exit handlers.
Machines& machines() {
  static auto* const instance = new Machines;
  return *instance;
}

// In a large kernel, it leaves constants where they are used. Hoisted out of the loop over the
// gangs, each would be live in every block.
class CodePasses final : public llvm::legacy::PassManager {
 public:
  explicit CodePasses(const llvm::Module& module) : hoists_(!has_many_blocks(module)) {}

  void add(llvm::Pass* pass) override {
    if (hoists_ || pass->getPassID() != &llvm::EarlyMachineLICMID)
      PassManager::add(pass);
    else
      delete pass;
  }

 private:
  bool hoists_;
};

Result<std::string> write_code(llvm::Module& module, llvm::TargetMachine& machine,
                               llvm::CodeGenFileType type) {
  llvm::SmallVector<char, 0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  CodePasses passes(module);
  if (machine.addPassesToEmitFile(passes, stream, nullptr, type))
    return fail(Errc::not_supported, "LLVM cannot write code for this processor");
  passes.run(module);
  return std::string(bytes.begin(), bytes.end());
}

// The entry and the routines are called in Windows's way. There, a stack grows a page at a time,
// and nothing below its pointer is safe.
void fit_to_windows(llvm::Module& module) {
  for (llvm::Function& function : module) {
    if (function.isIntrinsic()) continue;
    if (!function.isDeclaration()) {
      function.addFnAttr("probe-stack", "inline-asm");
      function.addFnAttr(llvm::Attribute::NoRedZone);
    }
    if (function.hasLocalLinkage()) continue;
    function.setCallingConv(llvm::CallingConv::Win64);
    for (llvm::User* call : function.users())
      llvm::cast<llvm::CallInst>(call)->setCallingConv(llvm::CallingConv::Win64);
  }
}

Status optimize(llvm::Module& module, llvm::TargetMachine& machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);
  llvm::ModulePassManager passes;
  if (llvm::Error error = builder.parsePassPipeline(passes, pipeline_for(module)))
    return fail(Errc::unknown, "{}", llvm::toString(std::move(error)));
  passes.run(module, modules);
  return {};
}

}  // namespace

Result<Compiled> generate(const passes::Plan& plan, const Target& target, Stage stage) {
  HEDDLE_TRY(std::unique_ptr<llvm::TargetMachine> machine, machines().take(target));
  llvm::LLVMContext context;
  context.setDiscardValueNames(stage == Stage::object);
  llvm::Module module("kernel", context);
  module.setTargetTriple(target.triple);
  module.setDataLayout(machine->createDataLayout());
  Compiled compiled{.remarks = plan.remarks};
  compiled.traits = emit_module(module, plan, target, compiled.remarks);
  if (os::kIsWindows) fit_to_windows(module);
  llvm::raw_string_ostream text(compiled.output);
  if (stage != Stage::llvm && llvm::verifyModule(module, &text))
    return fail(Errc::unknown, "internal error: bad LLVM IR: {}", compiled.output.substr(0, 400));

  if (stage > Stage::llvm && plan.options.debug.level != passes::Debug::Level::source)
    HEDDLE_CHECK(optimize(module, *machine));
  if (kIsArm && stage > Stage::llvm) keep_exact_on_arm(module);
  // With so many calls to a race checker, good code takes LLVM many seconds and gains little.
  constexpr std::uint64_t kMaxSitesToOptimize = 400;
  const bool is_hasty =
      (plan.options.probes & abi::kProbeSyncs) != 0 && compiled.traits.sites > kMaxSitesToOptimize;
  if (is_hasty) machine->setOptLevel(llvm::CodeGenOptLevel::None);
  if (stage <= Stage::optimized) {
    module.print(text, nullptr);
  } else {
    HEDDLE_TRY(compiled.output,
               write_code(module, *machine,
                          stage == Stage::object ? llvm::CodeGenFileType::ObjectFile
                                                 : llvm::CodeGenFileType::AssemblyFile));
  }
  if (!is_hasty) machines().put_back(target, std::move(machine));
  return compiled;
}

}  // namespace heddle::jit
