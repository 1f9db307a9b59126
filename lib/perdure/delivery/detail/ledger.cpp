#include "perdure/delivery/detail/ledger.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "perdure/journal/detail/write_batch.hpp"

namespace perdure::detail {
namespace {

// Bounds the work that a damaged record can ask for, and the size of a record.
constexpr std::uint64_t longestRange = 4096;
constexpr std::size_t sequencesPerRecord = 65536;

}  // namespace

Result<void> Ledger::replay(std::string_view record) {
  log.advance();
  LedgerReader reader(record);
  const std::uint64_t number = reader.varint();
  bool understood = false;
  switch (const auto tag = static_cast<LedgerTag>(std::min<std::uint64_t>(number, 255))) {
    case LedgerTag::Lost:
      if (record.size() != 1) break;
      return fail(ErrorCode::Corrupt,
                  fmt::format("ledger record {} is lost: to go on without it, salvage the damaged "
                              "journal with --accept-ledger-loss",
                              log.last()));
    case LedgerTag::Deliver:
    case LedgerTag::DeliverWithStanding:
      understood = replayDeliver(tag, reader);
      break;
    case LedgerTag::TokenDrawn:
    case LedgerTag::TokenReleased:
      understood = replayToken(tag, reader);
      break;
    case LedgerTag::Settle:
      understood = replaySettle(reader);
      break;
    case LedgerTag::Receipt:
    case LedgerTag::Rejection:
    case LedgerTag::PartlyDone:
    case LedgerTag::Release:
      understood = replayInbox(tag, reader);
      break;
    case LedgerTag::Schedule:
      understood = replaySchedule(reader);
      break;
    case LedgerTag::Unschedule:
      timers.remove(reader.rest());
      understood = true;
      break;
    case LedgerTag::Key:
    case LedgerTag::KeyPage:
    case LedgerTag::KeyFilter:
    case LedgerTag::KeyDirectory:
      understood = replayKeys(tag, reader);
      break;
  }
  if (understood && reader.ok() && reader.atEnd()) return {};
  return fail(ErrorCode::Corrupt,
              fmt::format("ledger record {} (kind {}) is malformed or from a newer release",
                          log.last(), number));
}

bool Ledger::replayDeliver(LedgerTag tag, LedgerReader& reader) {
  const bool ordinary = tag == LedgerTag::Deliver;
  const std::uint64_t generation = ordinary ? 0 : reader.varint();
  const std::uint64_t storedStage = ordinary ? 0 : reader.varint();
  const std::string_view reason = ordinary ? std::string_view() : reader.bytes();
  if (storedStage > static_cast<std::uint8_t>(StoredStage::PartlyCompensated)) return false;
  const RawId id = reader.id();
  const Timestamp created = reader.time();
  const Address destination(reader.bytes());
  const std::uint64_t type = reader.fixed();
  const std::string_view payload = reader.rest();
  if (!reader.ok() || !destination.valid() || id.sequence == 0) return false;
  Outgoing* delivery = outbox.findSequence(id.sequence);
  if (delivery == nullptr) {
    delivery = &outbox.add(outbox.laneTo(destination), id, type, created, payload);
  }
  delivery->generation = generation;
  const Outgoing::Stage stage = stageOf(static_cast<StoredStage>(storedStage));
  if (stage != Outgoing::Stage::Unsettled) outbox.setAside(*delivery, stage, reason);
  log.pin(*delivery);
  return true;
}

bool Ledger::replayToken(LedgerTag tag, LedgerReader& reader) {
  const Token token = reader.id().token;
  const Address destination(reader.rest());
  if (!reader.ok() || !destination.valid()) return false;
  LaneToken& entry = outbox.tokenOf(outbox.laneTo(destination), token);
  if (tag == LedgerTag::TokenDrawn) {
    log.pin(entry);
  } else if (entry.deliveries == 0) {
    outbox.erase(entry);
  } else {
    return false;
  }
  return true;
}

bool Ledger::replayKeys(LedgerTag tag, LedgerReader& reader) {
  if (tag != LedgerTag::KeyDirectory) {
    if (tag == LedgerTag::Key && keys != nullptr) keys->lastKey = log.last();
    reader.rest();
    return true;
  }
  std::optional<KeyDirectory> directory = KeyDirectory::read(reader);
  if (!directory) return false;
  directory->position = log.last();
  keys = directory->spans.empty() ? nullptr : std::make_unique<KeyDirectory>(std::move(*directory));
  return true;
}

[[gnu::noinline]] std::uint64_t Ledger::keepKeys(std::uint64_t trim, std::string& frames) {
  if (keys->position == 0 || log.last() - keys->position >= KeyDirectory::withinLast) {
    keys->replayAfter = trim;
    keys->write(frames);
    log.advance();
    keys->position = log.last();
  }
  return std::min(trim, keys->floor() - 1);
}

bool Ledger::replaySettle(LedgerReader& reader) {
  while (!reader.atEnd()) {
    const std::uint64_t first = reader.varint();
    const std::uint64_t count = reader.varint();
    if (count > longestRange) return false;
    for (std::uint64_t index = 0; index < count; ++index) {
      if (Outgoing* delivery = outbox.findSequence(first + index)) outbox.remove(*delivery);
    }
  }
  return true;
}

bool Ledger::replaySchedule(LedgerReader& reader) {
  const RawId id = reader.id();
  const Timestamp due = reader.time();
  const std::string_view key = reader.bytes();
  const std::uint64_t type = reader.fixed();
  const std::string_view payload = reader.rest();
  if (reader.ok()) log.pin(timers.set(key, id, due, type, payload));
  return true;
}

bool Ledger::replayInbox(LedgerTag tag, LedgerReader& reader) {
  const RawId id = reader.id();
  if (!reader.ok()) return false;
  if (tag == LedgerTag::Release) {
    inbox.release(id);
  } else if (tag == LedgerTag::Receipt) {
    log.pin(inbox.consume(id));
  } else {
    const Verdict verdict = tag == LedgerTag::Rejection ? Verdict::Rejected : Verdict::PartlyDone;
    log.pin(inbox.remember(id, verdict, reader.rest()));
  }
  return true;
}

void Ledger::writeSettled(std::span<const std::uint64_t> sequences, std::string& frames) {
  while (!sequences.empty()) {
    const auto part = sequences.first(std::min(sequences.size(), sequencesPerRecord));
    sequences = sequences.subspan(part.size());
    LedgerWriter writer(frames, LedgerTag::Settle);
    for (std::size_t index = 0; index < part.size();) {
      const std::uint64_t first = part[index];
      std::uint64_t count = 0;
      for (; index < part.size() && part[index] == first + count && count < longestRange; ++index) {
        ++count;
      }
      writer.varint(first).varint(count);
    }
    log.advance();
  }
}

void Ledger::writeReleased(const RawId& upTo, std::string& frames) {
  LedgerWriter(frames, LedgerTag::Release).id(upTo);
  log.advance();
}

void Ledger::writeTokenReleased(const LaneToken& token, std::string& frames) {
  LedgerWriter(frames, LedgerTag::TokenReleased)
      .id({0, token.token})
      .rest(token.lane.destination().bytes());
  log.advance();
}

void Ledger::writeUnscheduled(std::string_view key, std::string& frames) {
  LedgerWriter(frames, LedgerTag::Unschedule).rest(key);
  log.advance();
}

void Ledger::writeNothing(std::string& frames) {
  LedgerWriter(frames, LedgerTag::Settle).rest({});
  log.advance();
}

[[gnu::flatten]] std::uint64_t Ledger::compact(std::string& frames) {
  const std::uint64_t trim =
      log.compact(outbox.size() + outbox.tokens() + inbox.size() + timers.all().size(), frames);
  return keys == nullptr ? trim : keepKeys(trim, frames);
}

Timestamp Ledger::wake() const {
  if (outbox.stored() != 0) return atOnce;
  return std::max(atOnce, std::min({outbox.tokens() != 0 ? releasesDue : never, timers.earliest(),
                                    keys != nullptr ? keys->spans.front().expires : never}));
}

std::vector<std::uint64_t> Ledger::types() const {
  std::set<std::uint64_t> found;
  for (const Lane* lane = outbox.lanes().front(); lane != nullptr;
       lane = outbox.lanes().after(*lane)) {
    lane->forEach([&](const Outgoing& each) { found.insert(each.type); });
  }
  for (const auto& [key, durableTimer] : timers.all()) found.insert(durableTimer.type);
  return {found.begin(), found.end()};
}

}  // namespace perdure::detail
