// Reads PTX's tokens straight from the text. It always rests on the first character of a token.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "ptx/syntax.h"

namespace heddle::ptx {

class Scanner {
 public:
  Scanner(const Unit& unit, std::size_t offset, std::uint32_t line);

  // Counts one level of nesting for as long as it lives.
  class Nested {
   public:
    explicit Nested(Scanner& scanner);
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;
    ~Nested() { --scanner_.depth_; }

   private:
    Scanner& scanner_;
  };

  char peek() const { return *next_; }
  bool at_end() const { return next_ == end_; }
  bool at_name() const { return is(*next_, kStartsName); }
  bool at_digit() const { return is(*next_, kDigit); }
  bool at_directive() const { return *next_ == '.' && is(next_[1], kStartsName); }
  bool at(std::string_view text) const { return std::string_view(next_, end_).starts_with(text); }
  bool at_word(std::string_view word) const { return at(word) && !is(next_[word.size()], kInName); }
  std::uint32_t line() const { return line_; }
  std::size_t offset() const { return next_ - unit_.text.data(); }

  void advance(std::size_t count) {
    next_ += count;
    if (is(*next_, kStartsGap)) skip_gap();
  }
  bool accept(char c) {
    if (*next_ != c) return false;
    advance(1);
    return true;
  }
  bool accept_word(std::string_view word) {
    if (!at_word(word)) return false;
    advance(word.size());
    return true;
  }
  void expect(char c) {
    if (!accept(c)) expected_character(c);
  }

  std::string_view name() {
    if (!at_name()) expected("a name");
    return take(end_of_word(next_ + 1));
  }
  // The word after a dot, left unread; empty if no directive is next.
  std::string_view peek_directive() const {
    return at_directive() ? std::string_view(next_ + 1, end_of_word(next_ + 2))
                          : std::string_view();
  }
  std::string_view directive();
  // A name with all the modifiers that follow it.
  std::string_view mnemonic();
  std::string_view quoted();
  Number literal();
  // An integer literal of at most `limit`.
  std::uint64_t count(std::uint64_t limit = kNone - 1);
  // Digits, a dot and a digit, as major * 10 + minor.
  unsigned version();
  void skip_line();
  // Skips from an opening brace past the one that closes it.
  void skip_braces();
  // Skips past the brace that closes the current block, many bytes at a time. Gives up, at some
  // place inside, on anything that may declare a variable which outlives the call.
  bool skip_instructions();
  void move_to(const Scanner& other) {
    next_ = other.next_;
    line_ = other.line_;
  }

  [[noreturn]] void error(std::string_view message, Errc code = Errc::invalid_ptx) const;
  [[noreturn]] void expected(std::string_view what) const;

 private:
  enum Class : std::uint8_t { kStartsName = 1, kInName = 2, kDigit = 4, kStartsGap = 8 };
  static const std::array<std::uint8_t, 256> kClasses;
  static bool is(char c, Class wanted) {
    return (kClasses[static_cast<unsigned char>(c)] & wanted) != 0;
  }
  static const char* end_of_word(const char* from) {
    while (is(*from, kInName)) ++from;
    return from;
  }
  std::string_view take(const char* end) {
    const std::string_view token(next_, end);
    advance(token.size());
    return token;
  }

  // Skips one string or character.
  void skip_counting_braces(std::size_t& open);
  void skip_plain_text();
  void skip_gap();
  void skip_block_comment();
  void move_to_line_end();
  Number float_literal();
  Number hex_float_literal(Number::Kind kind, unsigned digits);
  [[noreturn]] void expected_character(char c) const;

  const Unit& unit_;
  const char* next_;
  const char* end_;  // holds a NUL, which stops every loop over a token
  std::uint32_t line_;
  unsigned depth_ = 0;
};

// A constant expression.
Number parse_expression(Scanner& in);
// The same, for one that must be an integer.
std::uint64_t parse_integer(Scanner& in);

}  // namespace heddle::ptx
