// Copies and graphs, which move the program's own memory. Mostly its bytes travel with the call or
// come back after it. Where that could read it too early, or where a graph names it, it is mirrored
// for as long as the work runs.
#include <algorithm>

#include "base/os/pages.h"
#include "remote/client.h"

namespace heddle::remote {
namespace {

using marshal::Box;
using marshal::number_of;
using marshal::Shape;
using marshal::Span;
using Way = Transfer::Way;
namespace type = marshal::type;
using enum api::CallId;

constexpr std::uint64_t kPieceBytes = link::kMaxAttachmentBytes;
constexpr std::uint64_t kBounceBytes = std::uint64_t{32} << 20;
// Marks in a graph's account; no address or handle is so small.
constexpr std::uint64_t kHasHostFunction = 1, kHasMemoryNodes = 2;

const marshal::Field* field_named(const marshal::Call& call, std::string_view name) {
  const auto found = std::ranges::find(call.record->fields, name, &marshal::Field::name);
  return found != call.record->fields.end() ? &*found : nullptr;
}

bool is_blocking(const marshal::Call& call) {
  return field_named(call, "default_stream") != nullptr;
}

bool is_readable(const Box& box) {
  std::byte last{};
  const auto* start = reinterpret_cast<const std::byte*>(box.address);
  return os::is_mapped(start, box.extent()) && os::copy_if_readable(&last, start, 1) &&
         os::copy_if_readable(&last, start + box.extent() - 1, 1);
}

// Whether it is a node, of any call that makes one, which may wait for a word of memory.
bool has_memory_operations(const marshal::Arguments& arguments) {
  return std::ranges::any_of(arguments.blocks(), [](const marshal::Arguments::Block& block) {
    return std::string_view(block.type->name) == "CUstreamBatchMemOpParams";
  });
}

// How the sources of a batch are to be read; empty for any other copy.
std::set<CUmemcpySrcAccessOrder> orders_of(const marshal::Arguments& arguments) {
  std::set<CUmemcpySrcAccessOrder> orders;
  if (const auto* block = arguments.named("attrs"))
    for (const auto& each : std::span(reinterpret_cast<CUmemcpyAttributes*>(block->data),
                                      block->bytes / sizeof(CUmemcpyAttributes)))
      orders.insert(each.srcAccessOrder);
  if (const auto* block = arguments.named("op_list"))
    for (const auto& each : std::span(reinterpret_cast<CUDA_MEMCPY3D_BATCH_OP*>(block->data),
                                      block->bytes / sizeof(CUDA_MEMCPY3D_BATCH_OP)))
      orders.insert(each.srcAccessOrder);
  return orders;
}

}  // namespace

// Whether it is the program's memory, and the server has no use of it but this copy.
bool Client::is_on_host(const Connection& connection, const Span& span) const {
  if (span.side == Shape::device) return false;
  const AllocationPtr allocation = allocations_.at(span.box.address);
  if (!allocation) return !allocations_.server_of(span.box.address);
  return allocation->is_host_memory() &&
         !(allocation->is_mirrored && allocation->server == connection.number() &&
           allocation->holds(span.box.address, span.box.extent()));
}

bool Client::is_lent(std::uint64_t address, std::uint64_t bytes) {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(lent_, [&](const Range& range) {
    return range.first < address + bytes && address < range.first + range.second;
  });
}

// Whether work in a stream may be in touch with the program, and so wait for it.
bool Client::may_wait_for_program() {
  const std::scoped_lock lock(mutex_);
  return has_gates_ || allocations_.has_mirrored() || callbacks_ != 0 || graphs_calling_back_ != 0;
}

// Whether work that is still waiting could write the memory, or let the program do so, before the
// stream gets to a copy from it.
bool Client::may_change_first(const Box& box) {
  return may_wait_for_program() || is_lent(box.address, box.extent()) ||
         std::ranges::any_of(servers_, [&](Connection* server) {
           return server->is_downloading(box.address, box.extent());
         });
}

// Gives the server pages at the address of the program's memory.
Status Client::lend(Connection& connection, const Box& box) {
  const AllocationPtr allocation = allocations_.at(box.address);
  if (allocation && allocation->server == connection.number() && allocation->is_shared &&
      allocation->holds(box.address, box.extent()))
    return {};
  if (!is_readable(box)) return not_the_programs(box.address, box.extent());
  HEDDLE_TRY(const auto made, connection.ask({.job = Request::Job::make_memory,
                                              .address = box.address,
                                              .bytes = box.extent()}));
  return made.status();
}

// Two callbacks of our own stand before and after the work in its stream.
Status Client::with_mirror(Connection& connection, CUstream stream, std::vector<Range> ranges,
                           bool calls_back, const std::function<Status()>& enqueue) {
  struct Loan {
    Client& client;
    Connection& connection;
    std::vector<Range> ranges, mirrored;
    bool calls_back;
    std::uint64_t last_download;

    static void begin(CUstream, CUresult, void* opaque) {
      auto& loan = **static_cast<std::shared_ptr<Loan>*>(opaque);
      // A graph's account may name memory that only a node which has since been changed used.
      for (const auto& [address, bytes] : loan.ranges)
        if (is_readable({address, bytes}) &&
            loan.connection.watch(address, bytes, Watch::Source::client, loan.last_download))
          loan.mirrored.emplace_back(address, bytes);
      delete static_cast<std::shared_ptr<Loan>*>(opaque);
    }
    static void end(CUstream, CUresult, void* opaque) {
      const std::unique_ptr<std::shared_ptr<Loan>> own(static_cast<std::shared_ptr<Loan>*>(opaque));
      Loan& loan = **own;
      for (const auto& [address, bytes] : loan.mirrored)
        std::ignore = loan.connection.watch(address, bytes, Watch::Source::none);
      const std::scoped_lock lock(loan.client.mutex_);
      for (const Range& range : loan.ranges) loan.client.lent_.erase(loan.client.lent_.find(range));
      loan.client.graphs_calling_back_ -= loan.calls_back ? 1 : 0;
    }
  };
  const auto loan = std::make_shared<Loan>(
      Loan{*this, connection, std::move(ranges), {}, calls_back, connection.last_download()});
  const auto add = [&](CUstreamCallback callback) {
    const api::StreamAddCallback call{stream, callback, new std::shared_ptr(loan), 0};
    auto arguments = std::make_unique<Arguments>();
    arguments->capture(marshal::call_of(StreamAddCallback), &call, nullptr);

    return forward(connection, std::move(arguments), {.calls_once = true});
  };
  HEDDLE_CHECK(add(Loan::begin));
  std::unique_lock lock(mutex_);
  lent_.insert(loan->ranges.begin(), loan->ranges.end());
  graphs_calling_back_ += calls_back ? 1 : 0;
  lock.unlock();
  const Status status = enqueue();
  // If the context has failed, nothing more can go in its stream, and nothing in it runs.
  if (!add(Loan::end)) Loan::end(stream, CUDA_SUCCESS, new std::shared_ptr(loan));
  return status;
}

Status Client::copy_in_pieces(const marshal::Call& call, const void* record, std::uint64_t bytes) {
  std::vector<std::byte> piece(static_cast<const std::byte*>(record),
                               static_cast<const std::byte*>(record) + call.record->bytes);
  for (std::uint64_t done = 0; done < bytes; done += kPieceBytes) {
    marshal::store(&piece[field_named(call, "bytes")->offset], 8,
                   std::min(kPieceBytes, bytes - done));
    HEDDLE_CHECK(serve_remotely(call.id(), piece.data()));
    for (const char* end : {"dst", "src"}) {
      std::byte* pointer = &piece[field_named(call, end)->offset];
      marshal::store(pointer, 8, marshal::load(pointer, 8) + kPieceBytes);
    }
  }
  return {};
}

Status Client::load(Connection& connection, const Arguments& arguments,
                    const std::vector<Span>& spans, Cargo& cargo) {
  const bool is_async = !is_blocking(arguments.call());
  for (std::uint32_t i = 0; i < spans.size(); ++i) {
    const Span& span = spans[i];
    if (!is_on_host(connection, span)) continue;
    const AllocationPtr pinned = allocations_.at(span.box.address);
    const bool is_pinned = is_async && pinned && pinned->is_shared &&
                           pinned->server == connection.number() &&
                           pinned->holds(span.box.address, span.box.extent());
    if (pinned && pinned->kind == Allocation::Kind::pinned &&
        !pinned->holds(span.box.address, span.box.extent()))
      return fail(Errc::invalid_value,
                  "{} bytes at {:#x} pass the end of the {} allocated at {:#x}", span.box.extent(),
                  span.box.address, pinned->bytes, pinned->address);
    // The server has not yet said that the sizes are right.
    if (!cargo.is_checked && !is_readable(span.box))
      return not_the_programs(span.box.address, span.box.extent());
    if (span.is_written && is_pinned) {
      cargo.transfers.push_back({i, Way::later, connection.expect_download(span.box)});
    } else if (span.is_written) {
      cargo.transfers.push_back({i, Way::replied});
      cargo.replied.push_back(span.box);
    } else {
      const std::span<const std::byte> contents = contents_of(span.box, cargo.packed);
      cargo.transfers.push_back({i, is_pinned ? Way::attached_pinned : Way::attached});
      cargo.attachments.push_back({contents, number_of(contents.data()) == span.box.address});
      HEDDLE_CHECK(expose_pointees(connection, contents, span.box.address));
      // The server may have to wait for the stream, and must not hold up other threads' calls then.
      if (!is_pinned && (connection.has_several_threads() || may_wait_for_program()))
        cargo.is_checked = false;
      // A blocking copy tells the program that all earlier work has ended, and how.
      if (!is_async && (has_unawaited_launch_.exchange(false) || may_change_first({0, INT64_MAX})))
        cargo.is_checked = false;
    }
  }
  return {};
}

Status Client::copy(Connection& connection, std::unique_ptr<Arguments> arguments,
                    const void* record) {
  const marshal::Call& call = arguments->call();
  const CUstream stream = marshal::stream_of(*arguments);
  const std::vector<Span> spans = marshal::spans_of(*arguments, &self_);
  const bool is_fill = field_named(call, "value") != nullptr;
  const std::set<CUmemcpySrcAccessOrder> orders = orders_of(*arguments);
  Cargo cargo{.is_checked = captures_ <= 0 && spans.size() == (is_fill ? 1 : 2)};
  std::vector<Range> on_host;
  std::uint64_t host_bytes = 0;
  bool is_early = false, is_shown = false;
  unsigned host_ends = 0;
  for (const Span& span : spans) {
    const AllocationPtr allocation = allocations_.at(span.box.address);
    if (is_on_host(connection, span) && !is_fill) {
      on_host.emplace_back(span.box.address, span.box.extent());
      host_bytes += span.box.extent();
      const bool reads_in_order =
          allocation || is_blocking(call) || orders.contains(CU_MEMCPY_SRC_ACCESS_ORDER_STREAM);
      is_early = is_early || (!span.is_written && reads_in_order && may_change_first(span.box));
      continue;
    }
    if (allocation) HEDDLE_CHECK(expose(connection, allocation));
    const std::uint64_t unit = is_fill ? field_named(call, "value")->type->bytes : 1;
    if (!allocation || allocation->kind == Allocation::Kind::unchecked ||
        !allocation->holds(span.box.address, span.box.extent()) ||
        (span.box.address | span.box.pitch) % unit != 0)
      cargo.is_checked = false;
    is_shown = is_shown || (allocation && allocation->is_mirrored);
    host_ends += allocation && allocation->is_host_memory() ? 1 : 0;
  }
  // The program may look at mirrored memory as soon as such a call returns.
  if (is_shown && (is_blocking(call) || !on_host.empty() || host_ends == 2))
    cargo.is_checked = false;

  if (on_host.size() == 2 && orders.empty()) {
    HEDDLE_CHECK(self_(api::StreamSynchronize{stream}));
    std::vector<link::Buffer> packed;
    const bool source_is_first = !spans[0].is_written;
    const std::span<const std::byte> contents =
        contents_of(spans[source_is_first ? 0 : 1].box, packed);
    unpack(contents.data(), spans[source_is_first ? 1 : 0].box);
    return {};
  }
  const bool is_large = host_bytes > kPieceBytes || on_host.size() > link::kMaxAttachments;
  if (is_large && field_named(call, "dst") != nullptr && field_named(call, "src") != nullptr) {
    if (cargo.is_checked || is_readable({on_host[0].first, host_bytes}))
      return copy_in_pieces(call, record, host_bytes);
  }
  const bool is_prompt = orders.contains(CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL);
  if (is_early && (is_blocking(call) || (is_prompt && orders.size() == 1))) {
    if (is_blocking(call)) HEDDLE_CHECK(self_(api::StreamSynchronize{stream}));
    is_early = false;
  }
  if (is_early && is_prompt)
    return Error{Errc::not_supported,
                 "while callbacks or waits are pending, a remote device cannot read some of a "
                 "batch's sources at once and others in stream order; use two batches"};
  if (is_early || is_large) {
    for (const auto& [address, bytes] : on_host) HEDDLE_CHECK(lend(connection, {address, bytes}));
    HEDDLE_CHECK(with_mirror(connection, stream, on_host, false, [&] {
      return forward(connection, std::move(arguments), std::move(cargo));
    }));
    return is_large ? self_(api::StreamSynchronize{stream}) : Status();
  }

  Status status = load(connection, *arguments, spans, cargo);
  const std::vector<Transfer> transfers = cargo.transfers;
  if (status) status = forward(connection, std::move(arguments), std::move(cargo));
  for (const Transfer& transfer : transfers)
    if (!status && transfer.way == Way::later) connection.cancel_download(transfer.download);
  return status;
}

Result<marshal::Mentions> Client::mentions_of(Connection& connection, const Arguments& arguments) {
  marshal::Mentions mentions;
  for (const Span& span : marshal::spans_of(arguments, &self_)) {
    if (!is_on_host(connection, span)) continue;
    HEDDLE_CHECK(lend(connection, span.box));
    mentions.host_memory.insert({span.box.address, span.box.extent()});
  }
  const api::CallId id = arguments.call().id();
  if (arguments.input(type::kCUhostFn) != 0) mentions.words.insert(kHasHostFunction);
  if (id == MemAllocAsync || id == MemAllocFromPoolAsync || id == MemFreeAsync ||
      id == GraphAddMemAllocNode || id == GraphAddMemFreeNode || id == GraphAddNode ||
      id == GraphAddNode_v2)
    mentions.words.insert(kHasMemoryNodes);
  if (has_memory_operations(arguments)) has_gates_ = true;
  return mentions;
}

Status Client::launch_graph(Connection& connection, std::unique_ptr<Arguments> arguments) {
  std::unique_lock lock(mutex_);
  const marshal::Mentions mentions = graphs_.of(arguments->input(type::kCUgraphExec));
  lock.unlock();
  // Whether such a graph can be launched depends on what is allocated just then.
  Cargo cargo{.is_checked = captures_ <= 0 && !mentions.words.contains(kHasMemoryNodes)};
  const CUstream stream = marshal::stream_of(*arguments);
  const auto enqueue = [&] { return forward(connection, std::move(arguments), std::move(cargo)); };
  const bool calls_back = mentions.words.contains(kHasHostFunction);
  if (mentions.host_memory.empty() && !calls_back) return enqueue();
  std::vector<Range> ranges;
  for (const Box& box : mentions.host_memory) ranges.emplace_back(box.address, box.width);
  return with_mirror(connection, stream, std::move(ranges), calls_back, enqueue);
}

// Nothing links two servers but this process, so these calls wait.
std::optional<Status> Client::serve_between_servers(const Arguments& arguments) {
  const marshal::Call& call = arguments.call();
  const std::vector<std::uint64_t>& stack = thread_contexts();
  const std::uint64_t stream = number_of(marshal::stream_of(arguments));
  if (stream <= 2 && stack.empty()) return std::nullopt;
  const unsigned here = server_of(stream > 2 ? stream : stack.back());
  if (call.id() == StreamWaitEvent) {
    const CUevent event = arguments.as<api::StreamWaitEvent>().event;
    if (server_of(number_of(event)) == here || captures_ > 0) return std::nullopt;
    return self_(api::EventSynchronize{event});
  }
  if (call.does != marshal::Does::copy || captures_ > 0) return std::nullopt;
  std::vector<Span> spans = marshal::spans_of(arguments, &self_);
  const auto owner = [&](const Span& span) {
    const AllocationPtr allocation = allocations_.at(span.box.address);
    return allocation && !allocation->is_host_memory() ? allocation : nullptr;
  };
  if (spans.empty() || spans.size() > 2 || !orders_of(arguments).empty() ||
      std::ranges::none_of(
          spans, [&](const Span& span) { return owner(span) && owner(span)->server != here; }))
    return std::nullopt;
  if (spans.size() != 2)
    return Error{Errc::not_supported,
                 "the memory is on another server than the stream; make its context current"};
  if (spans[0].is_written) std::swap(spans[0], spans[1]);

  // Each end is moved in its own context, after all that is pending there.
  HEDDLE_CHECK(self_(api::StreamSynchronize{reinterpret_cast<CUstream>(stream)}));
  const auto move = [&](const Span& span, std::uint64_t offset,
                        std::span<std::byte> host) -> Status {
    const AllocationPtr memory = owner(span);
    const bool switches = memory && memory->context != 0;
    if (switches)
      HEDDLE_CHECK(self_(api::CtxPushCurrent_v2{reinterpret_cast<CUcontext>(memory->context)}));
    Status status = memory ? self_(api::CtxSynchronize{}) : Status();
    const auto run = [&](std::uint64_t address, std::uint64_t at, std::uint64_t bytes) {
      const std::uint64_t part = number_of(&host[at - offset]);
      return self_(api::Memcpy{span.is_written ? address : part, span.is_written ? part : address,
                               bytes, CU_STREAM_LEGACY});
    };
    if (status) status = span.box.for_each_run(offset, host.size(), run);
    if (status && memory && span.is_written) status = self_(api::CtxSynchronize{});
    if (switches) std::ignore = self_(api::CtxPopCurrent_v2{nullptr});
    return status;
  };
  const std::uint64_t bytes = spans[0].box.bytes();
  const link::Buffer bounce = link::make_buffer(std::min(bytes, kBounceBytes));
  for (std::uint64_t offset = 0; offset < bytes; offset += kBounceBytes)
    for (const Span& span : spans)
      HEDDLE_CHECK(move(span, offset, {bounce.data(), std::min(kBounceBytes, bytes - offset)}));
  return Status();
}

}  // namespace heddle::remote
