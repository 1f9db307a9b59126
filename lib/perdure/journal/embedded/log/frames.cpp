// The part of CommitLog that takes queued batches through one frame, to their acknowledgement.
#include <cerrno>
#include <system_error>

#include "perdure/core/detail/logger.hpp"
#include "perdure/core/detail/probe.hpp"
#include "perdure/journal/embedded/log/commit_log.hpp"

namespace perdure::detail::wal {

void CommitLog::writeFrame(bool mayBlock) {
  using Verdict = Sequencer::Verdict;
  const Verdict verdict = sequence(mayBlock);
  if (verdict == Verdict::Follows) {
    if (mayBlock) return writeBlocking();
    if (writer_->fits() && ring_.start(*writer_)) return;
    return worker_->post([this] { writeBlocking(); });
  }
  if (verdict == Verdict::InDoubt) {
    probe<"journal: a batch that might be refused went past the log">();
    return sendFramedDirect();
  }
  const std::scoped_lock lock(mutex_);
  open_->discardTentative();
  worker_->post([this] { writeFrame(true); });
}

void CommitLog::sendFramedDirect() {
  Lock lock(mutex_);
  open_->discardTentative();
  writing_ = false;
  closeWindow();
  for (Append& append : framed_) sendDirect(std::move(append));
  framed_.clear();
  advance(lock);
}

Sequencer::Verdict CommitLog::sequence(bool mayBlock) {
  Lock lock(mutex_);
  if (framed_.empty()) {
    framedAt_ = platform_.monotonic();
    for (std::uint64_t bytes = 0; !queue_.empty(); framed_.push_back(takeQueued())) {
      const WriteBatch& batch = *queue_.front().batch;
      bytes += loggedSizeOf(batch);
      // Even the first may have come since this frame was decided on.
      if (bytes > frameBytes_ || loggedBytes() + bytes > room_ || mustGoDirect(batch)) break;
    }
    if (framed_.empty() && !queue_.empty()) return Sequencer::Verdict::InDoubt;
  }
  sealWanted_ = false;
  // Held, since it may be applied and dropped meanwhile.
  const std::shared_ptr<Window> previous = closed_.empty() ? nullptr : closed_.back().writes;
  lock.unlock();
  try {
    for (const Append& append : framed_) {
      if (!sequencer_.add(*append.batch, *open_, mutex_)) return Sequencer::Verdict::InDoubt;
    }
    const auto verdict = sequencer_.checkNewActors(*open_, previous.get(), mayBlock);
    if (verdict == Sequencer::Verdict::Follows) writer_->build(next_, open_->tentativeBytes());
    return verdict;
  } catch (const std::exception&) {
    // Such as a damaged head. The committer will meet it too, and knows whose write to fail.
    return Sequencer::Verdict::InDoubt;
  }
}

void CommitLog::writeBlocking() {
  store_.announceCommit(false);
  if (!writer_->extend()) {
    probe<"journal: the log could not grow">();
    // Whatever is wrong with the file, a new log starts from what is there now.
    Lock lock(mutex_);
    phase_ = Phase::Retiring;
    lock.unlock();
    return sendFramedDirect();
  }
  try {
    store_.announceCommit(!framed_.empty());
    writer_->write();
  } catch (const StoreFailure& failure) {
    return frameFailed(failure);
  }
  frameWritten();
}

void CommitLog::ringCompleted(int result) {
  if (result == static_cast<int>(writer_->frame().size())) return frameWritten();
  if (result == -EIO) {
    return frameFailed({ErrorCode::Unavailable,
                        "cannot write to its commit log: " + std::system_category().message(EIO),
                        StoreFailure::Effect::Fatal});
  }
  // The write was cut short or cancelled. The same bytes can go to the same place again, and if
  // that fails too, the file says why.
  worker_->post([this] { writeBlocking(); });
}

void CommitLog::frameWritten() {
  try {
    store_.checkInPlace();
    writer_->checkInPlace();
  } catch (const StoreFailure& failure) {
    return frameFailed(failure);
  }
  std::uint64_t records = 0;
  for (const Append& append : framed_) {
    for (const AtomicWrite& write : append.batch->writes) {
      records += write.count.events + write.count.ledger;
    }
  }
  {
    const std::scoped_lock lock(mutex_);
    if (open_->empty()) openedAt_ = framedAt_;
    next_ = next_.next(open_->tentativeBytes().size());
    open_->acknowledge();
    sealed_ = framed_.empty();
    if (sealed_) {
      probe<"journal: an idle log was sealed">();
    } else {
      ++stats_.commits;
      stats_.records += records;
      stats_.commitTime += platform_.monotonic() - framedAt_;
    }
    // A query that waits for events reads them from the store.
    closeWanted_ |= watchers_.any(Watchers::Topic::Actor) ||
                    (open_->hasTags() && watchers_.any(Watchers::Topic::Tag));
    setTimer();
  }
  answerFramed();
}

// Whether a frame of unknown outcome counts is settled here, as recovery would settle it. Until the
// window is applied a crash may still lose that frame, but no reader sees it before then.
void CommitLog::frameFailed(const StoreFailure& failure) {
  using Effect = StoreFailure::Effect;
  bool fatal = failure.effect() == Effect::Fatal;
  bool counts = false;
  if (failure.effect() == Effect::Unknown) {
    const Result<bool> written = attempt(store_.name(), [this] { return writer_->isWritten(); });
    fatal = !written;
    counts = written && *written;
    if (counts) probe<"journal: a frame of unknown outcome was found whole">();
  }
  const Error error = blocks::commitError(store_.name(), failure);
  fatal ? committer_->stop(failure.what()) : logger_.warning(error.message);
  for (const Append& append : framed_) blocks::failBatch(*append.batch, error);
  {
    const std::scoped_lock lock(mutex_);
    counts ? open_->acknowledge() : open_->discardTentative();
    phase_ = Phase::Retiring;
  }
  answerFramed();
}

// The last answer is given under the lock. A scheduler that it wakes then finds the frame free and
// uses its ring. Otherwise it could leave its next frame to this thread, and so on for ever.
void CommitLog::answerFramed() {
  for (std::size_t index = 0; index + 1 < framed_.size(); ++index) framed_[index].done();
  Lock lock(mutex_);
  if (!framed_.empty()) framed_.back().done();
  framed_.clear();
  writing_ = false;
  advance(lock);
}

}  // namespace perdure::detail::wal
