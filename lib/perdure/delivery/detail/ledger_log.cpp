#include "perdure/delivery/detail/ledger_log.hpp"

#include <algorithm>
#include <cstring>
#include <protozero/varint.hpp>
#include <utility>

#include "perdure/journal/detail/records.hpp"

namespace perdure::detail {

// The ledger's records have the type 0, so their header is all zeros until `endRecord`.
LedgerWriter::LedgerWriter(std::string& frames, LedgerTag tag)
    : frames_(frames), start_(frames.size()), used_(recordHeaderSize + 1) {
  std::memset(staged_.data(), 0, recordHeaderSize);
  staged_[recordHeaderSize] = static_cast<char>(tag);
}

LedgerWriter::~LedgerWriter() {
  flush();
  endRecord(frames_, start_);
  prefetchAhead(frames_.data() + frames_.size(), usualRecordSize);
}

[[gnu::noinline]] void LedgerWriter::flush() {
  frames_.append(staged_.data(), std::exchange(used_, 0));
}

char* LedgerWriter::room(std::size_t size) {
  if (size > stagingSize - used_) [[unlikely]] {
    flush();
  }
  return staged_.data() + used_;
}

LedgerWriter& LedgerWriter::varint(std::uint64_t value) {
  char* const place = room(protozero::max_varint_length);
  used_ += protozero::add_varint_to_buffer(place, value);
  return *this;
}

LedgerWriter& LedgerWriter::fixed(std::uint64_t value) {
  std::memcpy(room(sizeof value), &value, sizeof value);
  used_ += sizeof value;
  return *this;
}

LedgerWriter& LedgerWriter::id(const RawId& value) {
  return fixed(value.token[0]).fixed(value.token[1]).varint(value.sequence);
}

LedgerWriter& LedgerWriter::rest(std::string_view value) {
  if (value.size() > stagingSize - used_) {
    flush();
    frames_.append(value);
  } else if (!value.empty()) {
    std::memcpy(staged_.data() + used_, value.data(), value.size());
    used_ += value.size();
  }
  return *this;
}

std::string_view LedgerReader::take(std::uint64_t size) {
  ok_ = ok_ && size <= rest_.size();
  const std::string_view taken = rest_.substr(0, ok_ ? size : 0);
  rest_.remove_prefix(ok_ ? size : rest_.size());
  return taken;
}

std::uint64_t LedgerReader::varint() {
  const char* position = rest_.data();
  try {
    const std::uint64_t value = protozero::decode_varint(&position, rest_.data() + rest_.size());
    take(position - rest_.data());
    return value;
  } catch (const protozero::exception&) {
    take(rest_.size() + 1);
    return 0;
  }
}

std::uint64_t LedgerReader::fixed() {
  std::uint64_t value = 0;
  const std::string_view taken = take(sizeof value);
  if (ok_) std::memcpy(&value, taken.data(), sizeof value);
  return value;
}

RawId LedgerReader::id() {
  RawId value;
  for (std::uint64_t& word : value.token) word = fixed();
  value.sequence = varint();
  return value;
}

void LedgerLog::rewriteAll(std::string& frames) {
  const std::uint64_t end = last_;
  while (!entries_.empty() && entries_.front()->position_ <= end) append(*entries_.front(), frames);
}

std::uint64_t LedgerLog::compact(std::size_t liveEntries, std::string& frames) {
  // These trade the length of a recovery against the bytes that are written again (`deliver`).
  constexpr std::uint64_t recordsPerEntry = 3;
  constexpr std::uint64_t slack = 32;
  constexpr std::size_t rewrittenPerFreshByte = 4;
  constexpr std::size_t maxDebt = std::size_t{1} << 20;
  debt_ -= std::min(debt_, rewrittenPerFreshByte * std::exchange(freshBytes_, 0));
  while (LedgerEntry* oldest = entries_.front()) {
    if (last_ - oldest->position_ <= recordsPerEntry * liveEntries + slack || debt_ >= maxDebt) {
      return oldest->position_ - 1;
    }
    debt_ += append(*oldest, frames);
  }
  return last_;
}

}  // namespace perdure::detail
