// `heddle run`: sets up the environment and becomes the program, so that its exit status, signals
// and streams need no forwarding.
#include <filesystem>

#include "base/os/environment.h"
#include "base/os/library.h"
#include "base/os/loader.h"
#include "base/os/process.h"
#include "link/settings.h"
#include "ship/cli/commands.h"

namespace heddle::cli {
namespace {

using os::environment;

// Adds `item` at the end of a list, unless an item that holds `key` is there: runs may nest.
void append(const char* variable, const std::string& item, const std::string& key,
            char separator = ':') {
  const std::string list = environment(variable);
  if ((separator + list + separator).find(key) != std::string::npos) return;
  os::set_environment(variable, list.empty() ? item : list + separator + item);
}

Status reach_libraries() {
  const std::string folder = os::library_folder();
  const std::string module = folder + "/libheddle_audit.so";
  if (folder.find_first_of(":;") != std::string::npos)
    return fail(Errc::invalid_value,
                "the loader cannot take a path with ':' or ';'; move Heddle out of '{}'", folder);
  if (!os::file_exists(module.c_str()))
    return fail(Errc::file_not_found, "{} is missing; build or install Heddle again", module);
  append("LD_AUDIT", module, "/libheddle_audit.so:");
  // For programs that look for the file before they open it, such as ctypes.util.find_library.
  append("LD_LIBRARY_PATH", folder, ':' + folder + ':');
  os::set_environment("NUMBA_CUDA_DRIVER", folder + "/libheddle_numba.so");
  return {};
}

// For clients that would hand over machine code alone. NVRTC's are served by the audit module.
void ask_for_ptx() {
  if (environment("CUPY_COMPILE_WITH_PTX").empty())
    os::set_environment("CUPY_COMPILE_WITH_PTX", "1");
  // PyCUDA's own variable is part of its cache's key, which nvcc's is not.
  for (const char* flags : {"NVCC_APPEND_FLAGS", "PYCUDA_DEFAULT_NVCC_FLAGS"})
    append(flags, "-lineinfo", " -lineinfo ", ' ');
}

}  // namespace

int run(std::span<const std::string> command) {
  if (const Status status = reach_libraries(); !status)
    return complain(status.error(), kLauncherFailed);
  ask_for_ptx();
  // The program may change its folder before it connects.
  if (const std::string keys = settings::text(link::kKeys); !keys.empty())
    os::set_environment(link::kKeys.variable, std::filesystem::absolute(keys).string());
  // NCCL calls MPI from the device's threads. This has MPI_Init allow that.
  if (!environment("OMPI_COMM_WORLD_RANK").empty() && environment("OMPI_MPI_THREAD_LEVEL").empty())
    os::set_environment("OMPI_MPI_THREAD_LEVEL", "3");
  const Error error = os::become(command);
  return complain(error, error.code == Errc::file_not_found ? kNotFound : kCannotExecute);
}

}  // namespace heddle::cli
