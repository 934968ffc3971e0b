// Changes the import table of a process that has not run yet.
#include <algorithm>
#include <cstring>

#include "base/os/windows/inject.h"
#include "base/os/windows/system.h"

// After windows.h.
#include <winternl.h>

namespace heddle::os {
namespace {

using Import = IMAGE_IMPORT_DESCRIPTOR;

constexpr unsigned kBits = sizeof(void*) * 8;
constexpr std::size_t kMaxImports = 4096, kMaxPathBytes = 250;
constexpr std::uintptr_t kAllocationUnit = 64 << 10, kReach = 0x7000'0000;

// A program's image in another process. Offsets count from its start.
struct Image {
  HANDLE process;
  std::uintptr_t base;

  void* at(std::uintptr_t offset) const { return reinterpret_cast<void*>(base + offset); }

  template <class T>
  Result<T> read(std::uintptr_t offset) const {
    T value;
    if (!ReadProcessMemory(process, at(offset), &value, sizeof value, nullptr))
      return failed("ReadProcessMemory");
    return value;
  }

  // Empty if it is too long to be one of ours.
  std::wstring read_name(std::uintptr_t offset) const {
    char text[64] = {};
    // It may end where the image does.
    for (std::size_t bytes = sizeof text - 1; bytes != 0; --bytes)
      if (ReadProcessMemory(process, at(offset), text, bytes, nullptr)) break;
    return std::strlen(text) < sizeof text - 1 ? wide(text) : std::wstring();
  }

  Status write(std::uintptr_t offset, const void* data, std::size_t bytes) const {
    DWORD before = 0;
    if (!VirtualProtectEx(process, at(offset), bytes, PAGE_READWRITE, &before))
      return failed("VirtualProtectEx");
    if (!WriteProcessMemory(process, at(offset), data, bytes, nullptr))
      return failed("WriteProcessMemory");
    if (!VirtualProtectEx(process, at(offset), bytes, before, &before))
      return failed("VirtualProtectEx");
    return {};
  }

  // Memory that an offset of 32 bits can reach.
  Result<DWORD> allocate_after(std::uintptr_t offset, std::size_t bytes) const {
    MEMORY_BASIC_INFORMATION region;
    for (offset += -offset % kAllocationUnit; offset < kReach;
         offset += -offset % kAllocationUnit) {
      if (VirtualQueryEx(process, at(offset), &region, sizeof region) == 0) break;
      if (region.State == MEM_FREE &&
          VirtualAllocEx(process, at(offset), bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE))
        return static_cast<DWORD>(offset);
      offset += region.State == MEM_FREE ? kAllocationUnit : region.RegionSize;
    }
    return failed("VirtualAllocEx");
  }
};

Result<Image> find_image(HANDLE process, const Injection& injection) {
  BOOL is_narrow = FALSE, are_we_narrow = FALSE;
  if (!IsWow64Process(process, &is_narrow) || !IsWow64Process(GetCurrentProcess(), &are_we_narrow))
    return failed("IsWow64Process");
  if (is_narrow != are_we_narrow)
    return fail(Errc::invalid_image,
                "it is a {}-bit program, and this Heddle is for {}-bit ones; {}", 96 - kBits, kBits,
                injection.other_size);
  PROCESS_BASIC_INFORMATION basics{};
  const NTSTATUS status =
      NtQueryInformationProcess(process, ProcessBasicInformation, &basics, sizeof basics, nullptr);
  if (status < 0) return failed("NtQueryInformationProcess", RtlNtStatusToDosError(status));
  // The image's address is the third word of the process's block.
  const Image block{process, reinterpret_cast<std::uintptr_t>(basics.PebBaseAddress)};
  HEDDLE_TRY(const std::uintptr_t base, block.read<std::uintptr_t>(2 * sizeof(void*)));
  return Image{process, base};
}

// An import's name is in the system's code page, of which only ASCII is certain.
Result<std::string> import_path(const std::string& folder, const std::string& library) {
  wchar_t brief[MAX_PATH];
  const DWORD length = GetShortPathNameW(wide(folder).c_str(), brief, MAX_PATH);
  for (const std::string& form : {folder, narrow({brief, length < MAX_PATH ? length : 0})})
    if (!form.empty() && form.size() + library.size() < kMaxPathBytes &&
        std::ranges::all_of(form, [](unsigned char c) { return c < 0x80; }))
      return form + "\\" + library;
  return fail(Errc::invalid_value,
              "an import cannot name the folder {}; move Heddle to one whose path is short and has "
              "only ASCII letters",
              folder);
}

Status refuse_managed(const Image& image, const IMAGE_OPTIONAL_HEADER& header) {
  bool is_managed = header.Magic != IMAGE_NT_OPTIONAL_HDR_MAGIC;
  const DWORD runtime = header.DataDirectory[IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR].VirtualAddress;
  if (!is_managed && header.NumberOfRvaAndSizes > IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR &&
      runtime != 0) {
    HEDDLE_TRY(const auto details, image.read<IMAGE_COR20_HEADER>(runtime));
    is_managed = (details.Flags & COMIMAGE_FLAGS_ILONLY) != 0;
  }
  if (!is_managed) return {};
  return Error{Errc::not_supported,
               "Windows ignores the imports of a .NET Framework program; copy Heddle's DLLs beside "
               "it, set HEDDLE_REMOTE and HEDDLE_KEYS, and start it directly"};
}

Result<std::vector<Import>> read_imports(const Image& image, DWORD offset) {
  std::vector<Import> imports;
  for (; offset != 0; offset += sizeof(Import)) {
    HEDDLE_TRY(const Import import, image.read<Import>(offset));
    if (import.Name == 0 || import.FirstThunk == 0) break;
    if (imports.size() == kMaxImports)
      return fail(Errc::invalid_image, "it imports more than {} libraries", kMaxImports);
    imports.push_back(import);
  }
  return imports;
}

// With no entry for the table of addresses, the loader makes writable the section that holds the
// imports. They are about to leave it.
Status name_address_table(const Image& image, DWORD headers_offset, IMAGE_NT_HEADERS& headers) {
  IMAGE_DATA_DIRECTORY* directory = headers.OptionalHeader.DataDirectory;
  const DWORD sections = headers_offset + offsetof(IMAGE_NT_HEADERS, OptionalHeader) +
                         headers.FileHeader.SizeOfOptionalHeader;
  for (WORD i = 0; directory[IMAGE_DIRECTORY_ENTRY_IAT].VirtualAddress == 0 &&
                   i < headers.FileHeader.NumberOfSections;
       ++i) {
    HEDDLE_TRY(const auto section,
               image.read<IMAGE_SECTION_HEADER>(sections + (i * sizeof(IMAGE_SECTION_HEADER))));
    if (directory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress - section.VirtualAddress <
        section.SizeOfRawData)
      directory[IMAGE_DIRECTORY_ENTRY_IAT] = {section.VirtualAddress, section.SizeOfRawData};
  }
  return {};
}

// What an added import points to. It asks for the library's first export.
struct Added {
  std::uintptr_t wanted[2] = {IMAGE_ORDINAL_FLAG | 1}, found[2] = {IMAGE_ORDINAL_FLAG | 1};
  char path[kMaxPathBytes + 1] = {};
};

}  // namespace

bool names_library(std::wstring_view path, const std::string& library) {
  std::wstring name(path.substr(path.find_last_of(L"\\/:") + 1));
  name.resize(name.find_last_not_of(L' ') + 1);
  if (name.find(L'.') == name.npos) name += L".dll";
  name.resize(name.find_last_not_of(L'.') + 1);
  return CompareStringOrdinal(name.c_str(), -1, wide(library).c_str(), -1, TRUE) == CSTR_EQUAL;
}

Status inject(void* process, const Injection& injection) {
  HEDDLE_TRY(const Image image, find_image(process, injection));
  HEDDLE_TRY(const DWORD start, image.read<DWORD>(offsetof(IMAGE_DOS_HEADER, e_lfanew)));
  HEDDLE_TRY(auto headers, image.read<IMAGE_NT_HEADERS>(start));
  HEDDLE_CHECK(refuse_managed(image, headers.OptionalHeader));
  if (headers.OptionalHeader.NumberOfRvaAndSizes <= IMAGE_DIRECTORY_ENTRY_IAT)
    return Error{Errc::invalid_image, "its header has no room for imports; unpack it first"};
  IMAGE_DATA_DIRECTORY* directory = headers.OptionalHeader.DataDirectory;
  HEDDLE_TRY(std::vector<Import> imports,
             read_imports(image, directory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress));
  HEDDLE_CHECK(name_address_table(image, start, headers));

  std::vector<Added> added(injection.libraries.size());
  const DWORD added_bytes = added.size() * sizeof(Added);
  const DWORD table_bytes = (added.size() + imports.size() + 1) * sizeof(Import);
  HEDDLE_TRY(const DWORD place,
             image.allocate_after(headers.OptionalHeader.SizeOfImage, added_bytes + table_bytes));
  std::vector<Import> table(added.size());
  for (std::size_t i = 0; i < added.size(); ++i) {
    HEDDLE_TRY(const std::string path, import_path(injection.folder, injection.libraries[i]));
    path.copy(added[i].path, kMaxPathBytes);
    const DWORD own = place + (i * sizeof(Added));
    table[i].OriginalFirstThunk = own + offsetof(Added, wanted);
    table[i].FirstThunk = own + offsetof(Added, found);
    table[i].Name = own + offsetof(Added, path);
  }
  // Windows maps imports in parallel, so the program's own must not depend on ours coming first.
  for (Import& import : imports) {
    const std::wstring name = image.read_name(import.Name);
    for (std::size_t i = 0; i < added.size(); ++i)
      if (names_library(name, injection.libraries[i])) import.Name = table[i].Name;
    table.push_back(import);
  }
  table.emplace_back();

  directory[IMAGE_DIRECTORY_ENTRY_IMPORT] = {place + added_bytes, table_bytes};
  directory[IMAGE_DIRECTORY_ENTRY_BOUND_IMPORT] = {};
  HEDDLE_CHECK(image.write(place, added.data(), added_bytes));
  HEDDLE_CHECK(image.write(place + added_bytes, table.data(), table_bytes));
  return image.write(start, &headers, sizeof headers);
}

}  // namespace heddle::os
