// The messages between a program and the process that serves it. The link keeps them in order.
#pragma once

#include <variant>

#include "link/channel.h"
#include "marshal/spans.h"

namespace heddle::remote {

// Both ends hold calls as this build lays them out, so they must agree on it.
inline constexpr std::uint32_t kVersion = 1;

// A pointer means the same at both ends. The client keeps a window of its address space free, and
// the server's driver takes its addresses from there.
struct Hello {
  std::uint32_t version = kVersion;
  std::uint64_t window_end = 0;
  std::uint32_t long_bytes = sizeof(long);

  template <class Io>
  void members(Io& io) {
    io(version, window_end, long_bytes);
  }
};

// How the bytes of one of a copy's spans travel.
struct Transfer {
  enum class Way : std::uint8_t {
    attached,         // with the request
    attached_pinned,  // likewise, and the server has pinned memory at that address
    replied,          // with the reply
    later,            // in a Download, when the stream gets there
  };

  std::uint32_t span = 0;
  Way way = Way::attached;
  std::uint64_t download = 0;

  template <class Io>
  void members(Io& io) {
    io(span, way, download);
  }
};

// Requests that get no reply are served in their order, whichever threads made them. One that gets
// a reply waits for those before it.
struct Request {
  enum class Job : std::uint8_t {
    call,
    queued_call,      // gets no reply
    parameter_sizes,  // of the kernel in `address`
    make_memory,      // gives the server pages at the client's address
    hide_memory,      // makes those pages fault until a copy or a mirror needs them
    drop_memory,      // gets no reply
    end_thread,       // gets no reply
  };

  Job job = Job::call;
  std::uint32_t thread = 0;
  bool is_in_callback = false;  // it must not wait for the call that waits for the callback
  std::uint32_t key = 0;
  std::uint64_t context = 0;
  std::string_view inputs;
  std::uint32_t images = 0;  // these are the first attachments
  std::vector<Transfer> transfers;
  std::uint64_t address = 0, bytes = 0;

  bool is_queued() const { return job == Job::queued_call || job >= Job::drop_memory; }
  template <class Io>
  void members(Io& io) {
    io(job, thread, is_in_callback, key, context, inputs, images, transfers, address, bytes);
  }
};

struct Reply {
  std::uint32_t thread = 0, result = 0;
  std::string message, results;
  std::string linker_logs;       // the results of the call that made the linker, as they are now
  std::uint64_t context = 0;     // that is current afterwards
  bool is_host_visible = false;  // the memory that the call gave
  std::uint32_t images = 0;

  template <class Io>
  void members(Io& io) {
    io(thread, result, message, results, linker_logs, context, is_host_visible, images);
  }
};

// Of a queued call.
struct Failure {
  std::uint32_t key = 0, result = 0;
  std::string message;

  template <class Io>
  void members(Io& io) {
    io(key, result, message);
  }
};

// Has one attachment, or none if the stream failed.
struct Download {
  std::uint64_t number = 0;

  template <class Io>
  void members(Io& io) {
    io(number);
  }
};

// Starts or ends the mirroring of a range at the server's end.
struct Watch {
  enum class Source : std::uint8_t { client, server, zeros, none };

  std::uint64_t address = 0, bytes = 0;
  Source source = Source::none;  // of what it holds at the start; `none` ends it

  template <class Io>
  void members(Io& io) {
    io(address, bytes, source);
  }
};

struct Changes {
  std::string_view bytes;  // as Mirror has them

  template <class Io>
  void members(Io& io) {
    io(bytes);
  }
};

// The server waits for a Return with the same ticket.
struct Callback {
  enum class Type : std::uint8_t { host, stream, shared_bytes, destructor };

  std::uint64_t ticket = 0;
  Type type = Type::host;
  std::uint64_t function = 0, argument = 0, stream = 0;
  std::uint32_t status = 0;

  template <class Io>
  void members(Io& io) {
    io(ticket, type, function, argument, stream, status);
  }
};

struct Return {
  std::uint64_t ticket = 0, value = 0;

  template <class Io>
  void members(Io& io) {
    io(ticket, value);
  }
};

// What kernels and the driver have printed.
struct Output {
  bool is_error = false;
  std::string_view text;

  template <class Io>
  void members(Io& io) {
    io(is_error, text);
  }
};

// The program is exiting, so the link's end is no failure. Its exit handlers may make more calls.
struct Goodbye {
  template <class Io>
  void members(Io& /*io*/) {}
};

using Message = std::variant<Hello, Request, Reply, Failure, Download, Watch, Changes, Callback,
                             Return, Output, Goodbye>;

template <class Kind>
Status send(link::Channel& channel, const Kind& message,
            std::span<const link::Attachment> attachments = {}, bool urgent = true) {
  std::string bytes;
  marshal::Encoder{bytes}(Message(std::in_place_type<Kind>).index(), message);
  return channel.send(bytes, attachments, urgent);
}

// The message may point into the bytes.
inline Result<Message> read_message(std::string_view bytes) {
  Message message;
  marshal::Decoder in(bytes);
  in.choice(message);
  if (in.ended_well()) return message;
  return Error{Errc::invalid_value, "the other end sent a message that cannot be read"};
}

// Images travel as attachments.
class Enclosures final : public marshal::Shelf {
 public:
  Enclosures() = default;
  Enclosures(const std::vector<link::Buffer>& received, std::size_t count) {
    for (std::size_t i = 0; i < std::min(count, received.size()); ++i)
      images_.push_back(std::make_shared<const std::string>(
          marshal::text_of(received[i].data(), received[i].size())));
  }

  std::uint64_t put(const std::shared_ptr<const std::string>& image) override {
    images_.push_back(image);
    return images_.size() - 1;
  }
  Result<std::shared_ptr<const std::string>> get(std::uint64_t number) override {
    if (number < images_.size()) return images_[number];
    return Error{Errc::invalid_value, "an image is missing from the message"};
  }

  std::vector<link::Attachment> attachments() const {
    std::vector<link::Attachment> all;
    for (const auto& image : images_) all.push_back({std::as_bytes(std::span(*image))});
    return all;
  }

 private:
  std::vector<std::shared_ptr<const std::string>> images_;
};

// Between a box in this process's memory and its contents.
inline void pack(const marshal::Box& box, std::byte* contents) {
  std::ignore = box.for_each_run(0, box.bytes(), [&](auto address, auto offset, auto bytes) {
    std::memcpy(contents + offset, reinterpret_cast<const void*>(address), bytes);
    return Status();
  });
}

inline void unpack(const std::byte* contents, const marshal::Box& box) {
  std::ignore = box.for_each_run(0, box.bytes(), [&](auto address, auto offset, auto bytes) {
    std::memcpy(reinterpret_cast<void*>(address), contents + offset, bytes);
    return Status();
  });
}

// A box's contents: its own memory if nothing lies between its rows, or else a copy in `keep`.
inline std::span<const std::byte> contents_of(const marshal::Box& box,
                                              std::vector<link::Buffer>& keep) {
  if (box.extent() == box.bytes()) return {reinterpret_cast<std::byte*>(box.address), box.bytes()};
  std::byte* copy = keep.emplace_back(link::make_buffer(box.bytes())).data();
  pack(box, copy);
  return {copy, box.bytes()};
}

}  // namespace heddle::remote
