// The way from a library's entry point to its handler, and from there to the device.
#pragma once

#include <bit>
#include <cstdint>
#include <initializer_list>

#include "api/cuda_types.h"
#include "base/result.h"
#include "math/records.h"

// The major, minor and patch numbers of the file that this code is in.
extern "C" const int heddle_version[3];

namespace heddle::libraries {

using math::Int;
using math::Type;
using Word = std::uint64_t;

inline Word word_of(double value) { return std::bit_cast<Word>(value); }

// cuComplex and cuDoubleComplex, as parameters.
struct Complex32 {
  float parts[2];
};
struct alignas(16) Complex64 {
  double parts[2];
};

struct UniqueId {
  char bytes[128];
};

enum class Role : std::uint8_t { unused, value, required, output, optional_output };

// How a trace shows a parameter.
enum class Shown : std::uint8_t { hidden, integer, word, real, address, scalar };

// Where a parameter goes in Args. An output has only its size.
struct Slot {
  const char* name;
  std::uint16_t offset, bytes;
  Role role;
  Shown shown;
};

// A member of Args that the call's row sets.
struct Preset {
  std::uint16_t offset, bytes;
  Int value;
};

struct Args;
inline constexpr int kMaxSlots = 40;

struct Call {
  const char* name;
  Status (*handler)(Args&);
  Type type;
  const Slot* slots;
  int slot_count;
  const Preset* presets;
  int preset_count;
  // Any thread may change these.
  CUkernel kernel = nullptr;
  unsigned reports = 0;
};

struct StatusName {
  int value;
  const char* name;
};

struct Library {
  const StatusName* statuses;
  int status_count;
  int invalid_value, invalid_handle, not_supported, out_of_memory, no_device, other;

  // Null for a value that is no status.
  const char* name_of(Int status) const;
};
extern const Library kLibrary;

// What the generated Args builds on. Most parameters of a dense call go straight into its record.
struct Request : math::Dense {
  Call* call = nullptr;
  const Word* words = nullptr;
  Word returned = 0;

  // Sets the call's outputs in order. The last value serves for any that remain.
  Status give(std::initializer_list<Word> values) const;
  // Whether one of the call's parameters sets this member.
  bool takes(const void* member) const;
};

// Stops exceptions, reports any error and converts it to the library's status.
Word enter(Call& call, const Word* words) noexcept;
int refuse(const char* name, bool& told) noexcept;

// For a status that the row of failures has no place for.
inline constexpr int kOwnStatuses = 1 << 16;
constexpr Errc own_status(int status) { return static_cast<Errc>(kOwnStatuses + status); }

// The driver has said why.
Status driver(CUresult result);
// As the runtime does, takes the first device's primary context if none is current.
Status need_context();
Status check_range(const char* name, Int value, Int least, Int most = INT64_MAX);

// Puts a routine in the stream, as a kernel with the call's name. A call has one kind of record.
// `scalars` are the two that take_scalar() has seen, if the call takes any.
Status launch(const Request& request, CUstream stream, const void* record, std::size_t bytes,
              const math::Scalar* scalars);
template <class Record>
Status launch(const Request& request, CUstream stream, const Record& record) {
  if constexpr (requires { record.scalars; })
    return launch(request, stream, &record, sizeof record, record.scalars);
  else
    return launch(request, stream, &record, sizeof record, request.scalars);
}
// Runs a routine now, in this thread, on the host's memory.
Status run_on_host(const void* record, std::size_t bytes);

// Checks a scalar that the call takes, and reads it now unless it is on the device.
Status take_scalar(math::Scalar& scalar, const char* name, bool on_device, Int count = 1);

}  // namespace heddle::libraries
