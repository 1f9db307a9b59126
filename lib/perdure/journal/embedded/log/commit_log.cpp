#include "perdure/journal/embedded/log/commit_log.hpp"

#include <malloc.h>

#include <algorithm>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/core/detail/probe.hpp"

namespace perdure::detail::wal {
namespace {

/// A trim takes some milliseconds, and the next load pays for its page faults.
constexpr std::uint64_t bytesWorthATrim = std::uint64_t{32} << 20U;

/// glibc keeps what was freed below a block that is still in use (`workflow-sleeping`).
void trimHeap() {
#ifdef __GLIBC__
  ::malloc_trim(0);
#endif
}

/// A scheduler makes a frame of up to this much itself. More saves more hand-offs, and takes time
/// from its actors (`persist-one`, `persist-many`).
constexpr std::uint64_t mostWritesOnScheduler = 32;
constexpr std::uint64_t mostBytesOnScheduler = std::uint64_t{32} << 10;
/// Small frames are mostly padding, so a window may take this many times its size in its file.
constexpr std::uint64_t fileBytesPerWindowByte = 2;

/// A small store gets a small log.
std::uint64_t windowBytesFor(const BlockJournalOptions& options) {
  return std::min(options.logWindowBytes, options.maxBytes / 16);
}

bool holds(const Window& window, const ReadScope& scope) {
  if (scope.kind == ReadScope::Kind::Everything) return !window.empty();
  if (scope.kind == ReadScope::Kind::Tags) return window.hasTags() || window.hasOperations();
  if (scope.kind == ReadScope::Kind::Indexes) return window.hasOperations();
  if (window.empty()) return false;
  const Window::Actor* actor = window.find(scope.key, blocks::hash(scope.key));
  if (actor == nullptr) return false;
  if (scope.kind == ReadScope::Kind::Ledger) return actor->before.ledger < scope.upTo;
  return actor->before.events < scope.upTo || actor->hasOperations;
}

}  // namespace

CommitLog::CommitLog(blocks::SharedBlocks& shared, const BlockJournalOptions& options,
                     std::uint64_t epoch, Watchers& watchers, Platform& platform, Logger& logger)
    : store_(*shared.store),
      options_(options),
      windowBytes_(windowBytesFor(options)),
      frameBytes_(std::clamp<std::uint64_t>(windowBytes_ / 4, 4 * logPageSize, largestFrameBody)),
      watchers_(watchers),
      platform_(platform),
      logger_(logger),
      sequencer_(shared, epoch),
      ring_([this](int result) { ringCompleted(result); }),
      claim_(store_, options.maxBytes, 2 * (windowBytes_ + frameBytes_)),
      worker_(platform.makeWorkers("journal-log", 1)) {
  committer_.emplace(shared, options, epoch, static_cast<Log&>(*this), watchers, platform, logger);
  committer_->start();
}

// From `closing_` on no frame begins, so the worker gets no new job. A simulated crash may have
// discarded the job of the last frame, and then nothing more is stored anyway.
CommitLog::~CommitLog() {
  Lock lock(mutex_);
  closing_ = true;
  if (phase_ != Phase::Unused) phase_ = Phase::Retiring;
  lock.unlock();
  worker_.reset();
  lock.lock();
  advance(lock);
  if (phase_ != Phase::Unused) committer_->wake();
  lock.unlock();
  committer_->close();
}

void CommitLog::submit(Append append) {
  Lock lock(mutex_);
  const std::uint64_t size = loggedSizeOf(*append.batch);
  bulk_.add(platform_.coarseMonotonic(), size, append.batch->writes.size());
  queuedBytes_ += size;
  queuedWrites_ += append.batch->writes.size();
  queue_.push(std::move(append));
  advance(lock);
}

void CommitLog::submit(std::unique_ptr<AuxiliaryWrite> auxiliary) {
  Lock lock(mutex_);
  if (open_->empty()) return committer_->submit(std::move(auxiliary));
  auxiliaries_.push_back(std::move(auxiliary));
  closeWanted_ = true;
  advance(lock);
}

CommitLog::Pending CommitLog::whenApplied(const ReadScope& scope) {
  Lock lock(mutex_);
  std::optional<std::uint64_t> needed;
  for (const ClosedWindow& window : closed_) {
    if (holds(*window.writes, scope)) needed = window.number;
  }
  if (holds(*open_, scope)) {
    needed = next_.window;
    closeWanted_ = true;
  }
  if (!needed) return nullptr;
  probe<"journal: a read waited for the log to be applied">();
  auto pending = std::make_shared<blocks::PendingResult<void>>();
  readers_.push_back({*needed, pending});
  if (failing_) committer_->wake();
  advance(lock);
  return pending;
}

CommitLog::Pending CommitLog::whenCleared() {
  auto pending = std::make_shared<blocks::PendingResult<void>>();
  Lock lock(mutex_);
  clearings_.push_back(pending);
  if (phase_ != Phase::Unused) phase_ = Phase::Retiring;
  committer_->wake();
  advance(lock);
  return pending;
}

JournalStats CommitLog::stats() const {
  JournalStats stats = committer_->stats();
  const std::scoped_lock lock(mutex_);
  stats.commits += stats_.commits;
  stats.records += stats_.records;
  stats.commitTime += stats_.commitTime;
  return stats;
}

void CommitLog::advance(Lock& lock) {
  if (writing_) return;
  const bool goesDirect = !queue_.empty() && mustGoDirect(*queue_.front().batch);
  // While the last window is applied, this one goes on filling, unless no frame can follow anyway.
  if (goesDirect || failing_ || phase_ == Phase::Retiring ||
      (closed_.empty() && (closeWanted_ || windowIsFull()))) {
    closeWindow();
  }
  while (goesDirect && !queue_.empty()) sendDirect(takeQueued());
  if (phase_ == Phase::Retiring && !failing_) committer_->wake();

  if (phase_ != Phase::InUse || failing_ || !direct_.empty() || (queue_.empty() && !sealWanted_))
    return;
  // A third window would need the file of the first.
  if (closed_.size() > 1 || windowIsFull()) {
    return probe<"journal: writers waited for the log to be applied">();
  }
  writing_ = true;
  if (options_.oneScheduler && current.scheduler != nullptr &&
      queuedWrites_ <= mostWritesOnScheduler && queuedBytes_ <= mostBytesOnScheduler) {
    lock.unlock();
    return writeFrame(false);
  }
  worker_->post([this] { writeFrame(true); });
}

bool CommitLog::mustGoDirect(const WriteBatch& next) const {
  const std::uint64_t size = loggedSizeOf(next);
  return phase_ != Phase::InUse || failing_ || next.writes.empty() || size > frameBytes_ ||
         loggedBytes() + size > room_ || bulk_.isBulk() ||
         !std::ranges::all_of(next.types,
                              [this](const Schema* type) { return storedTypes_.contains(type); });
}

std::uint64_t CommitLog::loggedBytes() const {
  std::uint64_t bytes = open_->size();
  for (const ClosedWindow& window : closed_) bytes += window.writes->size();
  return bytes;
}

// Two windows must fit in the room, with a frame on top of each. Applying one then raises the claim
// before a batch has to go direct for lack of it.
bool CommitLog::windowIsFull() const {
  return !open_->empty() && (open_->size() >= std::min(windowBytes_, room_ * 2 / 5) ||
                             next_.offset >= fileBytesPerWindowByte * windowBytes_);
}

std::shared_ptr<Window> CommitLog::makeWindow() const {
  return std::make_shared<Window>(windowBytes_ + frameBytes_);
}

void CommitLog::closeWindow() {
  invariant(!writing_ && open_->tentativeBytes().empty(), "a window closes between two frames");
  closeWanted_ = false;
  if (open_->empty()) return;
  auto next = spare_ ? std::exchange(spare_, nullptr) : makeWindow();
  next->clear();
  bytesSinceTrim_ += open_->size();
  closed_.push_back({next_.window, firstFrame_, std::exchange(open_, std::move(next))});
  next_ = next_.inNextWindow();
  firstFrame_ = next_.frame;
  sealWanted_ = false;
  for (auto& auxiliary : auxiliaries_) committer_->submit(std::move(auxiliary));
  auxiliaries_.clear();
  committer_->wake();
}

CommitLog::Append CommitLog::takeQueued() {
  Append append = queue_.pop();
  queuedBytes_ -= loggedSizeOf(*append.batch);
  queuedWrites_ -= append.batch->writes.size();
  return append;
}

void CommitLog::sendDirect(Append append) {
  invariant(open_->empty(), "a direct batch is stored after all that the log has acknowledged");
  committer_->submit({append.batch, [this] { completeDirect(); }});
  direct_.push(std::move(append));
}

// The committer completes batches in order. One leaves `direct_` only after its `done`, so that no
// frame is acknowledged before that.
void CommitLog::completeDirect() {
  Lock lock(mutex_);
  const WriteBatch& batch = *direct_.front().batch;
  if (batch.failures.size() < batch.writes.size()) {
    storedTypes_.insert(batch.types.begin(), batch.types.end());
  }
  const std::function<void()> done = direct_.front().done;
  lock.unlock();
  done();
  lock.lock();
  direct_.pop();
  if (direct_.empty()) advance(lock);
}

void CommitLog::setTimer() {
  if (closing_ || std::exchange(timerSet_, true)) return;
  frameAtTimer_ = next_.frame;
  worker_->postAfter(options_.logSealDelay, [this] { onTimer(); });
}

void CommitLog::onTimer() {
  Lock lock(mutex_);
  timerSet_ = false;
  if (open_->empty()) {
    // The load has ended, so the windows' memory goes.
    if (writing_ || !closed_.empty()) return;
    if (next_.frame != frameAtTimer_) return setTimer();
    spare_.reset();
    open_ = makeWindow();
    if (bytesSinceTrim_ < bytesWorthATrim) return;
    bytesSinceTrim_ = 0;
    lock.unlock();
    return trimHeap();
  }
  if (platform_.monotonic() - openedAt_ >= options_.logApplyDelay) {
    closeWanted_ = true;
  } else {
    sealWanted_ = !sealed_ && !writing_ && next_.frame == frameAtTimer_;
    setTimer();
  }
  advance(lock);
}

}  // namespace perdure::detail::wal
