// Reads what one actor has stored as this build would, without the actor.
//
// A recovery stops at its first error, skips what a snapshot covers, and may write. This reads all
// that there is, as it streams past, snapshots first, and goes on after a problem.
//
// An event is applied only to the state that the events before it made, since `apply` may rely on
// that. Where there is no such state, because earlier events are deleted or unreadable, the event
// is decoded and upgraded but not applied. The newest readable snapshot then gives a state again.
#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "perdure/delivery/detail/ledger.hpp"
#include "perdure/journal/archive/archive.hpp"
#include "perdure/system/detail/check/check_context.hpp"

namespace perdure::detail {

/// Its errors are damage. What this build cannot read is a problem in the context's report.
class ActorChecker {
 public:
  ActorChecker(CheckContext& context, ActorKey key, const Head& head);

  /// In this order.
  Result<void> addSnapshot(const SnapshotPart& part);
  Result<void> addRecords(Stream stream, const Chunk& chunk);
  Result<void> finish();

  ActorKey key() const { return ActorKey(key_); }
  void report(StoreProblem problem);
  /// For a message that is on its way to `destination`.
  void checkDelivery(Address destination, BodyPtr message);

 private:
  using Part = StoreProblem::Part;

  Result<void> loadSnapshot(std::uint64_t number, const Schema& stored);
  void beginEvents();
  /// Goes on from the snapshot, if the events up to `number` have brought it there.
  void reach(std::uint64_t number);
  Result<void> readEvent(const Schema& stored, std::string_view bytes);
  Result<void> checkLedger();
  void runAddedChecks();
  /// Only the first problem of each part and type counts, since the rest would say the same.
  void reportOnce(Part part, std::string_view type, std::string reason, bool onlyHistory = false);

  CheckContext& context_;
  const std::string key_;
  const Head head_;
  const std::shared_ptr<const Kind> kind_;
  /// Null unless it is hosted as a persistent actor.
  const StateType* const type_;
  std::vector<const ValueType*> eventTypes_;

  std::string snapshotBytes_;
  std::vector<StoreProblem> snapshotProblems_;
  /// The state in the newest readable snapshot, and the event at which a recovery would start.
  std::shared_ptr<void> snapshot_;
  std::uint64_t start_;
  /// Whether a recovery would prefer what the events make to that snapshot.
  bool eventsDecide_ = true;

  bool eventsBegun_ = false;
  /// Null while no state is known.
  std::shared_ptr<void> state_;
  Ledger ledger_;
  std::set<std::tuple<Part, std::string, bool>> reported_;
};

}  // namespace perdure::detail
