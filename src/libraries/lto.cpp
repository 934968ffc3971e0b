#include "libraries/lto.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <vector>

#include "api/cuda.h"
#include "base/os/environment.h"
#include "base/os/library.h"
#include "base/os/origin.h"
#include "libraries/call.h"

namespace heddle::libraries {
namespace {

class JitLink {
 public:
  // The newest that can be found, since it must be no older than the IR.
  static Result<JitLink> open() {
    for (const int major : {13, 12}) {
      for (const std::string& folder : folders(major)) {
        JitLink library(fmt::format("{}libnvJitLink.so.{}", folder, major), major);
        if (library.symbol("Create")) return library;
      }
    }
    return Error{Errc::file_not_found,
                 "LTO IR needs NVIDIA's libnvJitLink.so.13 or .12; add its folder to "
                 "LD_LIBRARY_PATH"};
  }

  Result<std::string> link(const std::string& ptx, std::string_view lto, int arch) const {
    constexpr int kPtx = 2, kAnyInput = 10;
    const std::string target = fmt::format("-arch=sm_{}", arch);
    const char* options[] = {target.c_str(), "-lto", "-lineinfo"};
    void* linker = nullptr;
    int status = call("Create", &linker, 3U, +options);
    if (status == 0) status = call("AddData", linker, kPtx, ptx.c_str(), ptx.size() + 1, "caller");
    if (status == 0) status = call("AddData", linker, kAnyInput, lto.data(), lto.size(), "callee");
    if (status == 0) status = call("Complete", linker);
    std::string text =
        linker != nullptr ? output(linker, status == 0 ? "LinkedCubin" : "ErrorLog") : "";
    if (linker != nullptr) call("Destroy", &linker);
    if (status == 0 && !text.empty()) return text;
    text.resize(std::min(text.size(), text.find_first_of(std::string_view("\n\0", 2))));
    return fail(Errc::invalid_image, "nvJitLink gave error {} ({})", status, text);
  }

 private:
  JitLink(std::string path, int major) : path_(std::move(path)), major_(major) {}

  // NVIDIA's cuFFT finds it beside itself. In Python's packages, that is also near NVRTC.
  static std::vector<std::string> folders(int major) {
    std::vector<std::string> found{""};
    const std::string nvrtc = fmt::format("libnvrtc.so.{}", major);
    if (const void* loaded = os::loaded_symbol(nvrtc.c_str(), "nvrtcVersion"))
      for (const char* rest : {"/", "/../../nvjitlink/lib/"})
        found.push_back(os::folder_of(loaded) + rest);
    for (const char* variable : {"CUDA_PATH", "CUDA_HOME"})
      if (const std::string root = os::environment(variable); !root.empty())
        for (const char* rest : {"/lib64/", "/lib/"}) found.push_back(root + rest);
    found.emplace_back("/usr/local/cuda/lib64/");
    return found;
  }

  // Every release keeps the names of the first with its major number.
  Result<void*> symbol(std::string_view name) const {
    return os::load_symbol(path_, fmt::format("__nvJitLink{}_{}_0", name, major_).c_str());
  }

  template <class... Arguments>
  int call(std::string_view name, Arguments... arguments) const {
    const Result<void*> function = symbol(name);
    return function ? reinterpret_cast<int (*)(Arguments...)>(*function)(arguments...) : -1;
  }

  std::string output(void* linker, const std::string& what) const {
    std::size_t bytes = 0;
    if (call("Get" + what + "Size", linker, &bytes) != 0) return {};
    std::string text(bytes, '\0');
    return bytes != 0 && call("Get" + what, linker, text.data()) == 0 ? text : "";
  }

  std::string path_;
  int major_;
};

Result<int> arch_for_linking() {
  constexpr int kOldest = 75;  // that nvJitLink 13 knows
  CUdevice device = 0;
  int major = 0, minor = 0;
  HEDDLE_CHECK(driver(cuCtxGetDevice(&device)));
  HEDDLE_CHECK(
      driver(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device)));
  HEDDLE_CHECK(
      driver(cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device)));
  return std::max(kOldest, (10 * major) + minor);
}

}  // namespace

Result<std::string> link_with_lto(const std::string& ptx, std::string_view lto) {
  // Programs give the same IR to plan after plan.
  constexpr std::size_t kMostKept = 256;
  static std::mutex mutex;
  static auto& kept = *new std::map<std::pair<std::string, std::string>, std::string>;
  std::pair key(ptx, std::string(lto));
  const std::scoped_lock lock(mutex);
  if (const auto found = kept.find(key); found != kept.end()) return found->second;
  HEDDLE_TRY(const int arch, arch_for_linking());
  HEDDLE_TRY(const JitLink library, JitLink::open());
  HEDDLE_TRY(std::string cubin, library.link(ptx, lto, arch));
  if (kept.size() == kMostKept) kept.clear();
  return kept[std::move(key)] = std::move(cubin);
}

}  // namespace heddle::libraries
