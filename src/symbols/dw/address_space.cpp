// The mappings of one process, and unwinding through them.
#include <cstring>

#include "base/architecture.h"
#include "symbols/dw/image.h"
#include "symbols/symbols.h"

namespace heddle::symbols {
namespace {

using Images = std::map<std::string, Image>;

class Space final : public AddressSpace {
 public:
  explicit Space(std::shared_ptr<Images> images) : images_(std::move(images)) {}

  void map(const os::CodeMapping& mapping) override {
    if (mapping.start >= mapping.end) return;
    for (auto at = mappings_.upper_bound(mapping.start);
         at != mappings_.end() && at->second.start < mapping.end;) {
      const os::CodeMapping old = at->second;
      at = mappings_.erase(at);
      session_.reset();
      if (old.start < mapping.start)
        mappings_[mapping.start] = {old.start, mapping.start, old.offset, old.path};
      if (old.end > mapping.end)
        mappings_[old.end] = {mapping.end, old.end, old.offset + mapping.end - old.start, old.path};
    }
    mappings_[mapping.end] = mapping;
  }

  const os::CodeMapping* mapping_at(std::uint64_t address) const override {
    const auto at = mappings_.upper_bound(address);
    return at != mappings_.end() && at->second.start <= address ? &at->second : nullptr;
  }

  std::unique_ptr<AddressSpace> fork() const override {
    auto copy = std::make_unique<Space>(images_);
    copy->mappings_ = mappings_;
    return copy;
  }

  std::unique_ptr<AddressSpace> fresh() const override { return std::make_unique<Space>(images_); }

  std::vector<SourceFrame> describe(std::uint64_t address) override {
    const std::optional<InFile> place = find(address);
    return place ? place->image->describe(place->address) : std::vector<SourceFrame>();
  }

  std::vector<std::uint64_t> unwind(const Snapshot& snapshot, std::size_t limit) override {
    walk_ = {&snapshot, limit};
    if (attach(snapshot.ip)) dwfl_getthread_frames(session_.get(), kThread, visit, this);
    if (walk_.addresses.empty()) walk_.addresses.push_back(snapshot.ip);
    return std::move(walk_.addresses);
  }

 private:
  static constexpr pid_t kThread = 1;  // stands for whichever thread the snapshot is of

  static constexpr std::uint64_t kMaxPoppedBytes = 48;

  struct InFile {
    Image* image;
    const std::string* path;
    std::uint64_t address;
  };
  struct Walk {
    const Snapshot* snapshot = nullptr;
    std::size_t limit = 0;
    std::vector<std::uint64_t> addresses;
  };

  std::optional<InFile> find(std::uint64_t address) {
    const os::CodeMapping* mapping = mapping_at(address);
    if (mapping == nullptr) return std::nullopt;
    Image& image = images_->try_emplace(mapping->path, mapping->path).first->second;
    const std::optional<std::uint64_t> inside =
        image.address_of(address - mapping->start + mapping->offset);
    if (!inside) return std::nullopt;
    return InFile{&image, &mapping->path, *inside};
  }

  // Shows libdw the file that holds the address, if it has not seen it.
  bool report(std::uint64_t address) {
    if (const Dwfl_Module* module = dwfl_addrmodule(session_.get(), address)) {
      Dwarf_Addr start = 0;
      Dwarf_Addr end = 0;
      dwfl_module_info(const_cast<Dwfl_Module*>(module), nullptr, &start, &end, nullptr, nullptr,
                       nullptr, nullptr);
      if (address >= start && address < end) return true;
    }
    const std::optional<InFile> place = find(address);
    if (!place) return false;
    dwfl_report_begin_add(session_.get());
    const char* path = place->path->c_str();
    const bool is_read =
        dwfl_report_elf(session_.get(), path, path, -1, address - place->address, true) != nullptr;
    dwfl_report_end(session_.get(), nullptr, nullptr);
    return is_read;
  }

  bool attach(std::uint64_t address) {
    static const Dwfl_Thread_Callbacks kCallbacks{
        .next_thread = [](Dwfl*, void*, void**) { return pid_t{0}; },
        .get_thread =
            [](Dwfl*, pid_t, void* self, void** thread) {
              *thread = self;
              return true;
            },
        .memory_read = read_stack,
        .set_initial_registers = set_registers};
    if (session_) return report(address);
    session_ = begin_session(Purpose::unwinding);
    // libdw takes the processor's kind from the first file.
    if (!session_ || !report(address) ||
        !dwfl_attach_state(session_.get(), nullptr, kThread, &kCallbacks, this))
      session_.reset();
    return session_ != nullptr;
  }

  static bool read_stack(Dwfl* /*session*/, Dwarf_Addr address, Dwarf_Word* word, void* self) {
    const Walk& walk = static_cast<Space*>(self)->walk_;
    const Snapshot& snapshot = *walk.snapshot;
    // In an x86 epilogue, the tables still place saved registers where they have been popped from.
    // Of those the caller's frame depends on BP, which then has its value back.
    const std::optional<std::uint64_t>& bp = snapshot.registers[snapshot.is_32_bit ? 5 : 6];
    if (!kIsArm && walk.addresses.empty() && bp && snapshot.sp - address - 1 < kMaxPoppedBytes) {
      *word = *bp;
      return true;
    }
    const std::size_t bytes = snapshot.is_32_bit ? 4 : 8;
    const std::uint64_t offset = address - snapshot.sp;
    if (offset > snapshot.stack.size() || snapshot.stack.size() - offset < bytes) return false;
    *word = 0;
    std::memcpy(word, &snapshot.stack[offset], bytes);
    return true;
  }

  static bool set_registers(Dwfl_Thread* thread, void* self) {
    const Snapshot& snapshot = *static_cast<Space*>(self)->walk_.snapshot;
    for (int number = 0; number < std::ssize(snapshot.registers); ++number)
      if (const std::optional<Dwarf_Word>& value = snapshot.registers[number])
        dwfl_thread_state_registers(thread, number, 1, &*value);
    dwfl_thread_state_register_pc(thread, snapshot.ip);
    return true;
  }

  static int visit(Dwfl_Frame* frame, void* self) {
    Space& space = *static_cast<Space*>(self);
    std::vector<std::uint64_t>& addresses = space.walk_.addresses;
    // Asking whether the frame was interrupted unwinds it, so its file must be known first.
    Dwarf_Addr address = 0;
    if (!dwfl_frame_pc(frame, &address, nullptr)) return DWARF_CB_ABORT;
    const std::uint64_t inside = addresses.empty() ? address : address - 1;
    if (space.mapping_at(inside) == nullptr) return DWARF_CB_ABORT;
    const bool has_file = space.report(inside);
    bool was_interrupted = false;
    if (has_file) dwfl_frame_pc(frame, &address, &was_interrupted);
    addresses.push_back(was_interrupted ? address : inside);
    return has_file && addresses.size() < space.walk_.limit ? DWARF_CB_OK : DWARF_CB_ABORT;
  }

  std::shared_ptr<Images> images_;
  std::map<std::uint64_t, os::CodeMapping> mappings_;  // by their ends
  Session session_{nullptr, dwfl_end};
  Walk walk_;
};

}  // namespace

extern "C" [[gnu::visibility("default")]] AddressSpace* heddle_new_address_space() {
  return new Space(std::make_shared<Images>());
}

}  // namespace heddle::symbols
