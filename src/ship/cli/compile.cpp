// `heddle compile`: fills the cache, or prints a stage of the compiler.
#include "program/compile.h"

#include <algorithm>
#include <charconv>

#include "base/os/process.h"
#include "base/settings.h"
#include "ship/cli/commands.h"
#include "ship/cli/device_code.h"
#include "ship/cli/terminal.h"

namespace heddle::cli {
namespace {

constexpr std::uint32_t kUsualBlockThreads = 256;

Result<abi::Dim3> parse_block(const std::string& text) {
  abi::Dim3 block;
  const char *at = text.data(), *end = at + text.size();
  for (const auto side : {&abi::Dim3::x, &abi::Dim3::y, &abi::Dim3::z}) {
    const auto [stop, error] = std::from_chars(at, end, block.*side);
    if (error != std::errc() || block.*side == 0 || block.*side > abi::kMaxBlock.*side) break;
    if (stop == end && block.count() <= abi::kMaxBlockThreads) return block;
    if (stop == end || *stop != 'x') break;
    at = stop + 1;
  }
  return fail(Errc::invalid_value, "--block is '{}'; use X, XxY or XxYxZ, of 1 to {} threads", text,
              abi::kMaxBlockThreads);
}

// The shapes asked for that the kernel can be launched with.
std::vector<abi::Dim3> blocks_for(const ptx::Kernel& kernel, std::vector<abi::Dim3> asked) {
  if (asked.empty())
    return {kernel.required_block.value_or(
        abi::Dim3{std::min(kUsualBlockThreads, kernel.max_threads)})};
  std::erase_if(asked, [&](abi::Dim3 block) {
    return block.count() > kernel.max_threads || kernel.required_block.value_or(block) != block;
  });
  return asked;
}

Status compile_one(const ptx::Program& module, const ptx::Kernel& kernel, abi::Dim3 block,
                   const CompileRequest& request) {
  const program::Variant variant{{block}};
  const std::string title =
      fmt::format("{}, in blocks of {}x{}x{}", printable(program::display_name(kernel)), block.x,
                  block.y, block.z);
  if (request.stage.empty() && !request.explain) {
    HEDDLE_CHECK(program::compile(module, kernel, variant));
    fmt::print("compiled {}\n", title);
    return {};
  }
  HEDDLE_TRY(const std::string text,
             request.explain ? program::explain(module, kernel, variant)
                             : program::print_stage(module, kernel, variant, request.stage));
  fmt::print("; {}\n{}\n", title, text);
  return {};
}

bool is_wanted(const ptx::Kernel& kernel, const std::string& part) {
  return kernel.name.find(part) != std::string::npos ||
         program::display_name(kernel).find(part) != std::string::npos;
}

}  // namespace

int compile(const std::string& path, const CompileRequest& request) {
  std::vector<abi::Dim3> blocks;
  for (const std::string& text : request.blocks) {
    const Result<abi::Dim3> block = parse_block(text);
    if (!block) return complain(block.error(), kBadUsage);
    blocks.push_back(*block);
  }
  const auto file = InputFile::open(path);
  if (!file) return complain(file.error(), kBadUsage);
  const auto modules = (*file)->modules();
  if (!modules) return complain(modules.error(), kBadUsage);
  os::set_environment(settings::kCache.variable, "on");

  int status = 0;
  bool found = false;
  Progress progress("compiling", "kernel");
  for (const InputFile::Module& images : *modules) {
    const auto module = load(images);
    if (!module) {
      status = complain(module.error());
      continue;
    }
    const auto kernels = (*module)->kernels();
    const auto wanted = [&](const ptx::Kernel& kernel) {
      return is_wanted(kernel, request.kernel);
    };
    const auto total = std::ranges::count_if(kernels, wanted);
    const std::string place =
        modules->size() == 1
            ? ""
            : fmt::format("in module {} of {}: ", &images - modules->data() + 1, modules->size());
    std::uint64_t number = 0;
    for (const ptx::Kernel& kernel : kernels) {
      if (!wanted(kernel)) continue;
      progress.at(++number, total, place + program::display_name(kernel));
      for (const abi::Dim3 block : blocks_for(kernel, blocks)) {
        found = true;
        if (const Status done = compile_one(**module, kernel, block, request); !done)
          status = complain(done.error());
      }
    }
  }
  if (found || status != 0) return status;
  return complain(
      fail(Errc::not_found, "no kernel in '{}' matches; see `heddle inspect --kernels`", path));
}

}  // namespace heddle::cli
