#include "perdure/persistence/detail/stored_actor.hpp"

#include <fmt/format.h>

#include <unordered_map>

#include "perdure/core/detail/propagate.hpp"
#include "perdure/core/detail/transcode.hpp"
#include "perdure/persistence/detail/key_reads.hpp"
#include "perdure/persistence/detail/recovery.hpp"
#include "perdure/runtime/offload.hpp"
#include "perdure/runtime/sleep.hpp"

namespace perdure::detail {
namespace {

/// How much is replayed between two waits, and the most that is worked on without another thread.
constexpr std::size_t storedBytesAtOnce = std::size_t{256} << 10;
constexpr int attemptsBesideWriter = 8;

tl::unexpected<Error> ofActor(std::string_view key, const Error& error) {
  if (error.code != ErrorCode::NotFound) {
    return fail(error.code, fmt::format("{}: {}", toString(ActorKey(key)), error.message));
  }
  return fail(
      ErrorCode::Unavailable,
      fmt::format("{} changes faster than it can be read: try again", toString(ActorKey(key))));
}

Task<void> workOnStored(std::size_t bytes, const std::function<void()>& work) {
  if (bytes <= storedBytesAtOnce) co_return work();
  co_await offload(work);
}

/// At least one record.
Task<Result<Chunk>> readAfter(Journal& journal, const std::string& key, Stream stream,
                              std::uint64_t after, std::uint64_t last) {
  co_await yield();  // a journal's reads cannot be cancelled
  auto reading = stream == Stream::Ledger
                     ? journal.readKeptLedger(key, after + 1, last, storedBytesAtOnce)
                     : journal.read(key, stream, after + 1, last, storedBytesAtOnce);
  PERDURE_TRY(Chunk chunk, co_await reading);
  if (chunk.count != 0) co_return chunk;
  co_return fail(ErrorCode::Corrupt, fmt::format("records {} to {} are missing", after + 1, last));
}

Task<Result<void>> lookOnce(Journal& journal, const std::string& key, const Head& head,
                            const std::function<void(Ledger&)>& look, std::uint64_t mostRecords) {
  auto finding = startOfReplay(journal, key, head);
  PERDURE_TRY(const std::uint64_t after, co_await finding);
  if (head.last.ledger - after > mostRecords) {
    co_return fail(ErrorCode::TooLarge, "its ledger is too long");
  }
  auto ledger = std::make_unique<Ledger>(after);
  std::size_t bytes = 0;
  while (ledger->log.last() < head.last.ledger) {
    auto reading = readAfter(journal, key, Stream::Ledger, ledger->log.last(), head.last.ledger);
    PERDURE_TRY(const Chunk chunk, co_await reading);
    PERDURE_CHECK(replayChunk(*ledger, chunk));
    bytes += chunk.frames.size();
  }
  const std::function<void()> finish = [&] {
    ledger->replayed();
    look(*ledger);
    ledger.reset();
  };
  co_await workOnStored(bytes, finish);
  co_return {};
}

Result<StateDecoder> plainDecoder(const StateType& type, const Schema& stored, Purpose purpose) {
  return decoderOf(type, stored, purpose, chooseReading(type, stored, purpose));
}

Task<Result<std::shared_ptr<void>>> stateInSnapshot(Journal& journal, const std::string& key,
                                                    std::uint64_t number, const StateType& type) {
  auto loading = journal.loadSnapshot(key, number);
  PERDURE_TRY(const Snapshot snapshot, co_await loading);
  PERDURE_TRY(const StateDecoder decoder, plainDecoder(type, *snapshot.type, Purpose::Snapshot));
  std::string_view bytes = snapshot.payload;
  takeStamp(bytes);
  std::shared_ptr<void> state = type.history.makeScratch();
  Result<void> read;
  const std::function<void()> decode = [&] { read = readInto(state.get(), decoder, bytes); };
  co_await workOnStored(bytes.size(), decode);
  PERDURE_CHECK(read);
  co_return state;
}

Task<Result<void>> replayStored(Journal& journal, const std::string& key, std::uint64_t last,
                                const StateType& type, StoredState& stored) {
  std::unordered_map<std::uint64_t, StateDecoder> decoders;
  while (stored.lastEvent < last) {
    auto reading = readAfter(journal, key, Stream::Events, stored.lastEvent, last);
    PERDURE_TRY(const Chunk chunk, co_await reading);
    RecordView event;
    for (std::string_view frames = chunk.frames; takeRecord(frames, event); ++stored.lastEvent) {
      if (!decoders.contains(event.type)) {
        PERDURE_TRY(const Schema* schema, co_await journal.schema(event.type));
        PERDURE_TRY(decoders[event.type], plainDecoder(type, *schema, Purpose::EventOrMessage));
      }
      const Result<void> read = readInto(stored.state.get(), decoders[event.type], event.payload);
      if (read) continue;
      co_return fail(read.error().code,
                     fmt::format("event {}: {}", stored.lastEvent + 1, read.error().message));
    }
    if (stored.lastEvent + 1 != chunk.first + chunk.count) {
      co_return fail(ErrorCode::Corrupt,
                     fmt::format("event {} is cut short", stored.lastEvent + 1));
    }
  }
  co_return {};
}

Task<Result<StoredState>> readStateOnce(Journal& journal, const std::string& key, const Head& head,
                                        const StateType& type) {
  StoredState stored{type.history.makeScratch(), head.purged};
  Error problem(ErrorCode::Corrupt, "it has no snapshot");
  for (const std::uint64_t number : head.snapshots) {
    if (number == 0 || number < head.trimmed.events) continue;
    Result<std::shared_ptr<void>> state = co_await stateInSnapshot(journal, key, number, type);
    if (state) {
      stored = {std::move(*state), number};
      break;
    }
    problem = state.error();
    if (problem.code != ErrorCode::Corrupt && problem.code != ErrorCode::Invalid) {
      co_return fail(problem);
    }
  }
  if (stored.lastEvent < head.trimmed.events) {
    co_return fail(problem.code, fmt::format("events up to {} are deleted, and {}",
                                             head.trimmed.events, problem.message));
  }
  PERDURE_CHECK(co_await replayStored(journal, key, head.last.events, type, stored));
  co_return stored;
}

}  // namespace

Result<std::string> storedKey(std::string_view kind, std::string_view id) {
  if (kind.size() <= maxKindSize && !id.empty() && id.size() <= maxNameSize) {
    return ActorKey::make(kind, id);
  }
  return fail(ErrorCode::Invalid, fmt::format("an id has 1 to {} bytes, and a kind at most {}",
                                              maxNameSize, maxKindSize));
}

Result<void> replayChunk(Ledger& ledger, const Chunk& chunk) {
  RecordView record;
  for (std::string_view frames = chunk.frames; takeRecord(frames, record);) {
    PERDURE_DO(ledger.replay(record.payload));
  }
  if (ledger.log.last() + 1 == chunk.first + chunk.count) return {};
  return fail(ErrorCode::Corrupt,
              fmt::format("ledger record {} is cut short", ledger.log.last() + 1));
}

std::vector<const Outgoing*> deliveriesIn(const Ledger& ledger) {
  std::vector<const Outgoing*> deliveries;
  const auto& lanes = ledger.outbox.lanes();
  for (const Lane* lane = lanes.front(); lane != nullptr; lane = lanes.after(*lane)) {
    lane->forEach([&](const Outgoing& each) { deliveries.push_back(&each); });
  }
  return deliveries;
}

Result<void> readInto(void* state, const StateDecoder& decoder, std::string_view stored) {
  std::string buffer;
  PERDURE_GET(const std::string_view bytes, transcode(*decoder.mapping, stored, buffer));
  try {
    std::uint64_t done = 0;
    return decoder.reader->read(state, {&bytes, 1}, done);
  } catch (...) {
    return fail(Recovery::userThrew, "the program threw: " + describe(std::current_exception()));
  }
}

Task<Result<void>> lookAtLedger(Journal& journal, std::string key, Head head,
                                const std::function<void(Ledger&)>& look,
                                std::uint64_t mostRecords) {
  for (int attempt = 1;; ++attempt) {
    const Result<void> looked = co_await lookOnce(journal, key, head, look, mostRecords);
    if (looked) co_return {};
    if (looked.error().code != ErrorCode::NotFound || attempt == attemptsBesideWriter) {
      co_return ofActor(key, looked.error());
    }
    auto reading = journal.head(key);
    PERDURE_TRY(head, co_await reading);
  }
}

Task<Result<StoredState>> readStoredState(Journal& journal, std::string key,
                                          const StateType& type) {
  for (int attempt = 1;; ++attempt) {
    auto reading = journal.head(key);
    PERDURE_TRY(const Head head, co_await reading);
    Result<StoredState> stored = co_await readStateOnce(journal, key, head, type);
    if (stored) co_return stored;
    if (stored.error().code != ErrorCode::NotFound || attempt == attemptsBesideWriter) {
      co_return ofActor(key, stored.error());
    }
  }
}

}  // namespace perdure::detail
