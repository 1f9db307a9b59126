#include "perdure/persistence/detail/key_reads.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "perdure/actor/detail/keyed_body.hpp"
#include "perdure/persistence/detail/durable_shard.hpp"

namespace perdure::detail {
namespace {

constexpr std::size_t keyChunkBytes = std::size_t{256} << 10U;
/// A ledger with fewer records is replayed whole, which spares a read.
constexpr std::uint64_t worthSkipping = 4 * KeyDirectory::withinLast;

tl::unexpected<Error> unusableRecord(std::uint64_t number) {
  return fail(ErrorCode::Corrupt, fmt::format("ledger record {} is lost or malformed", number));
}

bool takeTag(LedgerReader& reader, LedgerTag tag) {
  return reader.varint() == static_cast<std::uint8_t>(tag);
}

/// Calls `visit` with the number and the bytes of each record, for as long as it gives true.
template <class Visit>
Task<Result<void>> scanLedger(Journal& journal, std::string actor, std::uint64_t first,
                              std::uint64_t last, Visit& visit) {
  while (first <= last) {
    auto reading = journal.readKeptLedger(actor, first, last, keyChunkBytes);
    PERDURE_TRY(const Chunk chunk, co_await reading);
    if (chunk.first != first || chunk.count == 0) co_return unusableRecord(first);
    RecordView record;
    for (std::string_view frames = chunk.frames; takeRecord(frames, record); ++first) {
      if (!visit(first, record.payload)) co_return unusableRecord(first);
    }
    if (first != chunk.first + chunk.count) co_return unusableRecord(first);
  }
  co_return {};
}

}  // namespace

Task<Result<std::uint64_t>> startOfReplay(Journal& journal, std::string actor, Head head) {
  std::uint64_t after = head.trimmed.ledger;
  const std::uint64_t last = head.last.ledger;
  // An actor that has keys is listed in the wake index, to drop them.
  if (head.wake == never || last - after <= worthSkipping) co_return after;
  auto visit = [&after](std::uint64_t number, std::string_view bytes) {
    LedgerReader reader(bytes);
    if (!takeTag(reader, LedgerTag::KeyDirectory)) return true;
    const std::optional<KeyDirectory> directory = KeyDirectory::read(reader);
    if (!directory || directory->replayAfter >= number) return false;
    after = std::max(after, directory->replayAfter);
    return true;
  };
  PERDURE_CHECK(
      co_await scanLedger(journal, actor, last - KeyDirectory::withinLast + 1, last, visit));
  co_return after;
}

Answer answerIn(const KeyRecord& record, const Schema* replyType) {
  Answer answer;
  switch (record.outcome) {
    case KeyRecord::Outcome::Consumed:
      return Answer(partlyDone(
          "its write is stored, but its handler went on to wait, and was cut short before it "
          "answered"));
    case KeyRecord::Outcome::Error:
      return Answer({static_cast<ErrorCode>(record.type), std::string(record.payload)});
    case KeyRecord::Outcome::Reply:
      answer.value = std::make_unique<EncodedBody>(*replyType, record.payload);
      break;
    case KeyRecord::Outcome::Done:
      break;
  }
  return answer;
}

Task<Result<std::string>> KeyReads::read(std::uint64_t number, LedgerTag tag) {
  std::string body;
  auto visit = [&body, tag](std::uint64_t, std::string_view bytes) {
    LedgerReader reader(bytes);
    if (!takeTag(reader, tag)) return false;
    body = reader.rest();
    return true;
  };
  PERDURE_CHECK(co_await scanLedger(shard_.journal(), actor_, number, number, visit));
  co_return body;
}

Task<Result<void>> KeyReads::load(KeyIndex& index) {
  const std::uint64_t floor = directory_.floor();
  for (std::uint64_t filter = directory_.lastFilter; filter >= floor;) {
    PERDURE_TRY(const std::string bytes, co_await read(filter, LedgerTag::KeyFilter));
    LedgerReader reader(bytes);
    const std::optional<std::uint64_t> previous = index.loadSegment(filter, reader);
    if (!previous) co_return unusableRecord(filter);
    filter = *previous;
  }
  index.dropBefore(floor);
  auto visit = [&index](std::uint64_t number, std::string_view bytes) {
    LedgerReader reader(bytes);
    const std::uint64_t tag = reader.varint();
    if (tag == static_cast<std::uint8_t>(LedgerTag::Lost)) return false;
    if (tag != static_cast<std::uint8_t>(LedgerTag::Key)) return true;
    const std::optional<KeyRecord> record = KeyRecord::read(reader);
    if (record) index.add(record->key[0], number, bytes.size());
    return record.has_value();
  };
  co_return co_await scanLedger(shard_.journal(), actor_, std::max(floor, directory_.firstOpen),
                                directory_.lastKey, visit);
}

Task<Result<std::optional<KeyReads::Known>>> KeyReads::findIn(Token key,
                                                              std::vector<std::uint64_t> records) {
  for (const std::uint64_t number : records) {
    if (number < directory_.floor()) break;
    PERDURE_TRY(const std::string bytes, co_await read(number, LedgerTag::Key));
    LedgerReader reader(bytes);
    const std::optional<KeyRecord> record = KeyRecord::read(reader);
    if (!record) co_return unusableRecord(number);
    if (!sameToken(record->key, key)) continue;
    const Schema* replyType = nullptr;
    if (record->outcome == KeyRecord::Outcome::Reply) {
      PERDURE_TRY(replyType, co_await shard_.learnSchema(record->type));
    }
    co_return Known{record->message, answerIn(*record, replyType)};
  }
  co_return std::nullopt;
}

Task<Result<std::optional<KeyReads::Known>>> KeyReads::find(Token key,
                                                            std::vector<std::uint64_t> records,
                                                            std::vector<KeyIndex::Page> pages) {
  for (auto page = pages.begin();; ++page) {
    auto finding = findIn(key, records);
    auto found = co_await finding;
    if (!found || *found || page == pages.end()) co_return found;
    PERDURE_TRY(const std::string entries, co_await read(page->record, LedgerTag::KeyPage));
    records = page->recordsOf(key[0], entries);
  }
}

}  // namespace perdure::detail
