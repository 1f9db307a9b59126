// When and how a persistent actor saves its state, and deletes the events that a snapshot covers.
//
// The state already includes events that are not durable yet. A snapshot that was stored at once
// could outlive such an event, and recovery would then show a write that had failed. So the state
// is encoded at once, and stored only when every write that it includes has landed. A large state
// is encoded on another thread: see state_workers.hpp.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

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
  /// The same for one that has not read its state, and is about to purge it.
  void resumeEmpty(const DurableCell& cell);
  bool isDue(std::uint64_t lastEvent) const { return lastEvent >= dueAt_; }
  /// Starts a task that saves one, unless there is such a task already.
  void saveIfDue(DurableCell& cell);

  Task<Result<void>> save(DurableCell& cell);
  Task<Result<void>> deleteEvents(DurableCell& cell, std::uint64_t upTo);

  /// `state` is about to be destroyed or purged. If it is large, a worker gets its contents.
  void retire(DurableCell& cell, void* state) noexcept;

  /// Whether the state was large when it was last saved or loaded.
  bool isLarge() const { return large_; }
  /// Whether a PausedEncoding exists for the actor.
  bool isEncoding() const { return encoding_; }
  void setEncoding(bool encoding) { encoding_ = encoding; }

 private:
  /// Nothing if the state is too large to be encoded on this thread.
  using Taken = std::optional<Result<Snapshot>>;

  Taken take(DurableCell& cell);
  Task<Result<Snapshot>> takeOnWorker(DurableCell& cell);
  /// A snapshot that still lacks its state.
  Result<Snapshot> begin(DurableCell& cell);
  Result<Snapshot> end(DurableCell& cell, Snapshot snapshot);
  /// `included` is the last write that the snapshot includes, if it has been taken.
  Task<Result<void>> store(DurableCell& cell, Taken snapshot, Write included);
  Task<Result<void>> storeAutomatically(DurableCell& cell, Taken snapshot, Write included);
  static Task<Result<void>> deleteOnceRead(DurableCell& cell, std::uint64_t upTo);

  /// The event number of the newest snapshot that is known to be good, or of a purge.
  std::uint64_t newest_ = 0;
  std::uint64_t dueAt_ = 0;
  bool saving_ : 1 = false;
  bool large_ : 1 = false;
  bool encoding_ : 1 = false;
};

}  // namespace perdure::detail
