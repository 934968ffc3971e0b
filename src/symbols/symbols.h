// Names for machine code, and stacks from registers. The work is done by elfutils, in
// libheddle-symbols.so, which only the processes that ask will load.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/os/mappings.h"
#include "base/result.h"
#include "base/source_frame.h"

namespace heddle::symbols {

// A thread at one moment.
struct Snapshot {
  bool is_32_bit = false;
  std::uint64_t ip = 0, sp = 0;
  std::array<std::optional<std::uint64_t>, 32> registers;  // by DWARF's numbers
  std::span<const std::byte> stack;                        // from `sp` upwards
};

// The code of one process. It needs only the files, so the process may have ended. For one thread
// at a time.
class AddressSpace {
 public:
  virtual ~AddressSpace() = default;

  // Replaces whatever it overlaps.
  virtual void map(const os::CodeMapping& mapping) = 0;
  // Null if no code is there.
  virtual const os::CodeMapping* mapping_at(std::uint64_t address) const = 0;
  // A copy, as for a child process; and an empty space. Both share the files read so far.
  virtual std::unique_ptr<AddressSpace> fork() const = 0;
  virtual std::unique_ptr<AddressSpace> fresh() const = 0;

  // The innermost function first, then those it was inlined into; empty if no symbol covers the
  // address. For a return address, pass one less.
  virtual std::vector<SourceFrame> describe(std::uint64_t address) = 0;
  // The snapshot's `ip`, then an address inside each call that led there.
  virtual std::vector<std::uint64_t> unwind(const Snapshot& snapshot, std::size_t limit) = 0;
};

Result<std::unique_ptr<AddressSpace>> open_address_space(
    std::span<const os::CodeMapping> mappings = {});

using AddressSpaceFactory = AddressSpace*();
inline constexpr const char* kFactoryName = "heddle_new_address_space";

}  // namespace heddle::symbols
