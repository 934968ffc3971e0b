#include "program/compile.h"

#include <algorithm>
#include <chrono>

#include "base/log.h"
#include "base/os/file.h"
#include "base/os/large_stack.h"
#include "base/os/library.h"
#include "base/os/names.h"
#include "base/os/terminal.h"
#include "base/settings.h"
#include "base/text.h"
#include "ir/text.h"
#include "program/announce.h"
#include "program/cache.h"

namespace heddle::program {
namespace {

struct Loaded {
  jit::Backend* backend;
  std::string build_id;
};

const Result<Loaded>& loaded() {
  // Never destroyed: kernels may be compiled from exit handlers.
  static const auto* const once = new Result<Loaded>([]() -> Result<Loaded> {
    const Result<void*> factory =
        os::load_symbol(os::library_folder() + "/" + os::kJitLibrary, jit::kFactory);
    if (!factory)
      return fail(Errc::jit_compiler_not_found,
                  "cannot load the compiler ({}); install Heddle again", factory.error().message);
    return Loaded{reinterpret_cast<jit::Factory*>(*factory)(), os::build_id(*factory)};
  }());
  return *once;
}

struct Job {
  ir::Module module;
  passes::Options options;
  jit::Isa isa;
};

Result<Job> make_job(const ptx::Program& program, ir::Module module,
                     const passes::LaunchFacts& facts) {
  HEDDLE_TRY(const unsigned mode, settings::choice(settings::kMode));
  HEDDLE_TRY(const unsigned isa, settings::choice(settings::kIsa));
  Job job{
      std::move(module),
      {.facts = facts, .thread_mode = mode == 1, .skipped = settings::text(settings::kSkipPasses)},
      static_cast<jit::Isa>(isa)};
  HEDDLE_CHECK(prepare_for_tools(program, job.module, job.options));
  return job;
}

Result<Job> make_job(const ptx::Program& program, const ptx::Kernel& kernel,
                     const Variant& variant) {
  HEDDLE_TRY(ir::Module module, program.lower(kernel, variant.stack_bytes));
  return make_job(program, std::move(module), variant.facts);
}

std::string key_of(const Job& job, const std::string& target, const passes::LaunchFacts& facts) {
  std::string text = fmt::format("{} {} {} {} {} {} {} {}", loaded()->build_id, target,
                                 facts.block.x, facts.block.y, facts.block.z, facts.small_grid,
                                 job.options.thread_mode, job.options.skipped);
  text += fmt::format(" p{}", job.options.probes);
  for (const std::uint32_t offset : facts.round_parameters) text += fmt::format(" {}", offset);
  text += fmt::format(" debug {}", static_cast<int>(job.options.debug.level));
  for (const auto& [line, frames] : job.options.debug.frames)
    for (const SourceFrame& frame : frames)
      text += fmt::format("\n{} {} {} {} {}", line, frame.line, frame.column, frame.function,
                          frame.file);
  return cache_key(job.module, text);
}

Result<jit::Compiled> run_job(Job job, const ptx::Kernel& kernel, jit::Stage stage) {
  HEDDLE_TRY(jit::Backend* const generator, backend());
  Result<jit::Compiled> compiled = os::on_large_stack(
      [&] { return generator->compile(std::move(job.module), job.options, job.isa, stage); });
  if (compiled) return compiled;
  return fail(compiled.error().code, "cannot compile kernel {}: {}", display_name(kernel),
              compiled.error().message);
}

// A program that stands still for seconds would seem to hang.
void mention_if_large(const Job& job, const ptx::Kernel& kernel) {
  constexpr std::size_t kLarge = 40'000;  // operations, of about 10,000 PTX instructions
  std::size_t size = 0;
  for (const ir::Function& function : job.module.functions) size += function.instrs.size();
  if (size >= kLarge && os::is_terminal(os::Stream::error))
    log::error("compiling the large kernel {}, which may take a while", display_name(kernel));
}

Result<std::optional<Cache>> open_cache() {
  HEDDLE_TRY(const unsigned off, settings::choice(settings::kCache));
  if (off != 0 || loaded()->build_id.empty()) return std::nullopt;
  if (std::string folder = settings::text(settings::kCacheDir); !folder.empty())
    return Cache(std::move(folder));
  const std::string caches = os::user_cache_folder();
  return caches.empty() ? std::nullopt : std::optional(Cache(caches + "/heddle"));
}

std::string describe_style(const ptx::Program& program, const jit::Compiled& compiled) {
  for (const passes::Remark& remark : compiled.remarks)
    if (remark.kind == passes::Remark::Kind::strands)
      return remark.text +
             (remark.line != 0 ? " (" + program.describe_line(remark.line) + ")" : "");
  if (compiled.traits.width == 1) return "threads run one at a time";
  return fmt::format("threads run as vectors of {} lanes", compiled.traits.width);
}

}  // namespace

Result<jit::Backend*> backend() {
  if (!loaded()) return loaded().error();
  return loaded()->backend;
}

std::string display_name(const ptx::Kernel& kernel) { return shortened(demangle(kernel.name)); }

Result<jit::Compiled> compile(const ptx::Program& program, const ptx::Kernel& kernel,
                              const Variant& variant) {
  HEDDLE_TRY(ir::Module lowered, program.lower(kernel, variant.stack_bytes));
  passes::LaunchFacts facts = variant.facts;
  return compile(program, kernel, std::move(lowered), facts, false);
}

Result<jit::Compiled> compile(const ptx::Program& program, const ptx::Kernel& kernel,
                              ir::Module lowered, passes::LaunchFacts& facts, bool accept_general,
                              abi::Probes probes) {
  const auto start = std::chrono::steady_clock::now();
  HEDDLE_TRY(Job job, make_job(program, std::move(lowered), facts));
  job.options.probes = probes;
  HEDDLE_TRY(jit::Backend* const generator, backend());
  HEDDLE_TRY(const std::string target, generator->describe(job.isa));
  HEDDLE_TRY(const std::optional<Cache> cache, open_cache());
  const abi::Dim3 block = facts.block;
  const std::string key = cache ? key_of(job, target, facts) : "";

  std::optional<jit::Compiled> compiled = cache ? cache->find(key) : std::nullopt;
  if (cache && !compiled && accept_general && !facts.round_parameters.empty()) {
    compiled = cache->find(key_of(job, target, {block, facts.small_grid}));
    if (compiled) facts.round_parameters.clear();
  }
  const bool cached = compiled.has_value();
  if (!cached) {
    mention_if_large(job, kernel);
    HEDDLE_TRY(compiled, run_job(std::move(job), kernel, jit::Stage::object));
    if (const Status stored = cache ? cache->store(key, *compiled) : Status(); !stored)
      log::info("{}; the kernel will be compiled again next time", stored.error().message);
  }
  if (log::enabled(log::Level::info))
    log::info(
        "kernel {} for blocks of {}x{}x{}: {} in {:.1f} ms; {}", display_name(kernel), block.x,
        block.y, block.z, cached ? "found in the cache" : "compiled",
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count(),
        describe_style(program, *compiled));
  return std::move(*compiled);
}

Result<std::string> print_stage(const ptx::Program& program, const ptx::Kernel& kernel,
                                const Variant& variant, std::string_view stage) {
  const auto* found = std::ranges::find(kStages, stage);
  if (found == std::end(kStages))
    return fail(Errc::invalid_value, "the compiler has no stage named {}", stage);
  HEDDLE_TRY(Job job, make_job(program, kernel, variant));
  if (found == kStages) return ir::print(job.module);
  HEDDLE_TRY(jit::Compiled compiled,
             run_job(std::move(job), kernel, static_cast<jit::Stage>(found - kStages - 1)));
  return std::move(compiled.output);
}

Result<std::string> explain(const ptx::Program& program, const ptx::Kernel& kernel,
                            const Variant& variant) {
  HEDDLE_TRY(Job job, make_job(program, kernel, variant));
  HEDDLE_TRY(jit::Compiled compiled, run_job(std::move(job), kernel, jit::Stage::llvm));
  std::ranges::stable_sort(compiled.remarks, {}, &passes::Remark::line);
  std::vector<std::string> order;
  std::map<std::string, unsigned> counts;
  for (const passes::Remark& remark : compiled.remarks) {
    if (remark.kind == passes::Remark::Kind::strands) continue;
    std::string line = fmt::format("{}: {}", program.describe_line(remark.line), remark.text);
    if (++counts[line] == 1) order.push_back(std::move(line));
  }
  std::string text =
      fmt::format("{}: {}\n", display_name(kernel), describe_style(program, compiled));
  for (const std::string& line : order)
    text += fmt::format("  {}{}\n", line,
                        counts[line] > 1 ? fmt::format(" ({} times)", counts[line]) : "");
  return text;
}

}  // namespace heddle::program
