#include "perdure/delivery/detail/ledger_log.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <protozero/varint.hpp>
#include <utility>

#include "perdure/journal/detail/records.hpp"

namespace perdure::detail {

LedgerWriter::LedgerWriter(std::string& frames, LedgerTag tag)
    : frames_(frames), start_(beginRecord(frames, 0)) {
  frames_.push_back(static_cast<char>(tag));
}

LedgerWriter::~LedgerWriter() { endRecord(frames_, start_); }

LedgerWriter& LedgerWriter::varint(std::uint64_t value) {
  protozero::write_varint(std::back_inserter(frames_), value);
  return *this;
}

LedgerWriter& LedgerWriter::fixed(std::uint64_t value) {
  frames_.append(reinterpret_cast<const char*>(&value), sizeof value);
  return *this;
}

LedgerWriter& LedgerWriter::id(const RawId& value) {
  std::array<char, sizeof value.token + protozero::max_varint_length> bytes;
  std::memcpy(bytes.data(), value.token.data(), sizeof value.token);
  const int size = protozero::add_varint_to_buffer(&bytes[sizeof value.token], value.sequence);
  return rest({bytes.data(), sizeof value.token + size});
}

LedgerWriter& LedgerWriter::rest(std::string_view value) {
  frames_.append(value);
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
