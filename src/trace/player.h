// Makes one recorded call at a time on Heddle's driver.
#pragma once

#include <mutex>
#include <set>

#include "marshal/callbacks.h"
#include "trace/addresses.h"
#include "trace/device_memory.h"
#include "trace/handles.h"
#include "trace/reader.h"
#include "trace/replay.h"

namespace heddle::trace {

class Player final : marshal::Shelf {
 public:
  Player(Reader& reader, const marshal::Driver& driver, Addresses& addresses,
         const ReplayRequest& request)
      : reader_(reader), driver_(driver), addresses_(addresses), request_(request) {}

  // For the reader's last event, on the thread that stands for the event's.
  Status play(const CallEvent& event);
  void take_note(const Event& event);
  bool has_difference() const { return !difference_.empty(); }
  Verdict verdict();

 private:
  std::uint64_t put(const std::shared_ptr<const std::string>& image) override;
  Result<std::shared_ptr<const std::string>> get(std::uint64_t number) override;

  Result<bool> is_played(const CallEvent& event);
  Status stand_in_memory(const CallEvent& event);
  Status translate(marshal::Arguments& live);
  Status serve(const CallEvent& event, marshal::Arguments& live);
  void bind_results(const CallEvent& event, const marshal::Arguments& live);
  void compare_results(std::uint32_t recorded, const Status& replayed, bool is_exact);

  Result<marshal::Box> locate(const Region& region);
  Status load(const Contents& contents, std::uint64_t offset, std::span<std::byte> to);
  Status read_both(const Region& region, const Contents& recorded, const DeviceMemory& memory,
                   const marshal::Box& box, std::uint64_t offset);
  Status restore(const Region& region, const DeviceMemory& memory);
  Status compare(const Region& region, const DeviceMemory& memory);
  void forget_contents(std::uint64_t address, std::uint64_t bytes);
  Status check_source(const Region& region, const DeviceMemory& memory);
  void match_pointers(std::span<std::byte> recorded, std::span<const std::byte> replayed,
                      std::uint64_t address);
  Status play_dumped(const CallEvent& event, marshal::Arguments& live);
  static void run_host_function(void* function);
  std::string place() const;

  Reader& reader_;
  const marshal::Driver& driver_;
  Addresses& addresses_;
  const ReplayRequest& request_;

  marshal::Arguments recorded_;
  std::unique_ptr<marshal::Arguments> live_;
  std::vector<std::unique_ptr<marshal::Arguments>> kept_;  // the driver may point into these
  Handles handles_;
  std::map<std::uint64_t, std::shared_ptr<const std::string>> linked_;  // by the recorded module
  std::map<std::uint64_t, std::uint64_t> stand_ins_;                    // their sizes
  std::vector<std::byte> expected_, actual_;
  std::map<std::uint64_t, std::uint64_t> agreed_;  // start and end of memory that has been compared

  marshal::Callbacks callbacks_;
  std::mutex host_mutex_;
  std::vector<HostWrites> host_writes_;  // of the launch that is running
  Status host_failure_;

  std::string difference_, replayed_fault_;
  std::uint32_t recorded_fault_ = 0;
  std::uint64_t calls_ = 0, launches_ = 0, buffers_ = 0, tolerated_ = 0, undumped_ = 0;
  std::set<std::string> left_out_, notes_, doubts_;
};

}  // namespace heddle::trace
