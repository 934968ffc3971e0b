// The profiler's end of an agent::Channel.
#pragma once

#include <map>

#include "profile/events.h"

namespace heddle::profile {

class ChannelReader {
 public:
  explicit ChannelReader(agent::Channel& channel) : channel_(channel) {}

  // Adds what has been written. Returns false if it stopped at a record that is still being
  // written. With `give_up`, such a record is taken to be a dead process's, and skipped.
  bool drain(std::vector<Event>& events, bool give_up);
  std::uint64_t skipped() const { return skipped_; }

 private:
  void deliver(const agent::Envelope& envelope, std::string content, std::vector<Event>& events);

  agent::Channel& channel_;
  std::map<std::pair<std::uint32_t, agent::Topic>, std::string> unfinished_;
  std::uint64_t skipped_ = 0;
};

}  // namespace heddle::profile
