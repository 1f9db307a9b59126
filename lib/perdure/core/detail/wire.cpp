#include "perdure/core/detail/wire.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "perdure/core/detail/encoding_limit.hpp"

namespace perdure::detail {
namespace {

/// How far a writer resizes its string beyond what it needs. More saves calls of `grow`, but
/// resizing writes zeros, which the end of a value pays for in vain (`large-events`).
constexpr std::size_t leastHeadroom = 160;
constexpr std::size_t mostHeadroom = 16384;

[[gnu::tls_model("initial-exec")]] constinit thread_local const EncodingLimit* encodingLimit =
    nullptr;

}  // namespace

EncodingLimit::EncodingLimit(const std::string& out, std::size_t bytes)
    : out_(out), bytes_(bytes), outer_(std::exchange(encodingLimit, this)) {}

EncodingLimit::~EncodingLimit() { encodingLimit = outer_; }

void malformed(std::string_view why) { throw MalformedBytes(std::string(why)); }

[[gnu::flatten]] void WireWriter::commit() {
  if (isStaged()) {
    out_.append(begin_, size());
  } else {
    kept_ += size();
  }
}

[[gnu::noinline]] void WireWriter::grow(std::size_t count) {
  const auto used = size();
  const auto needed = kept_ + used + count;
  if (encodingLimit != nullptr && &encodingLimit->out_ == &out_ && needed > encodingLimit->bytes_)
    throw EncodingLimit::Exceeded();
  const auto ahead = needed + std::clamp(used, leastHeadroom, mostHeadroom);
  out_.resize(needed <= out_.capacity() ? std::min(ahead, out_.capacity()) : ahead);
  if (isStaged()) std::memcpy(out_.data() + kept_, begin_, used);
  begin_ = out_.data() + kept_;
  next_ = begin_ + used;
  end_ = out_.data() + out_.size();
}

void WireWriter::longVarint(std::uint64_t value) {
  char* const at = room(protozero::max_varint_length);
  next_ = at + protozero::add_varint_to_buffer(at, value);
}

void WireWriter::insertLength(std::size_t start) {
  const auto length = size() - start;
  const auto extra = static_cast<std::size_t>(protozero::length_of_varint(length)) - 1;
  next_ = room(extra) + extra;
  char* const value = begin_ + start;
  std::memmove(value + extra, value, length);
  protozero::add_varint_to_buffer(value - 1, length);
}

void WireWriter::tooDeep() {
  throw std::length_error(fmt::format(
      "a value cannot be encoded: it has more than {} records and containers inside one another",
      maxNesting));
}

// Plain assignment allows for `bytes` lying within `text`, which doubles its cost (`deliver`).
[[gnu::flatten]] void WireReader::assign(std::string& text, std::string_view bytes) {
  if (bytes.size() == text.size()) {
    std::memcpy(text.data(), bytes.data(), bytes.size());
  } else if (bytes.size() > text.capacity()) {
    text = std::string(bytes);
  } else {
    text.clear();
    text.append(bytes);
  }
}

std::size_t WireReader::countDelimited(std::uint64_t tag) const {
  std::size_t count = 0;
  for (auto ahead = *this; ahead.takeTag(tag); ahead.delimited()) ++count;
  return count;
}

// Up to nine bytes cannot overflow, so a whole number of that length needs no other check.
std::uint64_t WireReader::longVarint() {
  constexpr std::size_t safeLength = 9;
  const std::size_t available = remaining();
  std::uint64_t value = 0;
#pragma GCC unroll 9
  for (std::size_t index = 0; index < safeLength; ++index) {
    if (index == available) break;
    const std::uint64_t byte = static_cast<unsigned char>(next_[index]);
    value |= (byte & 0x7fU) << (7 * index);
    if (byte < 0x80) {
      next_ += index + 1;
      return value;
    }
  }
  return anyVarint();
}

[[gnu::noinline]] std::uint64_t WireReader::anyVarint() {
  const char* const start = next_;
  try {
    const auto value = protozero::decode_varint(&next_, end_);
    // protozero drops the bits of a tenth byte that do not fit.
    if (next_ - start < protozero::max_varint_length || next_[-1] <= 1) return value;
  } catch (const protozero::end_of_buffer_exception&) {
    malformed("it is cut short");
  } catch (const protozero::varint_too_long_exception&) {
    malformed("a number is too long");
  }
  malformed("a number is out of range");
}

bool WireReader::takeLongTag(std::uint64_t tag) {
  auto ahead = *this;
  if (done() || ahead.varint() != tag) return false;
  *this = ahead;
  return true;
}

void WireReader::skipField(std::uint64_t number) {
  if (takeTag(tagOf(number, WireType::Varint))) {
    varint();
  } else if (takeTag(tagOf(number, WireType::Delimited))) {
    delimited();
  } else if (takeTag(tagOf(number, WireType::Fixed64))) {
    raw(8);
  } else if (takeTag(tagOf(number, WireType::Fixed32))) {
    raw(4);
  }
}

void WireReader::unexpectedField() const {
  malformed(
      fmt::format("field number {} is unknown, out of order or of the wrong type", peekNumber()));
}

}  // namespace perdure::detail
