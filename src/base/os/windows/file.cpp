#include "base/os/file.h"

#include <algorithm>

#include "base/os/journal.h"
#include "base/os/secret_file.h"
#include "base/os/windows/system.h"

namespace heddle::os {
namespace {

constexpr std::size_t kPieceBytes = std::size_t{1} << 20;
constexpr std::uint64_t kViewAlignment = 64 << 10;

Handle open(const std::string& path, DWORD access, DWORD creation) {
  return Handle(CreateFileW(wide(path).c_str(), access,
                            FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                            creation, FILE_ATTRIBUTE_NORMAL, nullptr));
}

Error cannot(const char* action, const std::string& path, const char* call) {
  const Error cause = failed(call);
  return fail(cause.code, "cannot {} {}: {}", action, path, cause.message);
}

}  // namespace

Result<std::string> read_file(const std::string& path, std::size_t limit) {
  const Handle file = open(path, GENERIC_READ, OPEN_EXISTING);
  if (!file) return cannot("read", path, "CreateFileW");
  std::string bytes;
  for (LARGE_INTEGER size{}; bytes.size() <= limit;) {
    if (GetFileSizeEx(file, &size) && std::cmp_greater(size.QuadPart, limit)) break;
    const std::size_t filled = bytes.size();
    bytes.resize(filled + kPieceBytes);
    DWORD count = 0;
    if (!ReadFile(file, &bytes[filled], kPieceBytes, &count, nullptr) &&
        GetLastError() != ERROR_BROKEN_PIPE)
      return cannot("read", path, "ReadFile");
    bytes.resize(filled + count);
    if (count == 0) return bytes;
  }
  return fail(Errc::invalid_value, "{} is larger than the limit of {} bytes", path, limit);
}

Status write_file(const std::string& path, std::string_view bytes) {
  const Handle file = open(path, GENERIC_WRITE, CREATE_ALWAYS);
  if (!file) return cannot("write", path, "CreateFileW");
  for (DWORD count = 0; !bytes.empty(); bytes.remove_prefix(count))
    if (!WriteFile(file, bytes.data(), std::min(bytes.size(), kPieceBytes), &count, nullptr))
      return cannot("write", path, "WriteFile");
  return {};
}

// A mapping that is larger than its file sets the disk's space aside.
Status Journal::grow(std::size_t bytes) {
  const Handle file =
      open(path_, GENERIC_READ | GENERIC_WRITE, exists_ ? OPEN_EXISTING : CREATE_NEW);
  if (!file) return cannot("write", path_, "CreateFileW");
  exists_ = true;
  const std::uint64_t start = size_ / kViewAlignment * kViewAlignment;
  std::uint64_t end = size_ + bytes + step();
  const auto map = [&] {
    return CreateFileMappingW(file, nullptr, PAGE_READWRITE, end >> 32, end, nullptr);
  };
  HANDLE made = map();
  if (made == nullptr) end = size_ + bytes;
  const Handle mapping(made != nullptr ? made : map());
  if (!mapping) return cannot("write", path_, "CreateFileMappingW");
  void* window = MapViewOfFile(mapping, FILE_MAP_WRITE, start >> 32, start, end - start);
  if (window == nullptr) return cannot("write", path_, "MapViewOfFile");
  if (window_ != nullptr) UnmapViewOfFile(window_);
  window_ = static_cast<std::byte*>(window);
  mapped_start_ = start;
  mapped_end_ = end;
  return {};
}

void Journal::trim() {
  if (window_ != nullptr) UnmapViewOfFile(std::exchange(window_, nullptr));
  mapped_start_ = mapped_end_ = size_;
  if (!exists_) return;
  const Handle file = open(path_, GENERIC_WRITE, OPEN_EXISTING);
  FILE_END_OF_FILE_INFO end{};
  end.EndOfFile.QuadPart = static_cast<LONGLONG>(size_);
  SetFileInformationByHandle(file, FileEndOfFileInfo, &end, sizeof end);
}

Status create_secret_file(const std::string& /*path*/, std::string_view /*bytes*/) {
  return Error{Errc::not_supported, "Heddle for Windows cannot make keys; do that on Linux"};
}

}  // namespace heddle::os
