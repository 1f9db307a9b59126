// Group commit: one worker thread commits all that has gathered since its last commit.
//
// A sync takes about as long for one write as for thousands. Syncing each write would cap the rate
// at that of the syncs, and waiting to fill a batch would delay a lone write. So the worker never
// waits: requests queue while it syncs, and the next commit takes them all, in the order in which
// they came. A large snapshot is the exception. It goes in over many commits, so that the appends
// behind it need not wait.
//
// A failed commit fails all its requests. What follows depends on StoreFailure::Effect: if nothing
// was stored the worker carries on, if that is unknown it first reads the store again, and if the
// store cannot be trusted the journal stops.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <variant>
#include <vector>

#include "perdure/journal/embedded/blocks/commit_builder.hpp"
#include "perdure/journal/embedded/blocks/pending_result.hpp"

namespace perdure::detail {
class Logger;
}

namespace perdure::detail::blocks {

/// Gives `error` to the writes of `batch` that have none yet.
void failBatch(WriteBatch& batch, const Error& error);
/// What the writers in a commit of `store` hear of its failure.
Error commitError(std::string_view store, const StoreFailure& failure);

/// Its public functions work from any thread.
class GroupCommitter {
 public:
  /// The commit log, whose writes come first in every commit. It is called on the worker's thread.
  class Log {
   public:
    /// What else is in the commit.
    struct Load {
      bool hasRequests = false;
      std::uint64_t appendedBytes = 0;
    };

    /// False if it had no work of its own for this commit.
    virtual bool stage(CommitBuilder& builder, const Load& load) = 0;
    /// After each attempt, and before its requests complete. `stage` may not have been reached.
    virtual void settle(const Result<void>& outcome, std::uint64_t usedBytes) = 0;

   protected:
    ~Log() = default;
  };

  struct Append {
    std::shared_ptr<WriteBatch> batch;
    std::function<void()> done;
  };
  /// Anything but an append, and who waits for it.
  struct AuxiliaryWrite {
    using Operation = std::variant<Deletion, SnapshotWrite, PeerPin, BookmarkChanges, ErasureStep>;
    Operation operation;
    std::shared_ptr<PendingResult<void>> pending;
    /// Set once it is refused or wholly staged.
    std::optional<Result<void>> outcome;
  };

  /// Blocks while it rescans the store, and throws StoreFailure.
  GroupCommitter(SharedBlocks& shared, const BlockJournalOptions& options, std::uint64_t epoch,
                 Log& log, Watchers& watchers, Platform& platform, Logger& logger);
  GroupCommitter(const GroupCommitter&) = delete;
  GroupCommitter& operator=(const GroupCommitter&) = delete;

  /// The log is called only between these two. `close` completes all that was submitted.
  void start();
  void close();

  /// Brings on a commit, for the log's sake.
  void wake();
  void submit(Append append);
  void submit(std::unique_ptr<AuxiliaryWrite> auxiliary);

  /// Stopped, once an I/O error has stopped the journal.
  Result<void> checkRunning() const;
  void stop(const std::string& cause);
  void onStopped(std::function<void(Error)> stopped);
  std::uint64_t usedBytes() const { return used_.load(std::memory_order_relaxed); }
  JournalStats stats() const;
  /// What is posted here runs on the committing thread, between commits.
  Workers& worker() const { return *worker_; }

 private:
  using Request = std::variant<Append, std::unique_ptr<AuxiliaryWrite>>;

  void enqueue(Request request);
  void work();
  bool hasWork() const;
  void commitOnce(bool closing);
  Result<void> tryCommit(bool closing);
  void takeRequests();
  void stageRequests();
  void stageSnapshotWrites();
  void stageSnapshotWrite(AuxiliaryWrite& auxiliary, std::uint64_t budget);
  void complete(AuxiliaryWrite& auxiliary);
  Error recover(const StoreFailure& failure);
  void failRequests(const Error& error);
  void completeRequests();

  const BlockJournalOptions& options_;
  const std::string name_;
  KeyValueStore& store_;
  Log& log_;
  Watchers& watchers_;
  Platform& platform_;
  Logger& logger_;

  /// Guards the members from here to `stopMessage_`, which does not change once `stopped_` is set.
  mutable std::mutex mutex_;
  std::vector<Request> submitted_;
  /// A job of `work` is queued or running.
  bool posted_ = false;
  bool woken_ = false;
  bool closing_ = false;
  JournalStats stats_;
  std::function<void(Error)> onStopped_;
  std::string stopMessage_;
  std::atomic<bool> stopped_ = false;
  std::atomic<std::uint64_t> used_ = 0;

  // The rest is the worker's.
  CommitBuilder commitBuilder_;
  std::vector<Request> taken_;
  /// How many of `taken_` are in this commit.
  std::size_t committing_ = 0;
  std::uint64_t appendedBytes_ = 0;
  /// Snapshots that need more commits. They go first to last.
  std::deque<std::unique_ptr<AuxiliaryWrite>> snapshotWrites_;
  /// How many commits in a row have failed.
  unsigned failures_ = 0;
  /// Still valid while `ownedWorker_` is being destroyed, when a last job may post another.
  Workers* worker_ = nullptr;
  std::unique_ptr<Workers> ownedWorker_;
};

}  // namespace perdure::detail::blocks
