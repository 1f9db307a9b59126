// The part of CommitLog that rides in the committer's commits: windows, and the mark.
#include <chrono>

#include "perdure/core/detail/logger.hpp"
#include "perdure/core/detail/probe.hpp"
#include "perdure/journal/embedded/log/commit_log.hpp"

namespace perdure::detail::wal {
namespace {

constexpr Duration pauseAfterFailedStart = std::chrono::seconds(1);

/// A read stores nothing, so for it a failed commit only means "try again".
Result<void> asReadError(const Result<void>& outcome) {
  if (outcome || outcome.error().code == ErrorCode::Stopped) return outcome;
  return fail(ErrorCode::Unavailable, outcome.error().message);
}

}  // namespace

bool CommitLog::stage(blocks::CommitBuilder& builder, const Load& load) {
  staged_ = {.bytes = load.appendedBytes, .hasRequests = load.hasRequests};
  if (load.appendedBytes != 0) start();
  Lock lock(mutex_);
  if (phase_ == Phase::Unused) return false;
  const std::vector<ClosedWindow> windows = closed_;
  const LogMark mark{writer_->salt(), next_.window, firstFrame_, ++serial_};
  staged_.windows = windows.size();
  staged_.retires = phase_ == Phase::Retiring && !writing_ && open_->empty();
  lock.unlock();

  std::uint64_t firstLacking = 0;
  if (inDoubt_) {
    const std::optional<LogMark> stored = findLogMark(builder.editor().view());
    firstLacking = stored ? stored->window : mark.window;
  }
  for (const ClosedWindow& window : windows) {
    staged_.bytes += window.writes->size();
    if (window.number >= firstLacking) {
      applier_.stage(*window.writes, builder);
    } else {
      probe<"journal: a failed commit had applied its window">();
    }
  }
  if (staged_.retires) {
    eraseLogMark(builder.editor());
  } else if (load.hasRequests || !windows.empty()) {
    putLogMark(builder.editor(), mark);
  }
  return !windows.empty() || staged_.retires;
}

void CommitLog::start() {
  const auto mayStart = [this] {
    return phase_ == Phase::Unused && !closing_ && clearings_.empty();
  };
  Lock lock(mutex_);
  if (!mayStart() || windowBytes_ == 0 || platform_.monotonic() < nextStart_) return;
  lock.unlock();
  store_.announceCommit(false);
  const Result<void> made =
      attempt(store_.name(), [this] { writer_.emplace(store_, platform_.entropy()); });
  if (!made) {
    nextStart_ = platform_.monotonic() + pauseAfterFailedStart;
    return logger_.warning(made.error().message + "; writes are slower without its commit log");
  }
  lock.lock();
  if (!mayStart()) return;
  phase_ = Phase::Starting;
  next_.offset = firstFrameOffset;
  firstFrame_ = next_.frame;
}

void CommitLog::settle(const Result<void>& outcome, std::uint64_t usedBytes) {
  const Staged staged = std::exchange(staged_, {});
  inDoubt_ = !outcome;
  const bool claims = outcome && writer_ && !staged.retires;
  const std::uint64_t room = claims ? claim_.renew(staged.bytes, usedBytes) : 0;
  // A request may have been what failed, so the windows get a commit to themselves.
  const bool again = !outcome && staged.hasRequests && committer_->checkRunning();

  Lock lock(mutex_);
  room_ = room;
  failing_ = !outcome;
  if (phase_ == Phase::Starting) phase_ = outcome ? Phase::InUse : Phase::Retiring;
  std::vector<ClosedWindow> applied;
  if (outcome) {
    const auto end = closed_.begin() + static_cast<std::ptrdiff_t>(staged.windows);
    applied.assign(std::make_move_iterator(closed_.begin()), std::make_move_iterator(end));
    closed_.erase(closed_.begin(), end);
    if (staged.retires) phase_ = Phase::Unused;
  }
  if (again && phase_ != Phase::Unused) committer_->wake();
  const std::uint64_t firstLacking = closed_.empty() ? next_.window : closed_.front().number;
  std::erase_if(readers_, [&](const Reader& reader) {
    if (outcome ? reader.window >= firstLacking : again) return false;
    blocks::PendingResult<void>::send(reader.pending, asReadError(outcome));
    return true;
  });
  const bool clears = !clearings_.empty() && (phase_ == Phase::Unused || (!outcome && !again));
  if (!applied.empty()) keepSpare(applied.back().writes);
  advance(lock);
  if (lock) lock.unlock();
  if (clears) clearFiles(outcome);
}

// Fresh memory costs page faults. The timer frees it once the journal is idle.
void CommitLog::keepSpare(std::shared_ptr<Window>& window) {
  setTimer();
  if (window.get() == lookedAt_) return;
  spare_.swap(window);
  spare_->clear();
}

// Only this thread starts the log, so it stays unused meanwhile.
void CommitLog::clearFiles(const Result<void>& outcome) {
  Lock lock(mutex_);
  const std::vector<Pending> clearings = std::exchange(clearings_, {});
  lock.unlock();
  const Result<void> cleared = outcome.and_then([this] {
    writer_.reset();
    return attempt(store_.name(), [this] { clearLog(store_); });
  });
  for (const Pending& pending : clearings) blocks::PendingResult<void>::send(pending, cleared);
}

}  // namespace perdure::detail::wal
