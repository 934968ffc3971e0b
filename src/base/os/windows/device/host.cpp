// The machine and its threads' waits, as the device needs them.
#include "base/os/host.h"

#include <cpuid.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/os/terminal.h"
#include "base/os/threads.h"
#include "base/os/windows/system.h"

namespace heddle::os {
namespace {

MEMORYSTATUSEX memory_status() {
  MEMORYSTATUSEX status{sizeof status};
  GlobalMemoryStatusEx(&status);
  return status;
}

std::string processor_name() {
  constexpr unsigned kFirstLeaf = 0x80000002;
  std::array<unsigned, 13> words{};  // the last one ends the text
  for (std::size_t at = 0; at < 12; at += 4)
    __get_cpuid(kFirstLeaf + (at / 4), &words[at], &words[at + 1], &words[at + 2], &words[at + 3]);
  std::string name = reinterpret_cast<const char*>(words.data());
  name.resize(name.find_last_not_of(' ') + 1);
  return name.erase(0, name.find_first_not_of(' '));
}

}  // namespace

std::uint64_t total_memory() { return memory_status().ullTotalPhys; }

// Windows commits no more than it can back.
std::uint64_t available_memory() {
  const MEMORYSTATUSEX status = memory_status();
  return std::min(status.ullAvailPhys, status.ullAvailPageFile);
}

Processor describe_processor() {
  Processor processor;
  if (std::string name = processor_name(); !name.empty()) processor.name = std::move(name);
  DWORD bytes = 0;
  GetLogicalProcessorInformation(nullptr, &bytes);
  std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> parts(
      bytes / sizeof(SYSTEM_LOGICAL_PROCESSOR_INFORMATION));
  if (!GetLogicalProcessorInformation(parts.data(), &bytes)) return processor;
  for (const auto& part : parts)
    if (part.Relationship == RelationCache && part.Cache.Level == 3 && part.Cache.Size != 0)
      processor.cache_bytes = part.Cache.Size;
  return processor;
}

void wait_while(const WaitWord& word, std::uint32_t value) {
  while (word.load(std::memory_order_acquire) == value)
    WaitOnAddress(const_cast<WaitWord*>(&word), &value, sizeof value, INFINITE);
}

void wake(const WaitWord* word) { WakeByAddressSingle(const_cast<WaitWord*>(word)); }

bool is_terminal(Stream stream) {
  DWORD mode = 0;
  const DWORD handle = stream == Stream::out ? STD_OUTPUT_HANDLE : STD_ERROR_HANDLE;
  return GetConsoleMode(GetStdHandle(handle), &mode) != 0;
}

}  // namespace heddle::os
