#include "exec/printf.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <string_view>

#include "base/long_size.h"

namespace heddle::exec {
namespace {

constexpr int kMaxField = 65536;

bool is_one_of(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }

class Formatter {
 public:
  Formatter(const char* format, const std::byte* arguments) : at_(format), arguments_(arguments) {}

  Printed run() && {
    while (*at_ != '\0') {
      if (*at_ == '%')
        convert();
      else
        printed_.text += *at_++;
    }
    return std::move(printed_);
  }

 private:
  template <class T>
  T next() {
    offset_ = (offset_ + sizeof(T) - 1) / sizeof(T) * sizeof(T);
    T value;
    std::memcpy(static_cast<void*>(&value), arguments_ + offset_, sizeof(T));
    offset_ += sizeof(T);
    ++printed_.arguments;
    return value;
  }

  int number() {
    if (*at_ == '*') {
      ++at_;
      return std::clamp(next<int>(), -kMaxField, kMaxField);
    }
    int value = 0;
    while (*at_ >= '0' && *at_ <= '9') value = std::min(kMaxField, (value * 10) + (*at_++ - '0'));
    return value;
  }

  // The host's printf gets only a specification rebuilt from checked parts, and a matching value.
  template <class T>
  void emit(const std::string& specification, int width, int precision, T value) {
    const int length = std::snprintf(nullptr, 0, specification.c_str(), width, precision, value);
    if (length <= 0) return;
    std::string& text = printed_.text;
    const std::size_t start = text.size();
    text.resize(start + static_cast<std::size_t>(length));
    std::snprintf(text.data() + start, static_cast<std::size_t>(length) + 1, specification.c_str(),
                  width, precision, value);
  }

  void convert() {
    const char* start = at_++;
    std::string head = "%";
    while (is_one_of(*at_, "-+ #0")) head += *at_++;
    head += "*.*";
    const int width = number();
    int precision = -1;
    if (*at_ == '.') {
      ++at_;
      precision = number();
    }
    std::string size;
    while (is_one_of(*at_, "hlzjtL")) size += *at_++;
    const char kind = *at_;
    if (kind != '\0') ++at_;

    if (kind == '%') {
      printed_.text += '%';
    } else if (is_one_of(kind, "diouxX")) {
      if (size == "l" && has_narrow_long()) size.clear();
      if (size.empty() || size == "h" || size == "hh")
        emit(head + size + kind, width, precision, next<int>());
      else
        emit(head + "ll" + kind, width, precision, next<long long>());
    } else if (is_one_of(kind, "eEfFgGaA")) {
      emit(head + kind, width, precision, next<double>());
    } else if (kind == 'c') {
      emit(head + kind, width, -1, next<int>());
    } else if (kind == 'p') {
      emit(head + kind, width, -1, next<void*>());
    } else if (kind == 's') {
      const char* text = next<const char*>();
      emit(head + kind, width, precision, text != nullptr ? text : "(null)");
    } else {
      printed_.text.append(start, at_);
    }
  }

  const char* at_;
  const std::byte* arguments_;
  std::size_t offset_ = 0;
  Printed printed_;
};

}  // namespace

Printed format_printf(const char* format, const std::byte* arguments) {
  return Formatter(format, arguments).run();
}

}  // namespace heddle::exec
