// Replays a launch or a copy that has buffers. It starts from the memory that was recorded before
// it, so what the host wrote is there, and one launch's small differences never reach the next.
#include <algorithm>

#include "marshal/graphs.h"
#include "marshal/words.h"
#include "trace/player.h"

namespace heddle::trace {

Result<marshal::Box> Player::locate(const Region& region) {
  marshal::Box box = region.box;
  if (region.kind == Region::Kind::memory) {
    box.address = addresses_.moved(box.address);
  } else if (region.kind == Region::Kind::pageable) {
    HEDDLE_TRY(box.address, addresses_.open(box.address, box.extent()));
  } else {
    const std::uint64_t* array = handles_.find(*marshal::type::kCUarray, box.address);
    if (array == nullptr)
      return fail(Errc::not_supported, "{}, uses an array that came from another library", place());
    box.address = *array;
  }
  return box;
}

Status Player::load(const Contents& contents, std::uint64_t offset, std::span<std::byte> to) {
  for (std::size_t at = 0; at < to.size(); at += kChunkBytes)
    HEDDLE_CHECK(reader_.load(contents[(offset + at) / kChunkBytes], to.data() + at,
                              std::min(kChunkBytes, to.size() - at)));
  return {};
}

// One step of a region: as it was recorded into expected_, and as it is at `box` into actual_.
Status Player::read_both(const Region& region, const Contents& recorded, const DeviceMemory& memory,
                         const marshal::Box& box, std::uint64_t offset) {
  expected_.resize(std::min(DeviceMemory::step(region), box.bytes() - offset));
  actual_.resize(expected_.size());
  HEDDLE_CHECK(load(recorded, offset, expected_));
  return memory.read(region.kind, box, offset, actual_);
}

Status Player::restore(const Region& region, const DeviceMemory& memory) {
  if (region.before.empty()) return {};
  HEDDLE_TRY(const marshal::Box box, locate(region));
  const std::uint64_t step = DeviceMemory::step(region);
  for (std::uint64_t offset = 0; offset < box.bytes(); offset += step) {
    expected_.resize(std::min(step, box.bytes() - offset));
    HEDDLE_CHECK(load(region.before, offset, expected_));
    if (recorded_.call().is_launch() && region.kind != Region::Kind::array)
      addresses_.move_pointers(expected_, box.address + offset);
    const Status written = memory.write(region.kind, box, offset, expected_);
    if (written) continue;
    // Memory that can only be read has had its contents from earlier copies.
    actual_.resize(expected_.size());
    if (!memory.read(region.kind, box, offset, actual_) || actual_ != expected_)
      return fail(written.error().code, "cannot restore the {} bytes at {:#x} for {}: {}",
                  box.bytes(), region.box.address, place(), written.error().message);
  }
  return {};
}

// Takes two pointers for equal if they point to the same thing.
void Player::match_pointers(std::span<std::byte> recorded, std::span<const std::byte> replayed,
                            std::uint64_t address) {
  marshal::for_each_word(recorded, address, [&](std::size_t at, std::uint64_t was) {
    const std::uint64_t is = marshal::load(&replayed[at], 8);
    if (was == is || was <= UINT16_MAX || is <= UINT16_MAX) return;
    if (addresses_.moved(was) != is && (was | is) % 16 == 0)
      if (const std::size_t bytes = driver_.extras()->heap_block_bytes(is))
        addresses_.relocate(was, bytes, is);
    if (addresses_.moved(was) == is) marshal::store(&recorded[at], 8, is);
  });
}

Status Player::compare(const Region& region, const DeviceMemory& memory) {
  if (region.after.empty()) return {};
  HEDDLE_TRY(const marshal::Box box, locate(region));
  const bool is_launch = recorded_.call().is_launch();
  const KernelEvent* kernel = reader_.kernel_of(recorded_);
  std::optional<Comparison> comparison;
  const std::uint64_t step = DeviceMemory::step(region);
  for (std::uint64_t offset = 0; offset < box.bytes(); offset += step) {
    HEDDLE_CHECK(read_both(region, region.after, memory, box, offset));
    if (std::memcmp(expected_.data(), actual_.data(), actual_.size()) == 0) continue;
    if (is_launch) match_pointers(expected_, actual_, box.address + offset);
    if (!comparison) {
      // One allocation may hold the arrays of several parameters.
      std::set<const Element*> types;
      for (const Region::Parameter& parameter : region.parameters)
        types.insert(kernel != nullptr ? element_of_parameter(kernel->name, parameter.number)
                                       : nullptr);
      const Element* declared = types.size() == 1 ? *types.begin() : nullptr;
      comparison.emplace(region,
                         !is_launch            ? find_element("u8")
                         : declared != nullptr ? declared
                                               : request_.element,
                         request_.tolerance);
    }
    comparison->add(offset, expected_, actual_);
  }
  ++buffers_;
  if (region.kind == Region::Kind::memory && box.extent() == box.bytes()) {
    const auto next = agreed_.upper_bound(region.box.address);
    const std::uint64_t end = region.box.address + box.bytes();
    if (comparison || next == agreed_.begin() || std::prev(next)->second < end) {
      forget_contents(region.box.address, box.bytes());
      if (!comparison) agreed_[region.box.address] = end;
    }
  }
  if (!comparison) return {};
  tolerated_ += comparison->tolerated();
  if (const auto found = comparison->difference()) difference_ = place() + ": " + *found;
  return {};
}

void Player::forget_contents(std::uint64_t address, std::uint64_t bytes) {
  auto first = agreed_.upper_bound(address);
  if (first != agreed_.begin() && std::prev(first)->second > address) --first;
  agreed_.erase(first, agreed_.lower_bound(address + bytes));
}

// Device memory that agreed once can come to differ only through a write that was not recorded.
// Restoring the source of a copy would hide that.
Status Player::check_source(const Region& region, const DeviceMemory& memory) {
  const auto next = agreed_.upper_bound(region.box.address);
  if (region.kind != Region::Kind::memory || region.before.empty() || next == agreed_.begin() ||
      std::prev(next)->second < region.box.address + region.box.extent() || request_.launch != 0 ||
      !reader_.start().kernel_filter.empty() || !left_out_.empty() || tolerated_ != 0 ||
      undumped_ != 0)
    return {};
  HEDDLE_TRY(const marshal::Box box, locate(region));
  if (marshal::is_host_visible(driver_, box.address)) return {};
  const std::uint64_t step = DeviceMemory::step(region);
  for (std::uint64_t offset = 0; offset < box.bytes(); offset += step) {
    HEDDLE_CHECK(read_both(region, region.before, memory, box, offset));
    if (expected_ != actual_) match_pointers(expected_, actual_, box.address + offset);
    if (expected_ == actual_) continue;
    doubts_.insert(fmt::format(
        "the memory at {:#x} differs from the recording when it is copied, so a kernel must have "
        "written it through a pointer that the trace did not see",
        std::prev(next)->first));
    break;
  }
  return {};
}

// It runs while play_dumped waits, and so may use the reader.
void Player::run_host_function(void* opaque) {
  const auto [function, argument, owner] = *static_cast<const marshal::Callback*>(opaque);
  auto* player = static_cast<Player*>(owner);
  const std::scoped_lock lock(player->host_mutex_);
  std::vector<HostWrites>& left = player->host_writes_;
  const auto next = std::ranges::find(left, std::pair(function, argument), [](const auto& writes) {
    return std::pair(writes.function, writes.argument);
  });
  if (next == left.end()) return;
  for (const HostWrites::Run& run : next->runs) {
    const std::uint64_t moved = player->addresses_.moved(run.address);
    const Result<std::uint64_t> address =
        moved != run.address ? moved : player->addresses_.open(run.address, run.bytes);
    const Status status =
        address ? player->load(run.contents, 0, {reinterpret_cast<std::byte*>(*address), run.bytes})
                : address.error();
    if (!status) player->host_failure_ = status;
  }
  left.erase(next);
}

Status Player::play_dumped(const CallEvent& event, marshal::Arguments& live) {
  const Outcome& outcome = event.outcome;
  const CUstream stream = marshal::stream_of(live);
  const DeviceMemory memory(driver_, stream);
  const Relaxed relaxed(driver_);
  for (const Region& region : outcome.regions) {
    if (event.result != 0) break;
    if (!recorded_.call().is_launch()) HEDDLE_CHECK(check_source(region, memory));
    HEDDLE_CHECK(restore(region, memory));
  }

  std::unique_lock lock(host_mutex_);
  host_writes_ = outcome.host_writes;
  lock.unlock();
  Status status = serve(event, live);
  if (status) status = driver_(api::StreamSynchronize{stream});
  lock.lock();
  host_writes_.clear();
  HEDDLE_CHECK(host_failure_);
  lock.unlock();

  if (!outcome.has_ended()) {
    doubts_.insert(fmt::format("{}, was not seen to end in the recording; here it {}", place(),
                               status ? "ran" : "failed"));
    return {};
  }
  if (outcome.fault != 0 || !status) {
    compare_results(outcome.fault, status, true);
    return {};
  }
  for (const Region& region : outcome.regions)
    if (!has_difference()) HEDDLE_CHECK(compare(region, memory));
  return {};
}

}  // namespace heddle::trace
