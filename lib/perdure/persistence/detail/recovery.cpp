#include "perdure/persistence/detail/recovery.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>

#include "perdure/core/detail/logger.hpp"
#include "perdure/delivery/detail/ledger.hpp"
#include "perdure/persistence/detail/durable_shard.hpp"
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

Result<const Reader*> readerFor(const Schema& stored, const StateType& type, bool ofSnapshot) {
  Error why(ErrorCode::Invalid,
            fmt::format("its type {} (version {:016x}) is not {} in State::Upgrades", stored.name(),
                        stored.fingerprint(),
                        ofSnapshot ? "the state's, nor is it" : "in State::Events, nor"));
  for (const Reader& reader : type.readers) {
    if (reader.ofSnapshot == ofSnapshot && &reader.schema() == &stored) return &reader;
  }
  bool named = false;
  for (const Reader& reader : type.readers) {
    if (reader.ofSnapshot != ofSnapshot || reader.schema().name() != stored.name()) continue;
    const auto fits = (ofSnapshot ? checkMatches : checkReadable)(stored, reader.schema());
    if (fits) return &reader;
    if (std::exchange(named, true)) continue;
    why.message = fmt::format("its type {} (version {:016x}) has changed: {}", stored.name(),
                              stored.fingerprint(), fits.error().message);
  }
  return fail(std::move(why));
}

tl::unexpected<Error> atEvent(std::uint64_t number, const Error& error) {
  return fail(error.code, fmt::format("event {}: {}", number, error.message));
}

tl::unexpected<Error> cutShort(std::uint64_t number) {
  return fail(ErrorCode::Corrupt, fmt::format("record {} is cut short", number));
}

}  // namespace

Task<Result<void>> Recovery::restoreState(const StateType& type, void* state) {
  type_ = &type;
  state_ = state;
  std::string problems;
  for (const std::uint64_t number : head_.snapshots) {
    if (number == 0 || number < head_.trimmed.events || snapshotNumber_ != 0) continue;
    const auto loaded = co_await loadSnapshot(number);
    if (loaded) continue;
    const Error& error = loaded.error();
    // Only what is wrong with the snapshot itself is a reason to do without it.
    if (error.code != ErrorCode::Corrupt && error.code != ErrorCode::Invalid) co_return loaded;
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
  co_return co_await replayEvents();
}

Task<Result<void>> Recovery::loadSnapshot(std::uint64_t number) {
  if (number > head_.last.events) co_return fail(ErrorCode::Corrupt, "it is past the last event");
  PERDURE_TRY(const Snapshot snapshot,
              co_await shard_.journal().loadSnapshot(std::string(key_.bytes()), number));
  PERDURE_TRY(const Reader* reader, readerFor(*snapshot.type, *type_, true));
  try {
    const std::string_view payload = snapshot.payload;
    std::uint64_t done = 0;
    PERDURE_CHECK(reader->read(state_, {&payload, 1}, done));
  } catch (...) {
    co_return fail(userThrew, fmt::format("loading the snapshot at event {} threw: {}", number,
                                          describe(std::current_exception())));
  }
  snapshotNumber_ = number;
  snapshotSize_ = snapshot.payload.size();
  fellBack_ = fellBack_ || reader != type_->readers.data();
  co_return {};
}

Result<void> Recovery::applyKnown(std::string_view& frames, std::uint64_t& number) const {
  std::array<std::string_view, 256> alike;
  RecordView record;
  try {
    for (std::string_view rest = frames; takeRecord(rest, record); rest = frames) {
      const std::uint64_t type = record.type;
      const auto known = std::ranges::find(readers_, type, &decltype(readers_)::value_type::first);
      if (known == readers_.end()) break;
      std::size_t count = 0;
      do {
        alike[count++] = record.payload;
        frames = rest;
      } while (count < alike.size() && takeRecord(rest, record) && record.type == type);
      if (auto read = known->second->read(state_, {alike.data(), count}, number); !read) {
        return atEvent(number, read.error());
      }
    }
  } catch (...) {
    return atEvent(number, {userThrew, "apply threw: " + describe(std::current_exception())});
  }
  return {};
}

Task<Result<void>> Recovery::replayEvents() {
  ChunkSequence chunks(shard_.journal(), key_, Stream::Events, snapshotNumber_, head_.last.events);
  std::uint64_t number = snapshotNumber_ + 1;
  while (!chunks.done()) {
    const auto chunk = co_await chunks.next();
    if (!chunk) co_return atEvent(number, chunk.error());
    for (std::string_view frames = chunk->frames;;) {
      PERDURE_CHECK(applyKnown(frames, number));
      if (frames.empty()) break;
      RecordView record;
      if (std::string_view rest = frames; !takeRecord(rest, record)) co_return cutShort(number);
      const auto schema = co_await shard_.learnSchema(record.type);
      if (!schema) co_return atEvent(number, schema.error());
      const auto reader = readerFor(**schema, *type_, false);
      if (!reader) co_return atEvent(number, reader.error());
      readers_.emplace_back(record.type, *reader);
    }
    if (number != chunk->first + chunk->count) co_return cutShort(number);
  }
  co_return {};
}

Task<Result<void>> Recovery::restoreLedger(Ledger& ledger) {
  ChunkSequence chunks(shard_.journal(), key_, Stream::Ledger, head_.trimmed.ledger,
                       head_.last.ledger);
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
