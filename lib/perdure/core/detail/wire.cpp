#include "perdure/core/detail/wire.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

namespace perdure::detail {
namespace {

/// How far a writer resizes its string beyond what it needs. More saves calls of `grow`, but
/// resizing writes zeros, which a small value pays for in vain (`persist-async`, `large-events`).
constexpr std::size_t leastHeadroom = 160;
constexpr std::size_t mostHeadroom = 16384;

}  // namespace

void malformed(std::string_view why) { throw MalformedBytes(std::string(why)); }

void WireWriter::grow(std::size_t count) {
  const auto used = size();
  const auto needed = used + count;
  const auto ahead = needed + std::clamp(used - kept_, leastHeadroom, mostHeadroom);
  out_.resize(needed <= out_.capacity() ? std::min(ahead, out_.capacity()) : ahead);
  next_ = out_.data() + used;
  end_ = out_.data() + out_.size();
}

void WireWriter::insertLength(std::size_t start) {
  const auto length = size() - start;
  const auto extra = static_cast<std::size_t>(protozero::length_of_varint(length)) - 1;
  next_ = room(extra) + extra;
  char* const value = out_.data() + start;
  std::memmove(value + extra, value, length);
  protozero::add_varint_to_buffer(value - 1, length);
}

void WireWriter::tooDeep() {
  throw std::length_error(fmt::format(
      "a value cannot be encoded: it has more than {} records and containers inside one another",
      maxNesting));
}

std::uint64_t WireReader::longVarint() {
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
