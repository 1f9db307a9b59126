// When and how a persistent actor saves its state, and deletes the events that a snapshot covers.
//
// The state already includes events that are not durable yet. A snapshot that was stored at once
// could outlive such an event, and recovery would then show a write that had failed. So the state
// is encoded at once, and stored only when every write that it includes has landed.
#pragma once

#include <cstddef>
#include <cstdint>

#include "perdure/journal/detail/journal.hpp"
#include "perdure/persistence/write.hpp"

namespace perdure::detail {

class DurableCell;
class Recovery;

/// A member of its cell. It is handed the cell on each call, which saves every actor a pointer.
class Snapshotter {
 public:
  /// A new incarnation has recovered.
  void resume(DurableCell& cell, const Recovery& recovery);
  bool isDue(std::uint64_t lastEvent) const { return lastEvent >= dueAt_; }
  /// Starts a task that saves one, unless there is such a task already.
  void saveIfDue(DurableCell& cell);

  Task<Result<void>> save(DurableCell& cell);
  Task<Result<void>> deleteEvents(DurableCell& cell, std::uint64_t upTo);

 private:
  Result<Snapshot> take(DurableCell& cell);
  /// `included` is the last write that the snapshot includes.
  Task<Result<void>> store(DurableCell& cell, Result<Snapshot> snapshot, Write included);
  Task<Result<void>> storeAutomatically(DurableCell& cell, Result<Snapshot> snapshot,
                                        Write included);
  static Task<Result<void>> deleteOnceRead(DurableCell& cell, std::uint64_t upTo);

  /// The event number of the newest snapshot that is known to be good, or of a purge.
  std::uint64_t newest_ = 0;
  std::uint64_t dueAt_ = 0;
  bool saving_ = false;
};

}  // namespace perdure::detail
