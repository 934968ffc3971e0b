#include "trace/writer.h"

#include <xxhash.h>
#include <zstd.h>

#include <filesystem>

#include "base/log.h"
#include "base/os/environment.h"
#include "marshal/kernels.h"
#include "trace/folder.h"

namespace heddle::trace {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kFrameBytes = 8;  // an event's length and checksum
// Kept free after the last event, for the note that says why the trace stopped.
constexpr std::size_t kSpareBytes = 512;

ModuleEvent::Type type_of(std::string_view image) {
  using Type = ModuleEvent::Type;
  constexpr std::string_view kCudaMachine("\xBE\0", 2);
  if (image.starts_with("\x50\xED\x55\xBA")) return Type::fatbin;
  if (image.starts_with("\177ELF"))
    return image.size() > 20 && image.substr(18, 2) == kCudaMachine ? Type::cubin : Type::other;
  return image.starts_with("!<arch>") ? Type::other : Type::ptx;
}

// A process that runs another program keeps its number, and numbers are used again.
Result<std::string> make_folder(const std::string& parent, std::uint32_t process) {
  std::error_code error;
  fs::create_directories(parent, error);
  remove_replaced(parent);
  const fs::path whole = fs::absolute(parent, error);
  for (unsigned attempt = 1;; ++attempt) {
    const fs::path folder = whole / (attempt == 1 ? fmt::format("{}", process)
                                                  : fmt::format("{}-{}", process, attempt));
    if (fs::create_directory(folder, error) && fs::create_directory(folder / kModulesFolder, error))
      return folder.string();
    if (error && error != std::errc::file_exists)
      return fail(Errc::operating_system, "cannot make {}: {}", folder.string(), error.message());
  }
}

}  // namespace

Writer::Writer(const std::string& parent, const Start& start) {
  const Result<std::string> made = make_folder(parent, start.process);
  if (!made) {
    stop(made.error());
    return;
  }
  folder_ = *made;
  calls_.emplace(folder_ + "/" + kCallsFile);
  buffers_.emplace(folder_ + "/" + kBuffersFile);
  const Status begun = calls_->append(std::string(kMagic).append(marshal::text_of(&kVersion, 4)));
  if (!begun) stop(begun.error());
  write(start);
}

Writer::~Writer() { ZSTD_freeCCtx(compressor_); }

// The length goes in last. Until then a reader finds a zero there, and takes that for the end.
Status Writer::append_locked(std::string_view event, std::size_t spare) {
  if (event.size() > kMaxEventBytes)
    return fail(Errc::invalid_value, "one call takes more than {} MiB", kMaxEventBytes >> 20);
  const std::size_t padded = (event.size() + 3) / 4 * 4;
  HEDDLE_TRY(std::byte* const place, calls_->room(kFrameBytes + padded + spare));
  marshal::store(place + 4, 4, checksum(event));
  std::memcpy(place + kFrameBytes, event.data(), event.size());
  std::atomic_ref(*reinterpret_cast<std::uint32_t*>(place))
      .store(static_cast<std::uint32_t>(event.size()), std::memory_order_release);
  calls_->advance(kFrameBytes + padded);
  if (finished_) calls_->trim();
  return {};
}

void Writer::append(std::string_view event) {
  std::unique_lock lock(calls_mutex_);
  if (is_stopped()) return;
  const Status status = append_locked(event, kSpareBytes);
  lock.unlock();
  if (!status) stop(status.error());
}

void Writer::stop(const Error& error) {
  const std::scoped_lock lock(calls_mutex_);
  if (stopped_.exchange(true)) return;
  log::error("the trace stops here, and the program goes on: {}", error.message);
  if (!calls_ || calls_->size() <= kMagic.size() + sizeof kVersion) return;  // no first event
  std::string note;
  const std::size_t from = error.message.size() - std::min(error.message.size(), kSpareBytes / 2);
  marshal::Encoder{note}(Event(Note{}).index(), Note{error.message.substr(from), true});
  std::ignore = append_locked(note, 0);
  calls_->trim();
}

Chunk Writer::store(std::string_view bytes) {
  if (bytes.empty() || (bytes[0] == 0 && bytes.substr(1) == bytes.substr(0, bytes.size() - 1)))
    return 0;
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  const std::scoped_lock lock(buffers_mutex_);
  Chunk& chunk = chunks_[{hash.high64, hash.low64}];
  if (chunk != 0 || is_stopped()) return chunk;
  if (compressor_ == nullptr) {
    compressor_ = ZSTD_createCCtx();
    if (compressor_ == nullptr) throw std::bad_alloc();
    ZSTD_CCtx_setParameter(compressor_, ZSTD_c_compressionLevel, 1);
    ZSTD_CCtx_setParameter(compressor_, ZSTD_c_checksumFlag, 1);
  }
  const std::size_t most = ZSTD_compressBound(bytes.size());
  const Result<std::byte*> place = buffers_->room(4 + most);
  if (!place) {
    stop(place.error());
    return 0;
  }
  const std::size_t size =
      ZSTD_compress2(compressor_, *place + 4, most, bytes.data(), bytes.size());
  if (ZSTD_isError(size) != 0) throw std::bad_alloc();
  marshal::store(*place, 4, size);
  chunk = buffers_->size() + 4;
  buffers_->advance(4 + size);
  return chunk;
}

Contents Writer::store_all(std::string_view bytes) {
  Contents contents;
  for (std::size_t at = 0; at < bytes.size(); at += kChunkBytes)
    contents.push_back(store(bytes.substr(at, kChunkBytes)));
  return contents;
}

void Writer::write_file(const std::string& name, std::string_view bytes) {
  if (is_stopped()) return;
  if (const Status status = os::Journal(folder_ + "/" + name).append(bytes); !status)
    stop(status.error());
}

std::uint64_t Writer::put(const std::shared_ptr<const std::string>& image) {
  const std::uint64_t hash = digest(*image);
  const std::scoped_lock lock(modules_mutex_);
  const auto [row, is_new] = modules_.try_emplace({hash, image->size()}, modules_.size() + 1);
  if (is_new) put_as({row->second, type_of(*image), image->size(), hash}, image);
  return row->second;
}

void Writer::put_as(ModuleEvent module, const std::shared_ptr<const std::string>& image) {
  write_file(module.file(), *image);
  write(module);
  if (module.type == ModuleEvent::Type::ptx) return;
  const Result<std::vector<ptx::Unit>> units = marshal::units_of(image);
  if (!units) return add_to_log(module.number, "no PTX: " + units.error().message + "\n");
  for (std::size_t i = 0; i < units->size(); ++i)
    write_file(fmt::format("{}/{}{}.ptx", kModulesFolder, module.number,
                           units->size() > 1 ? fmt::format("-{}", i + 1) : ""),
               (*units)[i].text);
}

Result<std::shared_ptr<const std::string>> Writer::get(std::uint64_t /*number*/) {
  return Error{Errc::not_supported, "a trace that is being written cannot be read"};
}

void Writer::add_to_log(std::uint64_t module, std::string_view text) {
  const std::scoped_lock lock(modules_mutex_);
  Log& log = logs_[module];
  if (is_stopped() || std::exchange(log.last_entry, digest(text)) == digest(text)) return;
  if (!log.file)
    log.file =
        std::make_unique<os::Journal>(fmt::format("{}/{}/{}.log", folder_, kModulesFolder, module));
  if (const Status status = log.file->append(text); !status) stop(status.error());
  log.file->trim();
}

void Writer::finish() {
  if (os::is_last_thread()) {
    // A thread that was ended as it wrote keeps its lock. The trace is then as of a killed process.
    if (std::try_lock(buffers_mutex_, calls_mutex_) >= 0) return;
    buffers_mutex_.unlock();
    calls_mutex_.unlock();
  }
  write(Exit{});
  if (!calls_) return;
  const std::scoped_lock lock(buffers_mutex_, calls_mutex_);
  finished_ = true;
  calls_->trim();
  buffers_->trim();
}

}  // namespace heddle::trace
