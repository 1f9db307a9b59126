#include "perdure/persistence/detail/snapshotter.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "perdure/core/detail/encoding_limit.hpp"
#include "perdure/core/detail/probe.hpp"
#include "perdure/persistence/detail/deferred_deletion.hpp"
#include "perdure/persistence/detail/durable_cell.hpp"
#include "perdure/persistence/detail/durable_shard.hpp"
#include "perdure/persistence/detail/reader_monitor.hpp"
#include "perdure/persistence/detail/recovery.hpp"
#include "perdure/runtime/sleep.hpp"

namespace perdure::detail {
namespace {

constexpr std::uint64_t noSnapshot = std::numeric_limits<std::uint64_t>::max();
/// A large state is saved less often than `snapshotEvery` says, so that its snapshots add at most
/// this many bytes to each event. Otherwise a growing state would cost quadratic time.
constexpr std::size_t snapshotBytesPerEvent = 256;

std::uint64_t snapshotDue(std::uint64_t last, std::size_t bytes, std::uint64_t every) {
  if (every == 0) return noSnapshot;
  return last + std::min(noSnapshot - last, std::max(every, bytes / snapshotBytesPerEvent));
}

tl::unexpected<Error> cannotDelete(const DurableCell& cell, const Error& error) {
  return fail(error.code,
              fmt::format("cannot delete the events of {}: {}", cell.name(), error.message));
}

}  // namespace

void Snapshotter::resume(DurableCell& cell, const Recovery& recovery) {
  saving_ = false;
  newest_ = recovery.snapshotNumber();
  large_ = recovery.snapshotSize() > largeStateBytes;
  if (cell.stateType().snapshot == nullptr) {
    dueAt_ = noSnapshot;
  } else if (recovery.fellBack()) {
    dueAt_ = 0;
  } else {
    dueAt_ = snapshotDue(newest_, recovery.snapshotSize(), cell.options().snapshotEvery);
  }
  saveIfDue(cell);
}

void Snapshotter::resumeEmpty(const DurableCell& cell) {
  saving_ = large_ = false;
  newest_ = cell.lastEventNumber();
  dueAt_ = cell.stateType().snapshot != nullptr
               ? snapshotDue(newest_, 0, cell.options().snapshotEvery)
               : noSnapshot;
}

Result<Snapshot> Snapshotter::begin(DurableCell& cell) {
  const StateType& stateType = cell.stateType();
  const ValueType* type = stateType.snapshot;
  if (type == nullptr) return fail(ErrorCode::Invalid, "its state has no PERDURE_RECORD");
  if (const Error* failure = cell.gate().failure()) return fail(*failure);
  const std::uint64_t last = cell.lastEventNumber();
  dueAt_ = snapshotDue(last, 0, cell.options().snapshotEvery);
  return Snapshot{last, &type->schema(), beginSnapshot(stateType.history.stamp())};
}

Result<Snapshot> Snapshotter::end(DurableCell& cell, Snapshot snapshot) {
  dueAt_ = snapshotDue(snapshot.number, snapshot.payload.size(), cell.options().snapshotEvery);
  large_ = snapshot.payload.size() > largeStateBytes;
  if (snapshot.payload.size() <= maxSnapshotSize) return snapshot;
  return fail(ErrorCode::TooLarge, fmt::format("its state takes {} bytes, and the limit is {} GiB",
                                               snapshot.payload.size(), maxSnapshotSize >> 30));
}

Snapshotter::Taken Snapshotter::take(DurableCell& cell) {
  if (large_ || encoding_) return std::nullopt;
  auto snapshot = begin(cell);
  if (!snapshot) return snapshot;
  try {
    const EncodingLimit limit(snapshot->payload, largeStateBytes);
    cell.stateType().snapshot->encode(cell.state(), snapshot->payload);
  } catch (const EncodingLimit::Exceeded&) {
    return std::nullopt;
  } catch (...) {
    return Result<Snapshot>(fail(ErrorCode::Invalid, describe(std::current_exception())));
  }
  return end(cell, std::move(*snapshot));
}

Task<Result<Snapshot>> Snapshotter::takeOnWorker(DurableCell& cell) {
  // Only a task that the pause does not cover can get here during one.
  while (encoding_) co_await sleep(std::chrono::milliseconds(1));
  PERDURE_TRY(Snapshot snapshot, begin(cell));
  large_ = true;
  PausedEncoding encoding(cell, snapshot.payload);
  auto running =
      cell.durableShard().stateWorkers().run(maxSnapshotSize, [&] { encoding.finish(); });
  try {
    co_await running;
    encoding.rethrow();
  } catch (const Cancelled& cancelled) {
    co_return fail(ErrorCode::Cancelled, cancelled.what());
  } catch (...) {
    co_return fail(ErrorCode::Invalid, describe(std::current_exception()));
  }
  co_return end(cell, std::move(snapshot));
}

[[gnu::noinline]] void Snapshotter::retire(DurableCell& cell, void* state) noexcept {
  if (!large_) return;
  large_ = false;
  StateWorkers& workers = cell.durableShard().stateWorkers();
  workers.finishEncoding(cell);
  try {
    if (const auto moveOut = cell.stateType().history.moveOut) workers.destroy(moveOut(state));
  } catch (...) {  // NOLINT(bugprone-empty-catch): it is then destroyed on this thread
  }
}

[[gnu::noinline]] void Snapshotter::saveIfDue(DurableCell& cell) {
  if (saving_ || !isDue(cell.lastEventNumber()) || cell.gate().failure() != nullptr) return;
  saving_ = true;
  cell.startTask(Handling::Role::Internal, storeAutomatically(cell, take(cell), cell.lastWrite()));
}

Task<Result<void>> Snapshotter::storeAutomatically(DurableCell& cell, Taken taken, Write included) {
  auto stored = co_await store(cell, std::move(taken), std::move(included));
  saving_ = false;
  // What was written meanwhile may call for another, and no further write may come.
  if (stored) saveIfDue(cell);
  if (cell.gate().failure() != nullptr) co_return {};  // the failed write has been reported
  co_return stored;
}

Task<Result<void>> Snapshotter::save(DurableCell& cell) {
  if (cell.stateType().snapshot != nullptr && cell.lastEventNumber() == 0) co_return {};
  auto storing = store(cell, take(cell), cell.lastWrite());
  co_return co_await storing;
}

Task<Result<void>> Snapshotter::store(DurableCell& cell, Taken taken, Write included) {
  const auto failed = [&](const Error& error) {
    probe<"snapshots: one cannot be saved">();
    return fail(error.code,
                fmt::format("cannot save a snapshot of {}: {}", cell.name(), error.message));
  };
  if (!taken) {
    auto encoded = co_await takeOnWorker(cell);
    taken.emplace(std::move(encoded));
    included = cell.lastWrite();
  }
  Result<Snapshot>& snapshot = *taken;
  if (!snapshot) co_return failed(snapshot.error());
  try {
    co_await included;
  } catch (const WriteFailed& failure) {
    co_return failed(failure.error());
  }
  const std::uint64_t number = snapshot->number;
  Journal& journal = cell.durableShard().journal();
  auto saving = journal.saveSnapshot(cell.key(), cell.epoch(), std::move(*snapshot));
  if (auto saved = co_await saving; !saved) co_return failed(saved.error());
  cell.shard().counters().snapshots.add();
  if (number <= newest_) co_return {};
  // Only up to the older snapshot, which with the events after it can stand in for the new one.
  const std::uint64_t older = std::exchange(newest_, number);
  if (cell.options().deleteEventsOnSnapshot) co_return co_await deleteOnceRead(cell, older);
  co_return {};
}

Task<Result<void>> Snapshotter::deleteOnceRead(DurableCell& cell, std::uint64_t upTo) {
  if (upTo == 0) co_return {};
  auto deleting =
      deleteEventsOnceRead(cell.durableShard().journal(), cell.key(), cell.epoch(), upTo);
  const Result<DeletionOutcome> outcome = co_await deleting;
  if (outcome != DeletionOutcome::Done) ReaderMonitor::wake(cell.shard().router());
  if (outcome) co_return {};
  co_return cannotDelete(cell, outcome.error());
}

Task<Result<void>> Snapshotter::deleteEvents(DurableCell& cell, std::uint64_t upTo) {
  if (upTo > newest_) {
    co_return fail(ErrorCode::Invalid,
                   fmt::format("cannot delete the events of {} up to {}: its snapshots cover only "
                               "those up to {}, so save one first",
                               cell.name(), upTo, newest_));
  }
  if (upTo == 0) co_return {};
  auto deleted =
      co_await cell.durableShard().journal().deleteEvents(cell.key(), cell.epoch(), upTo);
  if (deleted) co_return {};
  co_return cannotDelete(cell, deleted.error());
}

}  // namespace perdure::detail
