// Notices that `apply` has changed since a snapshot was made.
//
// A snapshot holds what the `apply` of its build made of the events. Once that is corrected, an
// actor that starts from the snapshot would keep the old result for good, while one that replays
// its events gets the new. So the first time that a build loads an actor whose snapshot is another
// build's, it replays events into a scratch state and compares. It then stores the snapshot again
// under its own stamp, corrected if need be, so that the next load costs no more than usual.
//
// A short history is replayed whole, which finds every difference. Of a long one, only the events
// between the two kept snapshots are, unless the state is already known to have changed.
//
// A snapshot that was read through an upgrade is checked only if every event is there. Without
// them, a difference may be no more than what the upgrade could not know. Nor is it checked if the
// state's version has changed too, which is how a user says that the upgrade is to decide.
#include <fmt/format.h>

#include <algorithm>

#include "perdure/core/detail/logger.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/core/detail/transcode.hpp"
#include "perdure/persistence/detail/durable_shard.hpp"
#include "perdure/persistence/detail/recovery.hpp"
#include "perdure/persistence/detail/state_type.hpp"

namespace perdure::detail {
namespace {

constexpr std::uint64_t longestHistoryCheckedWhole = 100'000;

}  // namespace

Result<std::string> Recovery::encodeState(const ValueType& type, const void* state) {
  try {
    std::string bytes;
    type.encode(state, bytes);
    return bytes;
  } catch (...) {
    return fail(ErrorCode::Invalid, describe(std::current_exception()));
  }
}

Task<Result<void>> Recovery::checkSnapshot(std::string stored, bool upgraded) {
  const bool complete = hasWholeHistory();
  const bool hasOlder = snapshotNumber_ == head_.snapshots[0] && head_.snapshots[1] != 0 &&
                        head_.snapshots[1] >= head_.trimmed.events;
  const std::uint64_t older = hasOlder ? head_.snapshots[1] : 0;
  if (!complete && !hasOlder) co_return {};

  auto& changed = shard_.recoveryMemory().changed;
  const bool olderFirst =
      snapshotNumber_ - head_.purged > longestHistoryCheckedWhole && !changed.contains(type_);
  bool differs = false;
  bool agrees = false;
  std::string obstacle = fmt::format("events 1 to {} are deleted", head_.trimmed.events);
  for (const bool fromOlder : {olderFirst, !olderFirst}) {
    if (agrees || !(fromOlder ? hasOlder : complete)) continue;
    std::shared_ptr<void> scratch = type_->history.makeScratch();
    auto replayed = co_await replayToSnapshot(older, fromOlder, scratch.get());
    if (snapshotSize_ > largeStateBytes) shard_.stateWorkers().destroy(std::move(scratch));
    if (!replayed) {
      if (!isLasting(replayed.error())) co_return fail(std::move(replayed).error());
      // The program may have given up the types of events that its snapshots cover.
      if (!fromOlder || !complete) obstacle = replayed.error().message;
      continue;
    }
    auto comparing = workOn<bool>(snapshotSize_, [&] {
      return sameValue(type_->snapshot->schema(), stored, replayed->newest);
    });
    PERDURE_TRY(agrees, co_await comparing);
    if (agrees) continue;
    differs = true;
    changed.insert(type_);
    if (fromOlder) continue;
    auto rebuilding = rebuildSnapshots(older, std::move(*replayed));
    co_return co_await rebuilding;
  }

  // A fresh snapshot follows an upgrade in any case.
  if (upgraded) co_return {};
  if (differs && !agrees) {
    // It keeps its stamp, so that every load says so until a newer snapshot takes its place.
    shard_.counters().staleSnapshots.add();
    shard_.logger().error(fmt::format(
        "{}: this build's apply disagrees with the snapshot at event {}, which cannot be rebuilt: "
        "{}. The actor goes on from that snapshot, with the old apply's result; to correct it, "
        "persist an event, or give the state a new PERDURE_VERSION and an upgrade",
        toString(key_), snapshotNumber_, obstacle));
    co_return {};
  }
  if (!agrees) {
    shard_.logger().warning(
        fmt::format("{}: the snapshot at event {} cannot be checked against this build's apply: {}",
                    toString(key_), snapshotNumber_, obstacle));
  }
  co_await replaceSnapshot(snapshotNumber_, stored);
  co_return {};
}

Task<Result<Recovery::Replayed>> Recovery::replayToSnapshot(std::uint64_t older, bool fromOlder,
                                                            void* scratch) {
  const auto encode = [&] {
    return workOn<std::string>(snapshotSize_,
                               [&] { return encodeState(*type_->snapshot, scratch); });
  };
  Replayed replayed;
  if (fromOlder) {
    PERDURE_CHECK(co_await loadSnapshot(older, scratch));
  } else if (older != 0) {
    PERDURE_CHECK(co_await replayEvents(head_.purged, older, scratch));
    PERDURE_TRY(replayed.older, co_await encode());
  }
  PERDURE_CHECK(co_await replayEvents(std::max(older, head_.purged), snapshotNumber_, scratch));
  PERDURE_TRY(replayed.newest, co_await encode());
  co_return replayed;
}

Task<Result<void>> Recovery::rebuildSnapshots(std::uint64_t older, Replayed replayed) {
  auto reading = workOn<void>(std::max(snapshotSize_, replayed.newest.size()), [&] {
    return readSnapshot(type_->readers.front(), replayed.newest, state_);
  });
  PERDURE_CHECK(co_await reading);
  snapshotSize_ = replayed.newest.size();
  shard_.counters().rebuiltSnapshots.add();
  shard_.logger().warning(fmt::format(
      "{}: this build's apply disagrees with the snapshot at event {}; the state is rebuilt from "
      "its events",
      toString(key_), snapshotNumber_));
  // The newest goes last: until it has this build's stamp, the next load checks again.
  bool replaced = true;
  if (older != 0) replaced = co_await replaceSnapshot(older, replayed.older);
  if (replaced) replaced = co_await replaceSnapshot(snapshotNumber_, replayed.newest);
  stale_ = !replaced;
  co_return {};
}

Task<bool> Recovery::replaceSnapshot(std::uint64_t number, std::string_view bytes) {
  Snapshot snapshot{number, &type_->snapshot->schema(), beginSnapshot(type_->history.stamp())};
  auto copying = runWork(bytes.size(), [&] { snapshot.payload.append(bytes); });
  co_await copying;
  auto saving =
      shard_.journal().saveSnapshot(std::string(key_.bytes()), head_.epoch, std::move(snapshot));
  const auto saved = co_await saving;
  if (!saved) {
    shard_.logger().warning(fmt::format("{}: cannot store the snapshot at event {} again: {}",
                                        toString(key_), number, saved.error().message));
  }
  co_return saved.has_value();
}

}  // namespace perdure::detail
