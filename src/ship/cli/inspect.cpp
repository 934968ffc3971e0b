// `heddle inspect`: whether a file can run, and why not. Nothing in the file is executed.
#include <algorithm>

#include "ir/ir.h"
#include "program/compile.h"
#include "ship/cli/commands.h"
#include "ship/cli/device_code.h"
#include "ship/cli/terminal.h"
#include "ship/loader/embedded_libraries.h"
#include "ship/loader/embedded_runtime.h"

namespace heddle::cli {
namespace {

// NVIDIA builds these as machine code, on a runtime of their own. Heddle has some versions of some.
constexpr std::string_view kClosedLibraries[] = {"libcublas", "libcudnn",    "libcufft",
                                                 "libcurand", "libcusolver", "libcusparse",
                                                 "libnccl",   "libnpp",      "libnvjpeg"};

class Report {
 public:
  explicit Report(bool list_kernels) : list_kernels_(list_kernels) {}

  void check_host_code(const loader::ElfFile& elf) {
    const auto runtime = loader::find_embedded_runtime(elf, /*look_for_stripped=*/true);
    check_embedded_runtime(runtime);
    const auto is_embedded = loader::find_embedded_libraries(elf, runtime);
    for (std::size_t i = 0; i < is_embedded.size(); ++i)
      if (is_embedded[i])
        note(loader::kLibraryFiles[i].name, "linked in; `heddle run` redirects it");
    elf.for_each_needed([&](std::string_view name) { check_library(name); });
  }

  void check_module(const std::string& label, const InputFile::Module& module) {
    const auto program = load(module);
    if (!program) return problem(label, program.error().message);
    const auto kernels = (*program)->kernels();
    const std::string target = kernels.empty() ? "" : fmt::format(" for sm_{}", kernels[0].arch);
    note(label, fmt::format("PTX{}, {}", target, counted(kernels.size(), "kernel")));
    for (const ptx::Kernel& kernel : kernels) {
      const auto lowered = (*program)->lower(kernel, program::kDefaultStackBytes);
      const std::string name = "  kernel " + program::display_name(kernel);
      if (!lowered)
        problem(name, cause_of(lowered.error(), kernel));
      else if (list_kernels_)
        note(name, "can run");
    }
  }

  int conclude() const {
    if (!uses_cuda_) {
      fmt::print("No CUDA code here. The file may still load some while it runs.\n");
    } else if (problems_ == 0) {
      fmt::print("{}\n", painted("Can run.", Tone::good));
    } else {
      fmt::print("{}: {}.\n", painted("Cannot run in full", Tone::bad),
                 counted(problems_, "problem"));
    }
    return problems_ == 0 ? 0 : kFailed;
  }

 private:
  static std::string counted(std::size_t count, std::string_view noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
  }

  void note(std::string_view subject, std::string_view text, Tone tone = Tone::plain) {
    uses_cuda_ = true;
    fmt::print("{}: {}\n", printable(subject), painted(printable(text), tone));
  }

  void problem(std::string_view subject, std::string_view text) {
    ++problems_;
    note(subject, fmt::format("PROBLEM: {}", text), Tone::bad);
  }

  void check_embedded_runtime(const loader::EmbeddedRuntime& runtime) {
    using Kind = loader::EmbeddedRuntime::Kind;
    switch (runtime.kind) {
      case Kind::none: return;
      case Kind::known:
        return note("runtime", fmt::format("CUDA {}, linked in; `heddle run` redirects it",
                                           runtime.abi->major));
      case Kind::old:
        return note("runtime", "older than CUDA 11, linked in; it runs on Heddle's driver");
      case Kind::stripped:
        return problem("runtime",
                       "linked in and stripped, so it cannot be redirected, and since CUDA 11 it "
                       "accepts only NVIDIA's driver. Link with -cudart shared, or use the "
                       "unstripped file");
      case Kind::unknown:
        return problem("runtime", "linked in, of an unknown version. Build with CUDA 11, 12 or 13");
    }
  }

  void check_library(std::string_view name) {
    const auto is_closed = [&](std::string_view stem) { return name.starts_with(stem); };
    if (loader::replacement_library(name) != nullptr)
      note(name, "provided by Heddle");
    else if (name.starts_with("libcudart"))
      note(name, "not provided by Heddle under this name; inspect that library too");
    else if (std::ranges::any_of(kClosedLibraries, is_closed))
      problem(name, "not provided by Heddle, and calls into NVIDIA's own fail");
  }

  bool list_kernels_;
  bool uses_cuda_ = false;
  std::size_t problems_ = 0;
};

}  // namespace

int inspect(const std::string& path, bool list_kernels) {
  const auto file = InputFile::open(path);
  if (!file) return complain(file.error(), kBadUsage);
  const auto modules = (*file)->modules();
  if (!modules) return complain(modules.error(), kBadUsage);
  Report report(list_kernels);
  if ((*file)->is_host_binary()) report.check_host_code((*file)->elf());
  for (std::size_t i = 0; i < modules->size(); ++i)
    report.check_module(fmt::format("module {}", i + 1), (*modules)[i]);
  return report.conclude();
}

}  // namespace heddle::cli
