// No SharedFile can be had on Windows, so the members that need one are never reached.
#include "base/os/shared_file.h"

namespace heddle::os {
namespace {

Error no_sharing() {
  return {Errc::not_supported,
          "on Windows, Heddle cannot map memory twice or share it with other processes; use "
          "cuMemAlloc and copies, or run the program on Linux"};
}

}  // namespace

Result<SharedFile> SharedFile::make(std::uint64_t) { return no_sharing(); }
Result<SharedFile> SharedFile::open(const Name&) { return no_sharing(); }
Result<SharedFile> SharedFile::duplicate(int) { return no_sharing(); }

SharedFile::~SharedFile() = default;
void SharedFile::close(int) {}
SharedFile::Name SharedFile::name() const { return {}; }
std::string SharedFile::path() const { return {}; }
std::uint64_t SharedFile::size() const { return 0; }
Result<int> SharedFile::export_descriptor() const { return no_sharing(); }
Status SharedFile::map(std::byte*, std::size_t, std::uint64_t, Access) const {
  return no_sharing();
}
Result<AlignedRange> SharedFile::view(std::uint64_t, std::size_t) const { return no_sharing(); }
Status SharedFile::write(std::uint64_t, const std::byte*, std::size_t) const {
  return no_sharing();
}
void SharedFile::discard(std::uint64_t, std::uint64_t) const {}
bool SharedFile::is_counter() const { return false; }
Status SharedFile::signal() const { return no_sharing(); }
Result<bool> SharedFile::take_signal(int) const { return no_sharing(); }

}  // namespace heddle::os
