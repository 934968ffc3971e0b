// The way into the routines, and what OpenBLAS learns of its surroundings.
#include <cstdio>
#include <cstring>
#include <string_view>

#include "abi/routine.h"
#include "math/routines.h"

namespace {

using namespace heddle;

template <class Record>
bool run_as(const std::byte* bytes, std::size_t size, abi::Crew& crew) {
  Record record;
  if (size != sizeof record || std::memcmp(bytes, &record.header, sizeof record.header) != 0)
    return false;
  std::memcpy(&record, bytes, sizeof record);
  math::run(record, crew);
  return true;
}

// OpenBLAS goes by the processor's model, and takes a model that is newer than itself for a very
// old one.
const char* core_type() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) return "SkylakeX";
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    return __builtin_cpu_is("amd") ? "Zen" : "Haswell";
#endif
  return nullptr;
}

}  // namespace

extern "C" {

[[gnu::visibility("default")]] void heddle_math(const std::byte* record, std::size_t bytes,
                                                abi::Crew& crew) {
  if (!run_as<math::Dense>(record, bytes, crew) && !run_as<math::Fourier>(record, bytes, crew) &&
      !run_as<math::Random>(record, bytes, crew) && !run_as<math::Sparse>(record, bytes, crew) &&
      !run_as<math::Direct>(record, bytes, crew))
    crew.fail("comes from another version of Heddle; use the same one to record, replay and serve");
}

const char* __real_getenv(const char* name);

// The program's variables are for its own OpenBLAS. Ours must start no thread.
const char* __wrap_getenv(const char* name) {
  if (std::string_view(name).starts_with("HEDDLE_")) return __real_getenv(name);
  if (std::string_view(name) == "OPENBLAS_NUM_THREADS") return "1";
  return std::string_view(name) == "OPENBLAS_CORETYPE" ? core_type() : nullptr;
}

// OpenBLAS's own prints to stdout. The host has checked all but the values, such as a NaN.
void xerbla_(const char* routine, const math::Int* argument, int length) {
  std::fprintf(stderr, "heddle: %.*s refused argument %d; check the data for NaN and infinity\n",
               length, routine, static_cast<int>(*argument));
}

}  // extern "C"
