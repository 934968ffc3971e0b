// Cuts one launch out of a trace. Its buffers stand for all earlier work but kernels' mallocs.
#include <set>

#include "trace/folder.h"
#include "trace/handles.h"
#include "trace/reader.h"
#include "trace/replay.h"
#include "trace/writer.h"

namespace heddle::trace {
namespace {

using marshal::Does;

// The module of the launch's kernel; 0 if it may need any.
Result<std::uint64_t> find_module(const std::string& folder, std::uint64_t launch) {
  HEDDLE_TRY(const auto reader, Reader::open(folder));
  for (;;) {
    HEDDLE_TRY(const Event* next, reader->next());
    if (next == nullptr)
      return fail(Errc::invalid_value, "there is no launch {}; {} has {}", launch, folder,
                  reader->launches());
    if (reader->launch_number() != launch) continue;
    const auto& event = std::get<CallEvent>(*next);
    if (event.outcome.state < Outcome::State::dumped)
      return fail(Errc::invalid_value, "launch {} has no buffers; record it with --buffers",
                  launch);
    marshal::Arguments arguments;
    HEDDLE_CHECK(reader->decode(event, arguments, nullptr));
    const KernelEvent* kernel = reader->kernel_of(arguments);
    return kernel != nullptr ? kernel->module : 0;
  }
}

class Extractor {
 public:
  Extractor(Reader& reader, Writer& writer, std::uint64_t module)
      : reader_(reader), writer_(writer), module_(module) {}

  Status take(const Event& event, bool is_the_launch) {
    if (const auto* devices = std::get_if<DevicesEvent>(&event)) writer_.write(*devices);
    if (const auto* kernel = std::get_if<KernelEvent>(&event))
      if (module_ == 0 || kernel->module == module_) writer_.write(*kernel);
    const auto* call = std::get_if<CallEvent>(&event);
    if (call == nullptr || call->key >= api::kCallSlots) return {};
    HEDDLE_CHECK(reader_.decode(*call, arguments_, nullptr));
    if (!call->results.empty()) HEDDLE_CHECK(reader_.decode_results(*call, arguments_));
    if (is_the_launch || is_needed(*call)) return copy(*call);
    if (!arguments_.call().is_question()) handles_.forget_results(arguments_);
    return {};
  }

 private:
  bool is_needed(const CallEvent& event) const {
    const marshal::Call& call = arguments_.call();
    if (event.result != 0 || call.does == Does::wait ||
        ((call.is_work() || call.does == Does::gate) &&
         event.outcome.state != Outcome::State::captured) ||
        (call.is_question() && !Handles::gives_any(arguments_)))
      return false;
    const bool loads = !arguments_.images().empty() && Handles::gives_any(arguments_);
    if (loads && module_ != 0 && arguments_.images().front().number != module_) return false;
    return handles_.knows_inputs(arguments_);
  }

  Status copy(Contents& contents, std::uint64_t bytes) {
    for (Chunk& chunk : contents) {
      chunk_.resize(std::min<std::uint64_t>(bytes, kChunkBytes));
      bytes -= chunk_.size();
      HEDDLE_CHECK(reader_.load(chunk, reinterpret_cast<std::byte*>(chunk_.data()), chunk_.size()));
      chunk = writer_.store(chunk_);
    }
    return {};
  }

  Status copy(CallEvent event) {
    arguments_.for_each_result([&](const Handles::Value& value) {
      if (Handles::is_handle(value)) handles_.bind(value.type, value.get(), 0);
    });
    for (const marshal::Arguments::Image& image : arguments_.images()) {
      if (!modules_.insert(image.number).second) continue;
      HEDDLE_TRY(const auto bytes, reader_.get(image.number));
      writer_.put_as(reader_.modules().at(image.number), bytes);
    }
    for (Region& region : event.outcome.regions)
      for (Contents* contents : {&region.before, &region.after})
        HEDDLE_CHECK(copy(*contents, region.box.bytes()));
    for (HostWrites& writes : event.outcome.host_writes)
      for (HostWrites::Run& run : writes.runs) HEDDLE_CHECK(copy(run.contents, run.bytes));
    event.depth = 0;
    if (event.outcome.state == Outcome::State::unfinished)
      event.outcome.state = Outcome::State::begun;
    writer_.write(event);
    return {};
  }

  Reader& reader_;
  Writer& writer_;
  const std::uint64_t module_;
  marshal::Arguments arguments_;
  Handles handles_;
  std::set<std::uint64_t> modules_;
  std::string chunk_;
};

}  // namespace

Status extract(const std::string& folder, std::uint64_t launch, const std::string& out) {
  HEDDLE_TRY(const std::uint64_t module, find_module(folder, launch));
  HEDDLE_TRY(const auto reader, Reader::open(folder));
  HEDDLE_CHECK(prepare_folder(out, false));
  Writer writer(out, reader->start());
  Extractor extractor(*reader, writer, module);
  while (reader->launches() < launch) {
    HEDDLE_TRY(const Event* next, reader->next());
    if (next == nullptr) return reader->damaged("it has become shorter");
    HEDDLE_CHECK(extractor.take(*next, reader->launch_number() == launch));
  }
  writer.finish();
  if (writer.is_stopped()) return fail(Errc::operating_system, "{} is incomplete", out);
  return {};
}

}  // namespace heddle::trace
