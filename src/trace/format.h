// What a trace holds. docs/trace-format.md describes the files; a change here needs a new version.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "marshal/spans.h"

namespace heddle::trace {

inline constexpr std::uint32_t kVersion = 1;
inline constexpr std::string_view kMagic = "heddle trace";  // then the version, in 32 bits
inline constexpr const char* kCallsFile = "calls";
inline constexpr const char* kBuffersFile = "buffers";
inline constexpr const char* kModulesFolder = "modules";
// Tells a trace from any other folder, even if no process used CUDA.
inline constexpr const char* kMarkFile = "heddle-trace";

inline constexpr std::size_t kMaxEventBytes = std::size_t{256} << 20;
inline constexpr std::size_t kChunkBytes = std::size_t{256} << 10;

// Where a chunk lies in the file of buffers. 0 stands for zeros.
using Chunk = std::uint64_t;
using Contents = std::vector<Chunk>;

struct Region {
  enum class Kind : std::uint8_t { memory, pageable, array };
  struct Parameter {
    std::uint32_t number = 0;  // from 1
    std::uint64_t offset = 0;

    template <class Io>
    void members(Io& io) {
      io(number, offset);
    }
  };

  Kind kind = Kind::memory;
  marshal::Box box;  // for an array: its handle, and its bytes as one row
  std::string variable;
  std::vector<Parameter> parameters;  // that point into it
  Contents before, after;             // either is empty if it does not matter

  template <class Io>
  void members(Io& io) {
    io(kind, box, variable, parameters, before, after);
  }
};

// What one run of a graph's host function wrote.
struct HostWrites {
  struct Run {
    std::uint64_t address = 0, bytes = 0;
    Contents contents;

    template <class Io>
    void members(Io& io) {
      io(address, bytes, contents);
    }
  };

  std::uint64_t function = 0, argument = 0;
  std::vector<Run> runs;

  template <class Io>
  void members(Io& io) {
    io(function, argument, runs);
  }
};

// What came of waiting for a launch or a copy.
struct Outcome {
  enum class State : std::uint8_t {
    not_awaited,
    captured,
    ended,
    dumped,
    unfinished,  // when patience ran out; it has the memory from before
    begun,       // likewise, but stored ahead, and void once the call itself is
  };

  bool has_ended() const { return state == State::ended || state == State::dumped; }

  State state = State::not_awaited;
  std::uint64_t nanoseconds = 0;  // from the call's start
  std::uint32_t fault = 0;
  std::vector<Region> regions;
  std::vector<HostWrites> host_writes;

  template <class Io>
  void members(Io& io) {
    io(state);
    if (state >= State::ended) io(nanoseconds, fault, regions, host_writes);
  }
};

struct Start {
  std::uint32_t pointer_bytes = sizeof(void*), process = 0;
  std::vector<std::string> command;
  std::string driver;                      // empty for Heddle's
  std::uint64_t clock = 0, unix_time = 0;  // nanoseconds; calls count from the first
  bool has_buffers = false;
  std::string call_filter, kernel_filter;
  std::uint32_t long_bytes = sizeof(long);  // a trace may end the event before this

  template <class Io>
  void members(Io& io) {
    io(pointer_bytes, process, command, driver, clock, unix_time, has_buffers, call_filter,
       kernel_filter);
    if constexpr (requires { io.ended_well(); }) {
      long_bytes = pointer_bytes;
      if (io.ended_well()) return;
    }
    io(long_bytes);
  }
};

// Stored when the call returns, so after the calls that it made.
struct CallEvent {
  std::uint32_t key = 0, thread = 0, depth = 0;
  bool is_added = false;  // by the recorder, for the sake of replays
  std::uint64_t start = 0, nanoseconds = 0;
  std::uint32_t result = 0;
  std::string_view message, inputs, results;
  std::uint64_t address = 0, bytes = 0;  // memory that the call made known
  Outcome outcome;

  template <class Io>
  void members(Io& io) {
    io(key, thread, depth, is_added, start, nanoseconds, result, message, inputs, results, address,
       bytes, outcome);
  }
};

struct KernelEvent {
  std::uint64_t handle = 0;
  std::string name;
  std::uint64_t module = 0;  // 0 if it is not known

  template <class Io>
  void members(Io& io) {
    io(handle, name, module);
  }
};

struct ModuleEvent {
  enum class Type : std::uint8_t { ptx, fatbin, cubin, other };

  std::uint64_t number = 0;
  Type type = Type::other;
  std::uint64_t bytes = 0, digest = 0;

  template <class Io>
  void members(Io& io) {
    io(number, type, bytes, digest);
  }
  std::string file() const;
};

struct DevicesEvent {
  std::uint32_t count = 0;
  std::string name;  // these three are the first one's
  std::uint32_t arch = 0, processors = 0;

  template <class Io>
  void members(Io& io) {
    io(count, name, arch, processors);
  }
};

// A call through an export table, or of an entry point that the tables do not have. It is stored
// before it is made.
struct SlotEvent {
  std::uint32_t thread = 0;
  std::uint64_t start = 0;
  std::string table;  // a GUID; empty for an entry point
  std::uint32_t index = 0;
  std::string name;                      // empty if it is not known
  std::vector<std::uint64_t> arguments;  // likewise

  template <class Io>
  void members(Io& io) {
    io(thread, start, table, index, name, arguments);
  }
};

struct Note {
  std::string text;
  bool stops = false;  // nothing after it was recorded

  template <class Io>
  void members(Io& io) {
    io(text, stops);
  }
};

// The process has begun to exit. Its exit handlers may make more calls.
struct Exit {
  template <class Io>
  void members(Io& /*io*/) {}
};

// The position is stored.
using Event =
    std::variant<Start, CallEvent, KernelEvent, ModuleEvent, DevicesEvent, SlotEvent, Note, Exit>;

std::uint32_t checksum(std::string_view bytes);
using marshal::digest;

}  // namespace heddle::trace
