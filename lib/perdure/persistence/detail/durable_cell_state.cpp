// How a persistent actor's state is recovered, saved and cut loose from its history.
#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "perdure/core/detail/logger.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/persistence/detail/durable_cell.hpp"
#include "perdure/persistence/detail/durable_shard.hpp"
#include "perdure/persistence/detail/ledger_manager.hpp"
#include "perdure/persistence/detail/recovery.hpp"

namespace perdure::detail {
namespace {

constexpr std::uint64_t noSnapshot = std::numeric_limits<std::uint64_t>::max();
constexpr std::size_t snapshotBytesPerEvent = 256;

std::uint64_t snapshotDue(std::uint64_t last, std::size_t bytes, std::uint64_t every) {
  if (every == 0) return noSnapshot;
  return last + std::min(noSnapshot - last, std::max(every, bytes / snapshotBytesPerEvent));
}

}  // namespace

Task<Result<void>> DurableCell::load() {
  if (std::exchange(unloading_, false)) home().unloader().reloaded();
  auto recovered = co_await recover();
  if (recovered) co_return {};
  // A lost race with a deletion gives NotFound, and the next attempt reads the new head.
  const ErrorCode code = recovered.error().code;
  const bool lasting =
      code == ErrorCode::Corrupt || code == ErrorCode::Invalid || code == ErrorCode::Stopped;
  fault({code, fmt::format("cannot recover {}: {}", name(), recovered.error().message)},
        lasting                       ? Blame::Hopeless
        : code == Recovery::userThrew ? Blame::Actor
                                      : Blame::Journal);
  co_return recovered;
}

Task<Result<void>> DurableCell::recover() {
  PERDURE_CHECK(home().sharedJournal());
  DurableShard::Permit permit(home());
  co_await permit.acquire();
  const Duration began = shard().scheduler().platform().monotonic();

  PERDURE_TRY(const Head head, co_await home().journal().head(key()));
  epoch_ = head.epoch;
  last_ = head.last;
  wake_ = head.wake;
  construct();
  Recovery recovery(home(), target()->key(), head);
  if (head.last.events != 0) PERDURE_CHECK(co_await recovery.restoreState(stateType(), state()));
  if (head.last.ledger != head.trimmed.ledger) {
    openLedger(head.trimmed.ledger);
    PERDURE_CHECK(co_await recovery.restoreLedger(ledgerManager_->ledger));
    ledgerManager_->recovered();
  }

  writable_ = true;
  snapshotAt_ = recovery.snapshotNumber();
  nextSnapshotAt_ = noSnapshot;
  if (stateType().snapshot != nullptr) {
    nextSnapshotAt_ = recovery.fellBack() ? 0
                                          : snapshotDue(snapshotAt_, recovery.snapshotSize(),
                                                        options().snapshotEvery);
  }
  if (last_.events >= nextSnapshotAt_) snapshotIfDue();
  Counters& counters = shard().counters();
  counters.recoveries.add();
  counters.recoveryNanoseconds.add((shard().scheduler().platform().monotonic() - began).count());
  co_return {};
}

Result<Snapshot> DurableCell::takeSnapshot() {
  const ValueType* type = stateType().snapshot;
  if (type == nullptr) return fail(ErrorCode::Invalid, "its state has no PERDURE_RECORD");
  if (const Error* failure = gate().failure()) return fail(*failure);
  const std::uint64_t every = options().snapshotEvery;
  nextSnapshotAt_ = snapshotDue(last_.events, 0, every);
  Snapshot snapshot{last_.events, &type->schema(), beginSnapshot(stateType().history.stamp())};
  try {
    type->encode(state(), snapshot.payload);
  } catch (...) {
    return fail(ErrorCode::Invalid, describe(std::current_exception()));
  }
  nextSnapshotAt_ = snapshotDue(last_.events, snapshot.payload.size(), every);
  if (snapshot.payload.size() <= maxSnapshotSize) return snapshot;
  return fail(ErrorCode::TooLarge, fmt::format("its state takes {} bytes, and the limit is {} GiB",
                                               snapshot.payload.size(), maxSnapshotSize >> 30));
}

[[gnu::noinline]] void DurableCell::snapshotIfDue() {
  if (snapshotting_ || last_.events < nextSnapshotAt_ || gate().failure() != nullptr) return;
  snapshotting_ = true;
  runBeside(Handling::Role::Internal,
            storeAutomatically(takeSnapshot(), Write(*this, gate().issued())));
}

Task<Result<void>> DurableCell::storeAutomatically(Result<Snapshot> snapshot, Write included) {
  auto stored = co_await storeSnapshot(std::move(snapshot), std::move(included));
  snapshotting_ = false;
  // What was written meanwhile may call for another, and no further write may come.
  if (stored) snapshotIfDue();
  if (gate().failure() != nullptr) co_return {};  // which has been reported
  co_return stored;
}

Task<Result<void>> DurableCell::saveSnapshot() {
  if (stateType().snapshot != nullptr && last_.events == 0) co_return {};
  auto storing = storeSnapshot(takeSnapshot(), Write(*this, gate().issued()));
  co_return co_await storing;
}

Task<Result<void>> DurableCell::storeSnapshot(Result<Snapshot> snapshot, Write included) {
  const auto failed = [&](const Error& error) {
    return fail(error.code, fmt::format("cannot save a snapshot of {}: {}", name(), error.message));
  };
  if (!snapshot) co_return failed(snapshot.error());
  included.turn_ = Write::Turn::Kept;
  try {
    co_await included;
  } catch (const WriteFailed& failure) {
    co_return failed(failure.error());
  }
  const std::uint64_t number = snapshot->number;
  auto saving = home().journal().saveSnapshot(key(), epoch_, std::move(*snapshot));
  if (auto saved = co_await saving; !saved) co_return failed(saved.error());
  shard().counters().snapshots.add();
  if (number <= snapshotAt_) co_return {};
  const std::uint64_t older = std::exchange(snapshotAt_, number);
  if (options().deleteEventsOnSnapshot) co_return co_await deleteEvents(older);
  co_return {};
}

Task<Result<void>> DurableCell::deleteEvents(std::uint64_t upTo) {
  if (upTo > snapshotAt_) {
    co_return fail(ErrorCode::Invalid,
                   fmt::format("cannot delete the events of {} up to {}: its snapshots cover only "
                               "those up to {}, so save one first",
                               name(), upTo, snapshotAt_));
  }
  if (upTo == 0) co_return {};
  auto deleted = co_await home().journal().deleteEvents(key(), epoch_, upTo);
  if (deleted) co_return {};
  co_return fail(deleted.error().code, fmt::format("cannot delete the events of {}: {}", name(),
                                                   deleted.error().message));
}

}  // namespace perdure::detail
