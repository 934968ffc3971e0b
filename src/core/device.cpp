#include "core/device.h"

#include <algorithm>

#include "base/os/environment.h"
#include "base/os/host.h"
#include "base/os/threads.h"
#include "base/settings.h"
#include "core/context.h"

namespace heddle::core {
namespace {

constinit std::atomic<bool> forked{false};

// Keeps the platform reachable in a forked child, for the sake of leak checkers.
constinit std::atomic<Platform*> abandoned{nullptr};

std::size_t spare_bytes() {
  return std::min<std::uint64_t>(os::total_memory() / 8, std::uint64_t{4} << 30);
}

}  // namespace

bool Gauge::add(std::uint64_t bytes, std::uint64_t limit) {
  std::uint64_t before = current_;
  do {
    if (before > limit || bytes > limit - before) return false;
  } while (!current_.compare_exchange_weak(before, before + bytes));
  std::uint64_t peak = peak_;
  while (peak < before + bytes && !peak_.compare_exchange_weak(peak, before + bytes)) {
  }
  return true;
}

unsigned Device::shared_bytes_per_processor() const {
  switch (identity_.arch) {
    case 52:
    case 61:
    case 70:
    case 72: return 96 << 10;
    case 86:
    case 89: return 100 << 10;
    case 80:
    case 87: return 164 << 10;
    default: return 64 << 10;
  }
}

unsigned Device::max_shared_bytes() const {
  if (identity_.arch < 70) return kDefaultSharedBytes;
  return shared_bytes_per_processor() - reserved_shared_bytes();
}

std::uint64_t Device::free_bytes() const { return usable_bytes_ - used_.current(); }

Result<std::shared_ptr<void>> Device::charge(std::size_t bytes) {
  if (!used_.add(bytes, usable_bytes_))
    return fail(Errc::out_of_memory, "{} bytes were asked for, and device {} has {} free", bytes,
                ordinal_, free_bytes());
  return std::shared_ptr<void>(this, [bytes](Device* device) { device->used_.subtract(bytes); });
}

Result<std::shared_ptr<std::byte>> Device::allocate(std::size_t bytes, std::size_t alignment) {
  HEDDLE_TRY(auto counted, charge(bytes));
  HEDDLE_TRY(auto block, Platform::get().device_heap.allocate(bytes, alignment));
  std::byte* data = block->data();
  const auto both = std::make_shared<std::pair<std::shared_ptr<void>, std::shared_ptr<void>>>(
      std::move(counted), std::move(block));
  return std::shared_ptr<std::byte>(both, data);
}

std::shared_ptr<Context> Device::retain_primary() {
  const std::scoped_lock lock(primary_mutex_);
  if (!primary_) {
    primary_ = create<Context>(kNoContext, *this, primary_flags_, true);
  } else if (primary_->destroyed()) {
    const Handle handle = primary_->handle();
    primary_ = std::make_shared<Context>(*this, primary_flags_, true);
    HandleTable::replace(handle, primary_);
  }
  ++primary_references_;
  return primary_;
}

Handle Device::primary_handle() {
  const std::scoped_lock lock(primary_mutex_);
  if (!primary_) {
    primary_ = create<Context>(kNoContext, *this, primary_flags_, true);
    primary_->destroy();
  }
  return primary_->handle();
}

Status Device::release_primary() {
  const std::scoped_lock lock(primary_mutex_);
  if (primary_references_ == 0)
    return fail(Errc::invalid_context, "the primary context of device {} is not retained",
                ordinal_);
  if (--primary_references_ == 0) reset_primary();
  return {};
}

void Device::reset_primary() {
  const std::scoped_lock lock(primary_mutex_);
  if (primary_) primary_->destroy();
  primary_flags_ = 0;
}

void Device::set_primary_flags(unsigned flags) {
  const std::scoped_lock lock(primary_mutex_);
  primary_flags_ = flags;
  if (primary_) primary_->flags = flags;
}

Device::PrimaryState Device::primary_state() {
  const std::scoped_lock lock(primary_mutex_);
  if (primary_ && !primary_->destroyed()) return {primary_->flags, true};
  return {primary_flags_, false};
}

// Twice the memory leaves room for the gaps between blocks.
Platform::Platform(const std::vector<Identity>& visible, unsigned threads, unsigned cpus)
    : launches_block(os::environment("CUDA_LAUNCH_BLOCKING") == "1"),
      scheduler(*new Scheduler(threads, cpus)),
      device_heap(os::total_memory() * 2, spare_bytes()),
      host_heap(os::total_memory() * 2, spare_bytes()) {
  const double free_part =
      static_cast<double>(os::available_memory()) / static_cast<double>(os::total_memory());
  for (const Identity& identity : visible) {
    const auto usable = static_cast<double>(identity.memory_bytes) * free_part;
    devices_.push_back(std::make_unique<Device>(device_count(), identity,
                                                static_cast<std::uint64_t>(usable) >> 20 << 20));
  }
}

Status Platform::initialize() {
  if (forked || instance_ != nullptr) return check();
  const std::scoped_lock lock(immortal<std::mutex>());
  if (instance_ != nullptr) return {};
  HEDDLE_CHECK(settings::validate());
  HEDDLE_TRY(std::vector<Identity> devices, all_devices());
  if (os::is_in_environment("CUDA_VISIBLE_DEVICES")) {
    const std::string list = os::environment("CUDA_VISIBLE_DEVICES");
    devices = select_devices(devices, list);
    if (devices.empty())
      return fail(Errc::no_device, "CUDA_VISIBLE_DEVICES is '{}', which hides every device", list);
  }
  HEDDLE_TRY(const auto threads, settings::number(settings::kThreads));
  const unsigned cpus = os::usable_cpus();
  os::after_fork([] {
    if (!forked.exchange(true)) abandoned = instance_.exchange(nullptr);
  });
  instance_ = new Platform(devices, threads.value_or(cpus), cpus);
  return {};
}

Error Platform::why_not() {
  // Programs ask in order to find out whether cuInit has been called, so that gets no message.
  if (!forked) return {Errc::not_initialized, {}};
  static constinit std::atomic<bool> told{false};
  return {Errc::not_initialized,
          told.exchange(true)
              ? ""
              : "this process was forked after cuInit, so it cannot use the device; "
                "fork earlier, or start the child with exec (Python: 'spawn')"};
}

Result<Device*> Platform::device(int ordinal) const {
  if (ordinal < 0 || ordinal >= device_count())
    return fail(Errc::invalid_device, "there is no device {}; {} visible (--devices sets how many)",
                ordinal, device_count() == 1 ? "1 is" : fmt::format("{} are", device_count()));
  return devices_[static_cast<std::size_t>(ordinal)].get();
}

}  // namespace heddle::core
