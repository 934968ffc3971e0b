#include "trace/show.h"

#include <cerrno>

#include "base/source_frame.h"
#include "trace/filter.h"
#include "trace/folder.h"

namespace heddle::trace {
namespace {

constexpr std::size_t kFlushBytes = std::size_t{64} << 10;

Status flush(View& view, std::FILE* out) {
  const bool written =
      out == nullptr || (std::fwrite(view.out.data(), 1, view.out.size(), out) == view.out.size() &&
                         std::fflush(out) == 0);
  view.out.clear();
  if (written) return {};
  return fail(Errc::operating_system, "cannot write the output: {}", std::strerror(errno));
}

class Feeder {
 public:
  Feeder(Reader& reader, const ShowRequest& request, View& view)
      : reader_(reader), request_(request), view_(view) {}

  Status feed(const Event& event) {
    if (const auto* call = std::get_if<CallEvent>(&event)) return feed(*call);
    const auto* slot = std::get_if<SlotEvent>(&event);
    if (slot == nullptr || (request_.kernels.empty() && matches(request_.calls, slot_name(*slot))))
      view_.other(reader_, event);
    return {};
  }

 private:
  Status feed(const CallEvent& event) {
    if (event.is_added || !matches(request_.calls, marshal::find_call(event.key)->name)) return {};
    HEDDLE_CHECK(reader_.decode(event, arguments_, nullptr));
    const KernelEvent* kernel = reader_.kernel_of(arguments_);
    if (kernel != nullptr && kernel->name != symbol_) name_ = demangle(symbol_ = kernel->name);
    if (!request_.kernels.empty() && (kernel == nullptr || !(matches(request_.kernels, name_) ||
                                                             matches(request_.kernels, symbol_))))
      return {};
    return view_.call(reader_, {event, arguments_, kernel != nullptr ? name_ : std::string_view(),
                                reader_.launch_number(), routine_of(kernel)});
  }

  const RoutineParameters& routine_of(const KernelEvent* kernel) {
    const auto [known, is_new] = routines_.try_emplace(kernel != nullptr ? kernel->module : 0);
    if (is_new && kernel != nullptr) known->second = routine_parameters(reader_, *kernel);
    return known->second;
  }

  Reader& reader_;
  const ShowRequest& request_;
  View& view_;
  marshal::Arguments arguments_;
  std::string symbol_, name_;                            // of the last kernel
  std::map<std::uint64_t, RoutineParameters> routines_;  // by module
};

}  // namespace

std::string slot_name(const SlotEvent& slot) {
  if (slot.table.empty()) return slot.name;
  return fmt::format("export table {} slot {}{}{}", slot.table, slot.index,
                     slot.name.empty() ? "" : " ", slot.name);
}

std::unique_ptr<View> make_view(const ShowRequest& request) {
  switch (request.form) {
    case ShowRequest::Form::summary: return make_summary_view();
    case ShowRequest::Form::json: return make_json_view();
    case ShowRequest::Form::perfetto: return make_timeline_view();
    default: return make_text_view(request.all || !request.calls.empty());
  }
}

Status show_process(Reader& reader, const ShowRequest& request, View& view, std::FILE* out) {
  Feeder feeder(reader, request, view);
  view.begin(reader);
  Status status = [&]() -> Status {
    for (;;) {
      HEDDLE_TRY(const Event* event, reader.next());
      if (event == nullptr) return {};
      HEDDLE_CHECK(feeder.feed(*event));
      if (view.out.size() >= kFlushBytes) HEDDLE_CHECK(flush(view, out));
    }
  }();
  view.end(reader, status ? std::string_view() : status.error().message);
  return status;
}

// What was read before any damage is shown, and the output is closed properly.
Status show(const std::string& folder, const ShowRequest& request, std::FILE* out) {
  HEDDLE_TRY(const std::vector<std::string> processes, find_processes(folder));
  const std::unique_ptr<View> view = make_view(request);
  if (processes.empty() && request.form <= ShowRequest::Form::summary)
    view->out = "No process made a CUDA call.\n";
  Status status;
  for (const std::string& process : processes) {
    const auto reader = Reader::open(process);
    Status shown = reader ? show_process(**reader, request, *view, out) : reader.error();
    if (status) status = std::move(shown);
  }
  view->finish();
  HEDDLE_CHECK(flush(*view, out));
  return status;
}

}  // namespace heddle::trace
