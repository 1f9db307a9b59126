#include "perdure/delivery/detail/key_records.hpp"

#include <xxhash.h>

namespace perdure::detail {

MessagePrint MessagePrint::of(const Schema& type, std::string_view bytes) {
  const std::string_view name = type.name();
  return {static_cast<std::uint32_t>(XXH3_64bits(name.data(), name.size())),
          static_cast<std::uint32_t>(type.fingerprint()), XXH3_64bits(bytes.data(), bytes.size())};
}

void KeyRecord::write(std::string& frames) const {
  LedgerWriter writer(frames, LedgerTag::Key);
  writer.fixed(key[0]).fixed(key[1]);
  writer.fixed(std::uint64_t{message.version} << 32U | message.name).fixed(message.bytes);
  writer.varint(static_cast<std::uint8_t>(outcome));
  if (outcome == Outcome::Reply || outcome == Outcome::Error) writer.fixed(type).rest(payload);
}

std::optional<KeyRecord> KeyRecord::read(LedgerReader& reader) {
  KeyRecord record;
  for (std::uint64_t& word : record.key) word = reader.fixed();
  const std::uint64_t type = reader.fixed();
  record.message = {static_cast<std::uint32_t>(type), static_cast<std::uint32_t>(type >> 32U),
                    reader.fixed()};
  const std::uint64_t outcome = reader.varint();
  if (outcome > static_cast<std::uint8_t>(Outcome::Error)) return std::nullopt;
  record.outcome = static_cast<Outcome>(outcome);
  if (record.outcome == Outcome::Reply || record.outcome == Outcome::Error) {
    record.type = reader.fixed();
    record.payload = reader.rest();
  }
  const bool badCode = record.outcome == Outcome::Error &&
                       record.type > static_cast<std::uint64_t>(ErrorCode::Invalid);
  if (!reader.ok() || !reader.atEnd() || badCode) return std::nullopt;
  return record;
}

void KeyDirectory::write(std::string& frames) const {
  LedgerWriter writer(frames, LedgerTag::KeyDirectory);
  writer.varint(replayAfter).varint(firstOpen).varint(lastKey).varint(lastFilter);
  for (const Span& span : spans) writer.varint(span.first).time(span.expires);
}

std::optional<KeyDirectory> KeyDirectory::read(LedgerReader& reader) {
  KeyDirectory directory;
  directory.replayAfter = reader.varint();
  directory.firstOpen = reader.varint();
  directory.lastKey = reader.varint();
  directory.lastFilter = reader.varint();
  for (std::uint64_t previous = 0; !reader.atEnd();) {
    const std::uint64_t first = reader.varint();
    if (first <= std::exchange(previous, first)) return std::nullopt;
    directory.spans.push_back({first, reader.time()});
  }
  if (!reader.ok()) return std::nullopt;
  return directory;
}

}  // namespace perdure::detail
