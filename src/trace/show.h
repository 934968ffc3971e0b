// `heddle show`: a trace as text, as a summary, as JSON or as a timeline.
#pragma once

#include <cstdio>
#include <memory>
#include <string>

#include "trace/reader.h"
#include "trace/routines.h"

namespace heddle::trace {

struct ShowRequest {
  enum class Form : std::uint8_t { text, summary, json, perfetto };

  Form form = Form::text;
  std::string calls, kernels;  // filters
  bool all = false;            // in text, also the questions that the runtime asks the driver
};

Status show(const std::string& folder, const ShowRequest& request, std::FILE* out);

// One form of output. It is given each process in turn.
class View {
 public:
  struct Call {
    const CallEvent& event;
    marshal::Arguments& arguments;     // without its results, until the view decodes them
    std::string_view kernel;           // the C++ name, for a launch
    std::uint64_t launch;              // its number, or 0
    const RoutineParameters& routine;  // for the launch of a library's call
  };

  View(const View&) = delete;
  View& operator=(const View&) = delete;
  View() = default;
  virtual ~View() = default;

  // Each adds to `out`.
  virtual void begin(const Reader& reader) = 0;
  virtual Status call(Reader& reader, const Call& call) = 0;
  virtual void other(const Reader& reader, const Event& event) = 0;
  // `damage` is empty if the process was read to its end.
  virtual void end(const Reader& reader, std::string_view damage) = 0;
  virtual void finish() {}

  std::string out;
};

std::unique_ptr<View> make_view(const ShowRequest& request);
// Gives the view one process. Its output goes to the file, if there is one, as it comes.
Status show_process(Reader& reader, const ShowRequest& request, View& view, std::FILE* out);

std::unique_ptr<View> make_text_view(bool all);
std::unique_ptr<View> make_summary_view();
std::unique_ptr<View> make_json_view();
std::unique_ptr<View> make_timeline_view();

// Such as "slot 3 of 6BD5...".
std::string slot_name(const SlotEvent& slot);

}  // namespace heddle::trace
