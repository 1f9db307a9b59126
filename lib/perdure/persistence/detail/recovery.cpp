#include "perdure/persistence/detail/recovery.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>

#include "perdure/core/detail/logger.hpp"
#include "perdure/core/detail/probe.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/core/detail/transcode.hpp"
#include "perdure/delivery/detail/ledger.hpp"
#include "perdure/persistence/detail/durable_shard.hpp"
#include "perdure/persistence/detail/key_reads.hpp"
#include "perdure/persistence/detail/state_type.hpp"
#include "perdure/runtime/detail/wait_list.hpp"

namespace perdure::detail {
namespace {

/// The chunks of a range of records. Each is read while its predecessor is being used.
class ChunkSequence {
 public:
  ChunkSequence(Journal& journal, ActorKey key, Stream stream, std::uint64_t after,
                std::uint64_t last)
      : journal_(journal), key_(key), stream_(stream), next_(after + 1), last_(last) {}

  bool done() const { return next_ > last_; }

  Task<Result<Chunk>> next() {
    if (!ahead_) ahead_.emplace(read());
    if (!ahead_->ended) co_await ahead_->end.waitIgnoringCancellation("the journal");
    Result<Chunk> chunk = ahead_->task.await_resume();
    ahead_.reset();
    if (!chunk) co_return chunk;
    if (chunk->first != next_ || chunk->count == 0) {
      co_return fail(ErrorCode::Corrupt, fmt::format("records {} to {} are missing", next_, last_));
    }
    next_ += chunk->count;
    if (!done()) ahead_.emplace(read());
    co_return chunk;
  }

 private:
  /// Large enough to hide the trip to a reader thread, and small enough to stay in the cache until
  /// it is applied (`replay`).
  static constexpr std::size_t chunkBytes = std::size_t{256} << 10;

  struct ReadAhead final : Fiber {
    explicit ReadAhead(Task<Result<Chunk>> reading)
        : Fiber(currentScope()), task(std::move(reading)) {
      startNow(TaskAccess::handle(task));
    }
    void finished() override {
      ended = true;
      end.wakeAll();
    }
    Task<Result<Chunk>> task;
    WaitList end;
    bool ended = false;
  };

  Task<Result<Chunk>> read() {
    return journal_.read(std::string(key_.bytes()), stream_, next_, last_, chunkBytes);
  }

  Journal& journal_;
  ActorKey key_;
  Stream stream_;
  std::uint64_t next_;
  std::uint64_t last_;
  std::optional<ReadAhead> ahead_;
};

/// Consecutive events of one type are applied in one indirect call, up to this many (`replay`).
constexpr std::size_t eventsPerCall = 256;

tl::unexpected<Error> atEvent(std::uint64_t number, const Error& error) {
  return fail(error.code, fmt::format("event {}: {}", number, error.message));
}

tl::unexpected<Error> cutShort(std::uint64_t number) {
  return fail(ErrorCode::Corrupt, fmt::format("record {} is cut short", number));
}

}  // namespace

bool Recovery::isLasting(const Error& error) {
  return error.code == ErrorCode::Corrupt || error.code == ErrorCode::Invalid ||
         error.code == userThrew;
}

Task<Result<void>> Recovery::restoreState(const StateType& type, void* state) {
  type_ = &type;
  state_ = state;
  snapshotNumber_ = head_.purged;
  std::string problems;
  std::optional<std::string> unchecked;
  bool upgraded = false;
  for (const std::uint64_t number : head_.snapshots) {
    if (number == 0 || number < head_.trimmed.events) continue;
    auto loaded = co_await loadSnapshot(number, state);
    if (loaded) {
      snapshotNumber_ = number;
      snapshotSize_ = loaded->size;
      upgraded = loaded->upgraded;
      fellBack_ = fellBack_ || upgraded;
      unchecked = std::move(loaded->unchecked);
      break;
    }
    const Error& error = loaded.error();
    // Only what is wrong with the snapshot itself is a reason to do without it.
    if (error.code != ErrorCode::Corrupt && error.code != ErrorCode::Invalid) co_return fail(error);
    probe<"recovery: a snapshot is unusable">();
    problems += fmt::format("the snapshot at event {} is unusable: {}; ", number, error.message);
    fellBack_ = true;
  }
  if (snapshotNumber_ < head_.trimmed.events) {
    co_return fail(ErrorCode::Corrupt, fmt::format("{}events {} to {} are deleted", problems,
                                                   snapshotNumber_ + 1, head_.trimmed.events));
  }
  if (!problems.empty()) {
    shard_.logger().warning(fmt::format("{}: {}replaying from event {}", toString(key_), problems,
                                        snapshotNumber_ + 1));
  }
  if (unchecked) {
    auto checking = checkSnapshot(std::move(*unchecked), upgraded);
    PERDURE_CHECK(co_await checking);
  }
  invariant(snapshotNumber_ >= head_.trimmed.events && snapshotNumber_ <= head_.last.events,
            "a replay starts within the events that are stored");
  co_return co_await replayEvents(snapshotNumber_, head_.last.events, state);
}

Task<Result<Recovery::Decoder>> Recovery::decoderFor(const Schema& stored, Purpose purpose) {
  const EnumeratorPins::Choose choose = [this, purpose](const Schema& schema) {
    return chooseReading(*type_, schema, purpose);
  };
  const auto reading = co_await shard_.recoveryMemory().pins.read(shard_.journal(), stored, choose);
  co_return decoderOf(*type_, stored, purpose, reading);
}

Task<Result<Recovery::Loaded>> Recovery::loadSnapshot(std::uint64_t number, void* state) {
  if (number > head_.last.events) co_return fail(ErrorCode::Corrupt, "it is past the last event");
  PERDURE_TRY(Snapshot snapshot,
              co_await shard_.journal().loadSnapshot(std::string(key_.bytes()), number));
  PERDURE_TRY(const Decoder decoder, co_await decoderFor(*snapshot.type, Purpose::Snapshot));
  auto decoding = workOn<Loaded>(
      snapshot.payload.size(), [&] { return decodeSnapshot(std::move(snapshot), decoder, state); });
  co_return co_await decoding;
}

Task<void> Recovery::runWork(std::size_t bytes, std::function<void()> work) {
  return shard_.stateWorkers().run(bytes, std::move(work));
}

Result<Recovery::Loaded> Recovery::decodeSnapshot(Snapshot snapshot, Decoder decoder,
                                                  void* state) const {
  std::string_view bytes = snapshot.payload;
  const std::uint64_t stamp = takeStamp(bytes);
  std::string buffer;
  PERDURE_GET(bytes, transcode(*decoder.mapping, bytes, buffer));
  if (auto read = readSnapshot(*decoder.reader, bytes, state); !read) {
    if (read.error().code != userThrew) return fail(std::move(read).error());
    return fail(userThrew, fmt::format("loading the snapshot at event {} threw: {}",
                                       snapshot.number, read.error().message));
  }
  Loaded loaded{.size = snapshot.payload.size(),
                .upgraded = decoder.reader->type != type_->snapshot};
  if (!type_->history.checksSnapshots) return loaded;
  if (!loaded.upgraded) {
    if (stamp != type_->history.stamp()) loaded.unchecked = bytes;
  } else if (hasWholeHistory() && snapshot.type->types().front().version ==
                                      type_->snapshot->schema().types().front().version) {
    // A state that cannot be encoded is reported when its fresh snapshot is taken.
    if (auto encoded = encodeState(*type_->snapshot, state)) loaded.unchecked = std::move(*encoded);
  }
  return loaded;
}

Result<void> Recovery::readSnapshot(const Reader& reader, std::string_view bytes, void* state) {
  try {
    std::uint64_t done = 0;
    return reader.read(state, {&bytes, 1}, done);
  } catch (...) {
    return fail(userThrew, describe(std::current_exception()));
  }
}

Result<void> Recovery::applyKnown(std::string_view& frames, std::uint64_t& number,
                                  void* state) const {
  std::array<std::string_view, eventsPerCall> alike;
  std::string buffer;
  RecordView record;
  try {
    for (std::string_view rest = frames; takeRecord(rest, record); rest = frames) {
      const std::uint64_t type = record.type;
      const auto known =
          std::ranges::find(decoders_, type, &decltype(decoders_)::value_type::first);
      if (known == decoders_.end()) break;
      const auto [reader, mapping] = known->second;
      const std::size_t most = mapping->transcodes ? 1 : alike.size();
      std::size_t count = 0;
      do {
        alike[count++] = record.payload;
        frames = rest;
      } while (count < most && takeRecord(rest, record) && record.type == type);
      if (mapping->transcodes) {
        const auto bytes = transcode(*mapping, alike[0], buffer);
        if (!bytes) return atEvent(number, bytes.error());
        alike[0] = *bytes;
      }
      if (auto read = reader->read(state, {alike.data(), count}, number); !read) {
        return atEvent(number, read.error());
      }
    }
  } catch (...) {
    return atEvent(number, {userThrew, "apply threw: " + describe(std::current_exception())});
  }
  return {};
}

Task<Result<void>> Recovery::replayEvents(std::uint64_t after, std::uint64_t last, void* state) {
  ChunkSequence chunks(shard_.journal(), key_, Stream::Events, after, last);
  std::uint64_t number = after + 1;
  while (!chunks.done()) {
    const auto chunk = co_await chunks.next();
    if (!chunk) co_return atEvent(number, chunk.error());
    for (std::string_view frames = chunk->frames;;) {
      PERDURE_CHECK(applyKnown(frames, number, state));
      if (frames.empty()) break;
      RecordView record;
      if (std::string_view rest = frames; !takeRecord(rest, record)) co_return cutShort(number);
      const auto schema = co_await shard_.learnSchema(record.type);
      if (!schema) co_return atEvent(number, schema.error());
      const auto decoder = co_await decoderFor(**schema, Purpose::EventOrMessage);
      if (!decoder) co_return atEvent(number, decoder.error());
      decoders_.emplace_back(record.type, *decoder);
    }
    if (number != chunk->first + chunk->count) co_return cutShort(number);
  }
  co_return {};
}

Task<Result<void>> Recovery::restoreLedger(Ledger& ledger) {
  auto finding = startOfReplay(shard_.journal(), std::string(key_.bytes()), head_);
  PERDURE_TRY(const std::uint64_t after, co_await finding);
  ledger.log.skipTo(after);
  ChunkSequence chunks(shard_.journal(), key_, Stream::Ledger, after, head_.last.ledger);
  while (!chunks.done()) {
    PERDURE_TRY(const Chunk chunk, co_await chunks.next());
    RecordView record;
    for (std::string_view frames = chunk.frames; takeRecord(frames, record);) {
      PERDURE_CHECK(ledger.replay(record.payload));
    }
    if (ledger.log.last() + 1 != chunk.first + chunk.count)
      co_return cutShort(ledger.log.last() + 1);
  }
  ledger.replayed();
  for (const std::uint64_t type : ledger.types()) PERDURE_CHECK(co_await shard_.learnSchema(type));
  co_return {};
}

}  // namespace perdure::detail
