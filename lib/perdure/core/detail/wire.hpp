// Protobuf's wire format, with bounds on length and depth.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <protozero/varint.hpp>
#include <stdexcept>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)

namespace perdure::detail {

static_assert(std::endian::native == std::endian::little, "perdure: needs a little-endian machine");

/// How many records and containers may enclose one another.
inline constexpr int maxNesting = 200;

enum class WireType : std::uint8_t { Varint = 0, Fixed64 = 1, Delimited = 2, Fixed32 = 5 };

constexpr std::uint64_t tagOf(std::uint64_t number, WireType type) {
  return number << 3U | static_cast<std::uint64_t>(type);
}

/// Decoding unwinds on bad bytes, which keeps error values out of its hot path.
class MalformedBytes : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

[[noreturn]] void malformed(std::string_view why);

/// Appends to a string, which is left as it was unless `commit` is called.
///
/// A string cannot grow without being filled with zeros, and that costs a small value more than its
/// own bytes do. So a value begins in a buffer of the writer's, and moves to the string at `commit`
/// or when it outgrows that.
class WireWriter {
 public:
  explicit WireWriter(std::string& out) : out_(out), kept_(out.size()) {}
  WireWriter(const WireWriter&) = delete;
  WireWriter& operator=(const WireWriter&) = delete;
  ~WireWriter() {
    if (!isStaged()) out_.erase(kept_);
  }

  /// The last call.
  void commit();

  // Most are tags, for which inlining leaves one comparison and one store (`queue`).
  [[gnu::always_inline]] void varint(std::uint64_t value) {
    if (value >= 0x80 || next_ == end_) return longVarint(value);
    *next_++ = static_cast<char>(value);
  }
  void raw(const void* data, std::size_t count) {
    if (count == 0) return;
    char* const at = room(count);
    std::memcpy(at, data, count);
    next_ = at + count;
  }
  void delimited(const void* data, std::size_t count) {
    varint(count);
    raw(data, count);
  }

  /// Starts a delimited value whose length is not known yet. Pass the result to `leave`.
  std::size_t enter() {
    if (++depth_ > maxNesting) tooDeep();
    varint(0);
    return size();
  }
  void leave(std::size_t start) {
    --depth_;
    const auto length = size() - start;
    if (length < 0x80) {
      begin_[start - 1] = static_cast<char>(length);
    } else {
      insertLength(start);
    }
  }

 private:
  /// The events of `persist-async` and `deliver` fit. A larger value is copied up to this size.
  static constexpr std::size_t stagingSize = 256;

  bool isStaged() const { return begin_ == staged_.data(); }
  std::size_t size() const { return static_cast<std::size_t>(next_ - begin_); }
  char* room(std::size_t count) {
    if (static_cast<std::size_t>(end_ - next_) < count) grow(count);
    return next_;
  }
  void grow(std::size_t count);
  void longVarint(std::uint64_t value);
  void insertLength(std::size_t start);
  [[noreturn]] static void tooDeep();

  std::string& out_;
  std::size_t kept_;
  std::array<char, stagingSize> staged_;
  char* begin_ = staged_.data();
  char* next_ = begin_;
  char* end_ = begin_ + stagingSize;
  int depth_ = 0;
};

/// Every call throws rather than read past the value that it is in.
class WireReader {
 public:
  explicit WireReader(std::string_view bytes)
      : next_(bytes.data()), end_(bytes.data() + bytes.size()) {}

  bool done() const { return next_ == end_; }
  std::size_t remaining() const { return static_cast<std::size_t>(end_ - next_); }

  std::uint64_t varint() {
    if (!done() && static_cast<unsigned char>(*next_) < 0x80) {
      return static_cast<unsigned char>(*next_++);
    }
    return longVarint();
  }
  std::uint64_t varint(std::uint64_t most) {
    const auto value = varint();
    if (value > most) malformed("a number is out of range");
    return value;
  }
  template <class T>
  T fixed() {
    T value;
    std::memcpy(&value, raw(sizeof value).data(), sizeof value);
    return value;
  }
  std::string_view delimited() { return raw(varint()); }
  std::string_view delimited(std::uint64_t exactly) {
    const auto bytes = delimited();
    if (bytes.size() != exactly) malformed("an array has the wrong size");
    return bytes;
  }
  /// Reads a delimited value into `text`, whose memory it uses again if that is large enough.
  void delimitedInto(std::string& text) {
    const auto bytes = delimited();
    bytes.empty() ? text.clear() : assign(text, bytes);
  }
  /// How many delimited values with this tag come next. It consumes none.
  std::size_t countDelimited(std::uint64_t tag) const;

  /// Consumes the next tag if it is this one.
  bool takeTag(std::uint64_t tag) {
    if (tag >= 0x80) return takeLongTag(tag);
    if (done() || *next_ != static_cast<char>(tag)) return false;
    ++next_;
    return true;
  }
  void expectTag(std::uint64_t tag) {
    if (!takeTag(tag)) malformed("an element is missing or has the wrong type");
  }
  /// The number of the next field, which is not consumed.
  std::uint64_t peekNumber() const { return WireReader(*this).varint() >> 3U; }
  /// Consumes the next field, of any type, if it has this number.
  void skipField(std::uint64_t number);

  /// Narrows the reader to a delimited value. Pass the result to `leave`.
  const char* enter() {
    if (++depth_ > maxNesting) malformed("it is nested too deeply");
    const char* const outerEnd = end_;
    const auto inner = delimited();
    end_ = next_;
    next_ = inner.data();
    return outerEnd;
  }
  void leave(const char* outerEnd) {
    finish();
    --depth_;
    end_ = outerEnd;
  }
  void finish() const {
    if (!done()) unexpectedField();
  }

 private:
  std::string_view raw(std::uint64_t count) {
    if (count > static_cast<std::uint64_t>(end_ - next_)) malformed("it is cut short");
    const std::string_view bytes(next_, count);
    next_ += count;
    return bytes;
  }
  static void assign(std::string& text, std::string_view bytes);
  std::uint64_t longVarint();
  std::uint64_t anyVarint();
  bool takeLongTag(std::uint64_t tag);
  [[noreturn]] void unexpectedField() const;

  const char* next_;
  const char* end_;
  int depth_ = 0;
};

}  // namespace perdure::detail

#pragma GCC visibility pop
