// Acknowledges a write after one synced write to a log, and applies the log to the store later.
//
// LMDB flushes twice for each commit, and takes a thread of its own. A frame of the log takes one
// flush, which a scheduler's ring can make. Frames gather into a *window*; once that is large or
// old, or a reader needs it, it is closed, and the GroupCommitter applies it (see applier.hpp).
// The next window fills meanwhile, in the other file. If that fills too, writers wait.
//
// One frame is in flight at a time, and takes all the batches that gathered during the last. That
// is what lets recovery tell damage from a torn write (see tail.hpp). Whoever has set `writing_`
// owns the frame: the sequencer, the writer, and the adding of writes to the open window.
//
// The log is only a short cut. A batch goes *direct*, to the GroupCommitter, if the store might
// refuse any of it, if the store may lack the room, or in a bulk load. The open window is closed
// first, and no frame follows until the batch is stored, so the order of batches holds across both
// paths.
//
// The log is in use only while the store has a LogMark, which says where the store ends:
//
//     Unused -> Starting   with a direct commit, which stores the mark of a new log
//     Starting -> InUse    once that commit is stored
//     InUse -> Retiring    at closing, for an erasure, or after a frame has failed
//     Retiring -> Unused   once a commit has applied the last window and erased the mark
//
// So a store that was closed in good order needs no log, and no frame ever follows a failed one.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_set>
#include <vector>

#include "perdure/core/detail/fifo.hpp"
#include "perdure/journal/embedded/blocks/group_committer.hpp"
#include "perdure/journal/embedded/log/applier.hpp"
#include "perdure/journal/embedded/log/bulk_detector.hpp"
#include "perdure/journal/embedded/log/mark.hpp"
#include "perdure/journal/embedded/log/ring_write.hpp"
#include "perdure/journal/embedded/log/room_claim.hpp"
#include "perdure/journal/embedded/log/sequencer.hpp"

namespace perdure::detail::wal {

/// What a read has to see of the writes that were acknowledged before it.
struct ReadScope {
  enum class Kind : std::uint8_t { Actor, Ledger, Tags, Indexes, Everything };

  static ReadScope actor(std::string key, std::uint64_t toEvent = ~std::uint64_t{0}) {
    return {Kind::Actor, std::move(key), toEvent};
  }
  static ReadScope ledger(std::string key, std::uint64_t toRecord) {
    return {Kind::Ledger, std::move(key), toRecord};
  }
  static ReadScope tags() { return {Kind::Tags}; }
  static ReadScope indexes() { return {Kind::Indexes}; }
  static ReadScope everything() { return {}; }

  Kind kind = Kind::Everything;
  std::string key{};
  /// The last event that it needs, if it needs neither the actor's head nor its ledger. For Ledger,
  /// the last record of that.
  std::uint64_t upTo = 0;
};

/// All the writing of an embedded journal. Its public functions work from any thread.
class CommitLog final : private blocks::GroupCommitter::Log {
 public:
  using Append = blocks::GroupCommitter::Append;
  using AuxiliaryWrite = blocks::GroupCommitter::AuxiliaryWrite;
  using Pending = std::shared_ptr<blocks::PendingResult<void>>;

  /// The store has no LogMark. Blocks while it rescans the store, and throws StoreFailure.
  CommitLog(blocks::SharedBlocks& shared, const BlockJournalOptions& options, std::uint64_t epoch,
            Watchers& watchers, Platform& platform, Logger& logger);
  /// Completes all that was submitted, and retires the log.
  ~CommitLog();

  void submit(Append append);
  /// It is stored after all that was acknowledged before it.
  void submit(std::unique_ptr<AuxiliaryWrite> auxiliary);

  /// These two are for a scheduler. Null if the store already has all that `scope` needs; otherwise
  /// it arrives once the store has.
  Pending whenApplied(const ReadScope& scope);
  /// Arrives once the log's files hold nothing of what was acknowledged before the call.
  Pending whenCleared();

  Result<void> checkRunning() const { return committer_->checkRunning(); }
  void onStopped(std::function<void(Error)> stopped) { committer_->onStopped(std::move(stopped)); }
  std::uint64_t usedBytes() const { return committer_->usedBytes(); }
  JournalStats stats() const;
  /// What is posted here runs on the committing thread, between commits.
  Workers& worker() const { return committer_->worker(); }

 private:
  enum class Phase : std::uint8_t { Unused, Starting, InUse, Retiring };
  struct ClosedWindow {
    std::uint64_t number = 0;
    std::uint64_t firstFrame = 0;
    std::shared_ptr<Window> writes;
  };
  struct Reader {
    std::uint64_t window = 0;
    Pending pending;
  };
  /// What the open commit does to the log.
  struct Staged {
    /// How many windows it completes.
    std::size_t windows = 0;
    /// It has a part of one more.
    bool partial = false;
    std::uint64_t bytes = 0;
    bool retires = false;
    bool hasRequests = false;
  };
  using Lock = std::unique_lock<std::mutex>;

  // commit_log.cpp chooses the path of each batch. These need `mutex_`.
  /// Does all that can be done now. It unlocks if it goes on to write a frame.
  void advance(Lock& lock);
  bool mustGoDirect(const WriteBatch& next) const;
  std::uint64_t loggedBytes() const;
  bool windowIsFull() const;
  std::shared_ptr<Window> makeWindow() const;
  void closeWindow();
  void sendDirect(Append append);
  void completeDirect();
  Append takeQueued();
  void setTimer();
  void onTimer();

  // frames.cpp writes one frame. These need `writing_`.
  void writeFrame(bool mayBlock);
  Sequencer::Verdict sequence(bool mayBlock);
  void writeBlocking();
  void sendFramedDirect();
  void ringCompleted(int result);
  void frameWritten();
  void frameFailed(const StoreFailure& failure);
  void answerFramed();

  // applying.cpp runs on the committer's thread.
  bool stage(blocks::CommitBuilder& builder, const Load& load) override;
  void settle(const Result<void>& outcome, std::uint64_t usedBytes) override;
  void start();
  void clearFiles(const Result<void>& outcome);

  KeyValueStore& store_;
  const BlockJournalOptions& options_;
  const std::uint64_t windowBytes_;
  const std::uint64_t frameBytes_;
  Watchers& watchers_;
  Platform& platform_;
  Logger& logger_;

  /// Guards the members from here to `stats_`. Nobody holds it across I/O.
  mutable std::mutex mutex_;
  Phase phase_ = Phase::Unused;
  bool closing_ = false;
  /// The last commit failed, so closed windows may stay for long.
  bool failing_ = false;
  bool writing_ = false;
  Fifo<Append> queue_;
  std::uint64_t queuedBytes_ = 0;
  std::uint64_t queuedWrites_ = 0;
  /// The batches that went direct and are not complete.
  Fifo<Append> direct_;
  BulkDetector bulk_;
  std::unordered_set<const Schema*> storedTypes_;
  /// How many bytes of windows the store is sure to have room for.
  std::uint64_t room_ = 0;

  std::shared_ptr<Window> open_ = makeWindow();
  std::uint64_t firstFrame_ = 1;
  FramePlace next_;
  Duration openedAt_{};
  bool closeWanted_ = false;
  /// Not applied yet, oldest first.
  std::vector<ClosedWindow> closed_;
  /// An applied window, since fresh memory costs page faults. An idle journal frees it.
  std::shared_ptr<Window> spare_;
  /// The bytes of the windows that have closed since free memory last went back to the system.
  std::uint64_t bytesSinceTrim_ = 0;
  /// They wait for the open window to close.
  std::vector<std::unique_ptr<AuxiliaryWrite>> auxiliaries_;
  std::vector<Reader> readers_;
  std::vector<Pending> clearings_;

  bool timerSet_ = false;
  std::uint64_t frameAtTimer_ = 0;
  bool sealed_ = true;
  bool sealWanted_ = false;
  JournalStats stats_;

  // These go with `writing_`.
  std::vector<Append> framed_;
  Duration framedAt_{};
  Sequencer sequencer_;
  RingWrite ring_;
  /// The committer's thread replaces it while the log is unused.
  std::optional<LogWriter> writer_;

  // These are the committer's.
  Applier applier_;
  RoomClaim claim_;
  Staged staged_;
  /// A copy of `closed_`, from `stage` until `settle`.
  std::vector<ClosedWindow> staging_;
  std::uint64_t serial_ = 0;
  Duration nextStart_{};

  std::unique_ptr<Workers> worker_;
  std::optional<blocks::GroupCommitter> committer_;
};

/// At least as much as `batch` takes in a frame.
inline std::uint64_t loggedSizeOf(const WriteBatch& batch) {
  return batch.keys.size() + batch.frames.events.size() + batch.frames.ledger.size() +
         batch.operations.size() + batch.writes.size() * longestWriteFields;
}

}  // namespace perdure::detail::wal
