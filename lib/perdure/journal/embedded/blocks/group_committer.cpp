#include "perdure/journal/embedded/blocks/group_committer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/core/detail/logger.hpp"
#include "perdure/core/detail/probe.hpp"

namespace perdure::detail::blocks {
namespace {

/// LMDB holds a commit's pages in memory, so past this size the rest waits for the next one.
/// A lower limit takes more syncs for the same bytes (`large-events`).
constexpr std::uint64_t largestCommit = std::uint64_t{32} << 20;
/// After so many failures in a row, background work waits for a write instead of spinning.
constexpr unsigned mostFailures = 8;
/// What a deletion, a snapshot or a pin counts for against `largestCommit`, beside its payload.
constexpr std::uint64_t costOfAuxiliaryWrite = 1024;
/// How many times `sliceBytes` of large snapshots one commit takes on. More stores a snapshot
/// sooner, and delays the appends that share its commits (`queue-depth`).
constexpr std::uint64_t snapshotSlicesPerCommit = 4;

std::uint64_t sizeOf(const WriteBatch& batch) {
  return batch.keys.size() + batch.frames.events.size() + batch.frames.ledger.size() +
         batch.operations.size();
}

/// What `auxiliary` adds to its first commit, roughly.
std::uint64_t sizeOf(const GroupCommitter::AuxiliaryWrite& auxiliary, std::size_t blockSize) {
  const auto* saving = std::get_if<SnapshotWrite>(&auxiliary.operation);
  return costOfAuxiliaryWrite +
         (saving != nullptr ? std::min(saving->snapshot.payload.size(), blockSize) : 0);
}

}  // namespace

void failBatch(WriteBatch& batch, const Error& error) {
  std::vector<WriteBatch::Failure> refused = std::exchange(batch.failures, {});
  auto next = refused.begin();
  for (std::size_t index = 0; index < batch.writes.size(); ++index) {
    if (next != refused.end() && next->index == index) {
      batch.failures.push_back(std::move(*next++));
    } else {
      batch.failures.push_back({index, error});
    }
  }
}

Error commitError(std::string_view store, const StoreFailure& failure) {
  const bool certain = failure.effect() == StoreFailure::Effect::NotStored;
  return {certain ? failure.error().code : ErrorCode::OutcomeUnknown,
          fmt::format("a commit to journal {} failed: {}", store, failure.what())};
}

GroupCommitter::GroupCommitter(SharedBlocks& shared, const BlockJournalOptions& options,
                               std::uint64_t epoch, Log& log, Watchers& watchers,
                               Platform& platform, Logger& logger)
    : options_(options),
      name_(shared.store->name()),
      store_(*shared.store),
      log_(log),
      watchers_(watchers),
      platform_(platform),
      logger_(logger),
      commitBuilder_(shared, options, epoch) {
  commitBuilder_.reload();
  used_ = commitBuilder_.usedBytes();
  ownedWorker_ = platform.makeWorkers("journal-writer", 1);
  worker_ = ownedWorker_.get();
}

void GroupCommitter::start() {
  // A full store gets no writes, so its sweep has to start without one.
  if (commitBuilder_.backgroundWorkDue()) wake();
}

void GroupCommitter::close() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  ownedWorker_.reset();
}

void GroupCommitter::submit(Append append) { enqueue(std::move(append)); }

void GroupCommitter::submit(std::unique_ptr<AuxiliaryWrite> auxiliary) {
  enqueue(std::move(auxiliary));
}

void GroupCommitter::enqueue(Request request) {
  {
    const std::scoped_lock lock(mutex_);
    submitted_.push_back(std::move(request));
    if (std::exchange(posted_, true)) return;
  }
  worker_->post([this] { work(); });
}

void GroupCommitter::wake() {
  {
    const std::scoped_lock lock(mutex_);
    woken_ = true;
    if (std::exchange(posted_, true)) return;
  }
  worker_->post([this] { work(); });
}

Result<void> GroupCommitter::checkRunning() const {
  if (!stopped_.load(std::memory_order_acquire)) return {};
  return fail(ErrorCode::Stopped, stopMessage_);
}

void GroupCommitter::onStopped(std::function<void(Error)> stopped) {
  {
    const std::scoped_lock lock(mutex_);
    if (!stopped_) {
      onStopped_ = std::move(stopped);
      return;
    }
  }
  if (stopped) stopped(checkRunning().error());
}

JournalStats GroupCommitter::stats() const {
  const std::scoped_lock lock(mutex_);
  JournalStats stats = stats_;
  stats.usedBytes = usedBytes();
  return stats;
}

// One commit per job, so that a simulation can run other things in between.
void GroupCommitter::work() {
  std::unique_lock lock(mutex_);
  invariant(posted_, "the journal's writer has one job at a time");
  do {
    const bool closing = closing_;
    woken_ = false;
    takeRequests();
    lock.unlock();
    commitOnce(closing);
    lock.lock();
    posted_ = hasWork();
  } while (posted_ && closing_);
  if (!posted_) return;
  lock.unlock();
  worker_->post([this] { work(); });
}

bool GroupCommitter::hasWork() const {
  return woken_ || !submitted_.empty() || !taken_.empty() || !snapshotWrites_.empty() ||
         (!closing_ && !stopped_ && failures_ < mostFailures && commitBuilder_.backgroundWorkDue());
}

void GroupCommitter::takeRequests() {
  if (taken_.empty()) taken_.swap(submitted_);
  std::uint64_t bytes = appendedBytes_ = 0;
  for (committing_ = 0; committing_ < taken_.size() && bytes < largestCommit; ++committing_) {
    const Request& request = taken_[committing_];
    if (const auto* append = std::get_if<Append>(&request)) {
      bytes += sizeOf(*append->batch);
      appendedBytes_ += sizeOf(*append->batch);
    } else {
      bytes += sizeOf(*std::get<std::unique_ptr<AuxiliaryWrite>>(request), options_.blockSize);
    }
  }
}

void GroupCommitter::commitOnce(bool closing) {
  const Result<void> outcome = checkRunning().and_then([&] { return tryCommit(closing); });
  if (!outcome) failRequests(outcome.error());
  log_.settle(checkRunning().and_then([&] { return Result<void>(outcome); }), usedBytes());
  completeRequests();
}

Result<void> GroupCommitter::tryCommit(bool closing) {
  const Duration start = platform_.monotonic();
  const bool hasRequests = committing_ != 0 || !snapshotWrites_.empty();
  try {
    commitBuilder_.begin();
    const bool forLog = log_.stage(commitBuilder_, {hasRequests, appendedBytes_});
    stageRequests();
    stageSnapshotWrites();
    // After a failure, writes go without background work, in case that was the cause.
    const bool background = !closing && (failures_ == 0 || !(hasRequests || forLog));
    store_.announceCommit(hasRequests);
    const bool committed = commitBuilder_.commit(background, watchers_);
    failures_ = 0;
    used_.store(commitBuilder_.usedBytes(), std::memory_order_relaxed);
    // The log has counted its own writes.
    if (committed && (hasRequests || !forLog)) {
      const Duration took = platform_.monotonic() - start;
      const std::scoped_lock lock(mutex_);
      ++stats_.commits;
      stats_.records += commitBuilder_.stagedRecords();
      stats_.commitTime += took;
    }
    return {};
  } catch (const StoreFailure& failure) {
    return fail(recover(failure));
  } catch (const std::exception& exception) {
    // Such as a lack of memory, which may have struck on either side of the commit.
    return fail(recover({ErrorCode::Unavailable, exception.what(), StoreFailure::Effect::Unknown}));
  }
}

void GroupCommitter::stageRequests() {
  for (std::size_t i = 0; i < committing_; ++i) {
    if (auto* append = std::get_if<Append>(&taken_[i])) {
      commitBuilder_.stage(*append->batch);
      continue;
    }
    AuxiliaryWrite& auxiliary = *std::get<std::unique_ptr<AuxiliaryWrite>>(taken_[i]);
    if (const auto* deletion = std::get_if<Deletion>(&auxiliary.operation)) {
      auxiliary.outcome = commitBuilder_.stage(*deletion);
    } else if (const auto* pin = std::get_if<PeerPin>(&auxiliary.operation)) {
      auxiliary.outcome = commitBuilder_.stage(*pin);
    } else if (const auto* bookmarks = std::get_if<BookmarkChanges>(&auxiliary.operation)) {
      auxiliary.outcome = commitBuilder_.stage(*bookmarks);
    } else if (const auto* step = std::get_if<ErasureStep>(&auxiliary.operation)) {
      auxiliary.outcome = commitBuilder_.stage(*step);
    } else {
      stageSnapshotWrite(auxiliary, 0);
    }
  }
}

void GroupCommitter::stageSnapshotWrites() {
  const std::uint64_t end =
      commitBuilder_.stagedBytes() + snapshotSlicesPerCommit * options_.sliceBytes + 1;
  for (const auto& auxiliary : snapshotWrites_) {
    if (commitBuilder_.stagedBytes() >= end) return;
    stageSnapshotWrite(*auxiliary, end - commitBuilder_.stagedBytes());
  }
}

void GroupCommitter::stageSnapshotWrite(AuxiliaryWrite& auxiliary, std::uint64_t budget) {
  const Result<bool> complete =
      commitBuilder_.stage(std::get<SnapshotWrite>(auxiliary.operation), budget);
  if (!complete) {
    auxiliary.outcome = fail(complete.error());
  } else if (*complete) {
    auxiliary.outcome.emplace();
  }
}

Error GroupCommitter::recover(const StoreFailure& failure) {
  using Effect = StoreFailure::Effect;
  commitBuilder_.abort();
  failures_ = std::min(failures_ + 1, mostFailures);
  Error error = commitError(name_, failure);
  if (failure.effect() == Effect::Fatal) {
    stop(failure.what());
    return error;
  }
  logger_.warning(error.message);
  if (failure.effect() == Effect::NotStored) {
    probe<"journal: a commit failed and stored nothing">();
    return error;
  }
  probe<"journal: the store was read again after a commit of unknown outcome">();
  try {
    commitBuilder_.reload();
    used_.store(commitBuilder_.usedBytes(), std::memory_order_relaxed);
    watchers_.notifyAll();
  } catch (const std::exception& exception) {
    stop(exception.what());
  }
  return error;
}

void GroupCommitter::failRequests(const Error& error) {
  const auto failAuxiliary = [&error](AuxiliaryWrite& auxiliary) {
    if (!auxiliary.outcome || *auxiliary.outcome) auxiliary.outcome = fail(error);
  };
  for (std::size_t i = 0; i < committing_; ++i) {
    if (auto* append = std::get_if<Append>(&taken_[i])) {
      failBatch(*append->batch, error);
    } else {
      failAuxiliary(*std::get<std::unique_ptr<AuxiliaryWrite>>(taken_[i]));
    }
  }
  for (const auto& auxiliary : snapshotWrites_) failAuxiliary(*auxiliary);
}

void GroupCommitter::completeRequests() {
  for (; !snapshotWrites_.empty() && snapshotWrites_.front()->outcome;
       snapshotWrites_.pop_front()) {
    complete(*snapshotWrites_.front());
  }
  for (std::size_t i = 0; i < committing_; ++i) {
    if (auto* append = std::get_if<Append>(&taken_[i])) {
      append->done();
      append->batch.reset();
    } else if (auto& auxiliary = std::get<std::unique_ptr<AuxiliaryWrite>>(taken_[i]);
               auxiliary->outcome) {
      complete(*auxiliary);
    } else {
      probe<"journal: a snapshot took several commits">();
      snapshotWrites_.push_back(std::move(auxiliary));
    }
  }
  taken_.erase(taken_.begin(), taken_.begin() + static_cast<std::ptrdiff_t>(committing_));
}

void GroupCommitter::complete(AuxiliaryWrite& auxiliary) {
  Result<void> outcome = auxiliary.outcome.value_or(Result<void>());
  auto* saving = std::get_if<SnapshotWrite>(&auxiliary.operation);
  if (saving != nullptr && !outcome) commitBuilder_.abandon(*saving);
  if (saving != nullptr && saving->snapshot.payload.size() > largestCommit) {
    // Freeing this much memory here would hold up the next commit.
    platform_.sharedWorkers().post([payload = std::move(saving->snapshot.payload)] {});
  }
  PendingResult<void>::send(std::move(auxiliary.pending), std::move(outcome));
}

void GroupCommitter::stop(const std::string& cause) {
  probe<"journal: a failed commit stopped the journal">();
  std::function<void(Error)> tell;
  {
    const std::scoped_lock lock(mutex_);
    if (stopped_) return;
    stopMessage_ =
        fmt::format("journal {} has stopped: {}; check the disk, then open it again", name_, cause);
    stopped_.store(true, std::memory_order_release);
    tell = std::move(onStopped_);
  }
  logger_.error(stopMessage_);
  watchers_.notifyAll();
  if (tell) tell(checkRunning().error());
}

}  // namespace perdure::detail::blocks
