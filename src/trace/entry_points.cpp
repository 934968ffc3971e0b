#include "trace/entry_points.h"

#include <algorithm>
#include <map>

#include "api/export_tables.h"
#include "base/os/host.h"
#include "base/os/library.h"
#include "base/os/loader.h"
#include "base/os/mappings.h"
#include "base/os/memory.h"
#include "trace/settings.h"
#include "trace/thunk.h"

namespace heddle::trace {
namespace {

using marshal::number_of;
using Word = std::uintptr_t;
using Words = std::array<Word, 6>;
using Slot = Word(Word, Word, Word, Word, Word, Word);

constexpr std::size_t kMaxSlots = 8192;
constexpr Word kLargestSize = 0x10000;  // a first word above this is a function

// The program's runtime is of CUDA 11.3 or later, or was meant to be taken for one.
constinit std::atomic<bool> fetches_entry_points{false};

struct Reporter : Thunk {
  SlotEvent event;
};

// The pages are filled first, and only then made executable. They are never freed.
Result<std::vector<void*>> make_thunks(std::vector<Reporter> wanted) {
  if (wanted.empty()) return std::vector<void*>();
  auto& reporters = *new std::vector<Reporter>(std::move(wanted));
  const std::size_t bytes = reporters.size() * kThunkBytes;
  HEDDLE_TRY(os::Reservation reserved, os::Reservation::make(bytes));
  HEDDLE_CHECK(reserved.commit(0, bytes));
  std::byte* code = (new os::Reservation(std::move(reserved)))->data();
  std::vector<void*> thunks;
  for (Reporter& reporter : reporters) {
    reporter.report = [](const Thunk& thunk) noexcept {
      recorder().record_slot(static_cast<const Reporter&>(thunk).event);
    };
    thunks.push_back(code + (thunks.size() * kThunkBytes));
    if (!write_thunk(static_cast<unsigned char*>(thunks.back()), &reporter))
      return Error{Errc::not_supported, "there are thunks for x86 and Arm only"};
  }
  if (!os::set_code_writable(number_of(code), bytes, false))
    return Error{Errc::operating_system, "the system forbids running generated code"};
  return thunks;
}

template <class T>
T as(Word word) {
  return reinterpret_cast<T>(word);
}

// Records a slot as the call that it amounts to, so that a replay can make that call.
template <class Record>
Word amounts_to(const Record& record, const std::function<Word()>& forward) {
  Word result = 0;
  std::ignore = recorder().record(marshal::kIdOf<Record>, &record, [&](const void*) -> Status {
    result = forward();
    if (static_cast<std::uint32_t>(result) == 0) return {};
    return Error{static_cast<Errc>(result), {}};
  });
  return result;
}

using Forward = const std::function<Word()>&;

Word load_module(const Words& words, Forward forward) {
  return amounts_to(api::ModuleLoadData{as<CUmodule*>(words[0]), as<const void*>(words[1])},
                    forward);
}

Word load_module_from_header(const Words& words, Forward forward) {
  return load_module({words[1], words[0]}, forward);
}

Word primary_context(const Words& words, Forward forward) {
  return amounts_to(
      api::DevicePrimaryCtxRetain{as<CUcontext*>(words[0]), static_cast<int>(words[1])}, forward);
}

Word create_context(const Words& words, Forward forward) {
  return amounts_to(api::CtxCreate_v2{as<CUcontext*>(words[0]), static_cast<unsigned>(words[1]),
                                      static_cast<int>(words[2])},
                    forward);
}

struct KnownSlot {
  api::Table table;
  unsigned index;
  const char* name;
  unsigned arguments;
  Word (*decode)(const Words&, Forward) = nullptr;
};

using enum api::Table;
constexpr KnownSlot kKnownSlots[] = {
    {runtime_interface, 1, "load_module", 2, load_module},
    {runtime_interface, 2, "primary_context", 2, primary_context},
    {runtime_interface, 6, "load_module", 5, load_module},
    {runtime_interface, 8, "load_module_from_header", 5, load_module_from_header},
    {tools_callbacks, 2, "tool_flags", 2},
    {tools_callbacks, 6, "tool_flags", 2},
    {context_storage, 0, "store", 4},
    {context_storage, 1, "erase", 2},
    {context_storage, 2, "find", 3},
    {context_creation, 1, "create_context", 3, create_context},
    {heap_access, 1, "allocate_record", 3},
    {heap_access, 2, "free_record", 2},
    {context_checks, 2, "check_context", 3},
};
constinit std::array<Slot*, std::size(kKnownSlots)> known_targets{};

// Each takes at most six words, and passing on more than a function takes does no harm.
template <std::size_t kRow>
Word known_slot(Word a, Word b, Word c, Word d, Word e, Word f) noexcept {
  const KnownSlot& slot = kKnownSlots[kRow];
  const Words words{a, b, c, d, e, f};
  recorder().record_slot({.table = std::string(api::guid_of(slot.table)),
                          .index = slot.index,
                          .name = slot.name,
                          .arguments = {words.begin(), words.begin() + slot.arguments}});
  const auto forward = [&] { return known_targets[kRow](a, b, c, d, e, f); };
  return slot.decode != nullptr ? slot.decode(words, forward) : forward();
}

constexpr auto kKnownWrappers = []<std::size_t... kRow>(std::index_sequence<kRow...>) {
  return std::array<Slot*, sizeof...(kRow)>{known_slot<kRow>...};
}(std::make_index_sequence<std::size(kKnownSlots)>());

// Slots that hold no code, such as sizes, nulls and data, are copied as they are.
Result<const void*> wrap(const std::string& guid, const Word* table) {
  const bool has_size = table[0] <= kLargestSize;
  if (has_size && (table[0] < 2 * sizeof(Word) || table[0] % sizeof(Word) != 0))
    return Error{Errc::not_supported, "it does not start with its size"};
  std::size_t count = has_size ? table[0] / sizeof(Word) : 0;
  while (!has_size && count < kMaxSlots && table[count] != 0 && table[count] != ~Word{0}) ++count;
  auto copy = std::make_unique<std::vector<Word>>(table, table + count + (has_size ? 0 : 1));
  copy->push_back(0);
  const std::vector<os::CodeMapping> code = os::code_mappings(os::process_id());
  std::vector<Reporter> reporters;
  for (unsigned index = 0; index < count; ++index) {
    const auto holds = [&](const os::CodeMapping& each) {
      return table[index] >= each.start && table[index] < each.end;
    };
    // Without a list of the code, take any pointer for a function.
    if (code.empty() ? table[index] <= kLargestSize : std::ranges::none_of(code, holds)) continue;
    const auto* known = std::ranges::find_if(kKnownSlots, [&](const KnownSlot& slot) {
      return slot.index == index && api::guid_of(slot.table) == guid;
    });
    // A 32-bit function may take its arguments off the stack, which only a thunk leaves alone.
    if (const bool is_named = known != std::end(kKnownSlots); !is_named || sizeof(Word) == 4) {
      reporters.push_back({{nullptr, as<void*>(table[index])},
                           {.table = guid, .index = index, .name = is_named ? known->name : ""}});
      continue;
    }
    known_targets[known - kKnownSlots] = as<Slot*>(table[index]);
    (*copy)[index] = number_of(kKnownWrappers[known - kKnownSlots]);
  }
  HEDDLE_TRY(const std::vector<void*> thunks, make_thunks(reporters));
  for (std::size_t i = 0; i < thunks.size(); ++i)
    (*copy)[reporters[i].event.index] = number_of(thunks[i]);
  return copy.release()->data();
}

// NVIDIA's runtime, from 11.2 on, has NVIDIA's driver vouch for the addresses of two tables.
bool must_pass(const marshal::Driver& driver, const std::string& guid) {
  if (guid != api::guid_of(runtime_interface) && guid != api::guid_of(authenticity)) return false;
  const std::string choice = settings::text(kTables);
  if (choice != "auto") return choice == "pass";
  const CUuuid id = api::id_of(authenticity);
  const void* table = nullptr;
  const bool is_new = fetches_entry_points || guid == api::guid_of(authenticity) ||
                      os::loaded_symbol("libcudart.so.11.0", "cudaMalloc") != nullptr;
  return is_new && driver.is_foreign() && driver(api::GetExportTable{&table, &id});
}

struct Wrapped {
  std::recursive_mutex mutex;
  std::map<std::string, const void*> tables;
  std::map<void*, void*> entry_points;
  bool has_wrapped_interface = false;
};

Wrapped& wrapped() {
  static Wrapped& all = *new Wrapped;
  return all;
}

const void* stand_in(const marshal::Driver& driver, const std::string& guid, const void* table) {
  const bool is_interface = guid == api::guid_of(runtime_interface);
  if (must_pass(driver, guid)) {
    recorder().note(fmt::format(
        "export table {} is passed through unwrapped, because NVIDIA's runtime checks its address; "
        "{}",
        guid,
        is_interface ? "calls through it are not recorded, and modules loaded by them not dumped"
        : wrapped().has_wrapped_interface
            ? "if the runtime now fails to start, trace with --tables pass"
            : "calls through it are not recorded"));
    return table;
  }
  const Result<const void*> copy = wrap(guid, static_cast<const Word*>(table));
  wrapped().has_wrapped_interface = wrapped().has_wrapped_interface || is_interface;
  if (copy) return *copy;
  recorder().note(fmt::format("calls through export table {} are not recorded: {}", guid,
                              copy.error().message));
  return table;
}

// Whether the other driver's answer has the signature of one of our entry points.
bool is_known(const marshal::Driver& driver, api::GetProcAddress call, const void* theirs) {
  const auto calls = marshal::all_calls().first(api::kCallSlots);
  if (std::ranges::any_of(calls, [&](const marshal::Call& row) {
        return row.name != nullptr && std::string_view(row.name) == call.symbol &&
               marshal::kExports[row.key].invoke == nullptr;
      }))
    return false;
  void* older = nullptr;
  call.function = &older;
  return std::exchange(call.cuda_version, api::kDriverVersion) <= api::kDriverVersion ||
         (driver(call) && older == theirs);
}

}  // namespace

Status give_export_table(const marshal::Driver& driver, const api::GetExportTable& call) {
  HEDDLE_CHECK(driver(call));
  if (*call.table == nullptr) return {};
  const std::string guid = api::guid_text(*call.id);
  const std::scoped_lock lock(wrapped().mutex);
  const void*& table = wrapped().tables[guid];
  if (table == nullptr) table = stand_in(driver, guid, *call.table);
  *call.table = table;
  return {};
}

Status give_entry_point(const marshal::Driver& driver, api::Dispatch* own,
                        const api::GetProcAddress_v2& call) {
  fetches_entry_points = true;
  const api::GetProcAddress plain{call.symbol, call.function, call.cuda_version, call.flags};
  if (!driver.is_foreign()) return own(api::CallId::GetProcAddress_v2, &call);
  HEDDLE_CHECK(driver.has(api::CallId::GetProcAddress_v2) ? driver(call) : driver(plain));
  void* const theirs = *call.function;
  if (theirs == nullptr) return {};

  void* ours = nullptr;
  const api::GetProcAddress_v2 same{call.symbol, &ours, call.cuda_version, call.flags};
  if (own(api::CallId::GetProcAddress_v2, &same) && ours != nullptr &&
      is_known(driver, plain, theirs)) {
    *call.function = ours;
    return {};
  }
  const std::scoped_lock lock(wrapped().mutex);
  void*& thunk = wrapped().entry_points[theirs];
  if (thunk == nullptr) {
    const auto made = make_thunks({{{nullptr, theirs}, {.name = call.symbol}}});
    if (!made)
      recorder().note(
          fmt::format("calls of {} are not recorded: {}", call.symbol, made.error().message));
    thunk = made ? made->front() : theirs;
  }
  *call.function = thunk;
  return {};
}

}  // namespace heddle::trace
