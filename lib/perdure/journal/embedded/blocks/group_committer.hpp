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

/// Its public functions work from any thread.
class GroupCommitter {
 public:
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
  GroupCommitter(SharedLog& log, const BlockLogOptions& options, std::uint64_t epoch,
                 Watchers& watchers, Platform& platform, Logger& logger);
  GroupCommitter(const GroupCommitter&) = delete;
  GroupCommitter& operator=(const GroupCommitter&) = delete;
  /// Completes all that was submitted.
  ~GroupCommitter();

  void submit(Append append);
  void submit(std::unique_ptr<AuxiliaryWrite> auxiliary);

  /// Stopped, once an I/O error has stopped the journal.
  Result<void> checkRunning() const;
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
  void takeRequests();
  void stageRequests();
  void stageSnapshotWrites();
  void stageSnapshotWrite(AuxiliaryWrite& auxiliary, std::uint64_t budget);
  void complete(AuxiliaryWrite& auxiliary);
  void recover(const StoreFailure& failure);
  void failRequests(const Error& error);
  void completeRequests();
  void stop(const std::string& cause);

  const BlockLogOptions& options_;
  const std::string name_;
  Watchers& watchers_;
  Platform& platform_;
  Logger& logger_;

  /// Guards the members from here to `stopMessage_`, which does not change once `stopped_` is set.
  mutable std::mutex mutex_;
  std::vector<Request> submitted_;
  /// A job of `work` is queued or running.
  bool posted_ = false;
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
  /// Snapshots that need more commits. They go first to last.
  std::deque<std::unique_ptr<AuxiliaryWrite>> snapshotWrites_;
  /// How many commits in a row have failed.
  unsigned failures_ = 0;
  /// Still valid while `ownedWorker_` is being destroyed, when a last job may post another.
  Workers* worker_ = nullptr;
  std::unique_ptr<Workers> ownedWorker_;
};

}  // namespace perdure::detail::blocks
