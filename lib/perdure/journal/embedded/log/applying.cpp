// The part of CommitLog that rides in the committer's commits: windows, and the mark.
#include <chrono>

#include "perdure/core/detail/logger.hpp"
#include "perdure/core/detail/probe.hpp"
#include "perdure/journal/embedded/log/commit_log.hpp"

namespace perdure::detail::wal {
namespace {

constexpr Duration pauseAfterFailedStart = std::chrono::seconds(1);
/// How many times `sliceBytes` of a window one commit takes. More takes fewer flushes, and keeps
/// the next frame waiting for longer (`persist-many`).
constexpr std::uint64_t slicesPerCommit = 4;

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
  const std::vector<ClosedWindow>& windows = staging_ = closed_;
  LogMark mark{writer_->salt(), next_.window, firstFrame_};
  const bool retiring = phase_ == Phase::Retiring && !writing_ && open_->empty();
  // Slices are for the sake of the next frames, and whoever waits for the store comes first.
  const bool paced =
      phase_ == Phase::InUse && !load.hasRequests && windows.size() == 1 && readers_.empty();
  lock.unlock();

  for (const ClosedWindow& window : windows) {
    const std::uint64_t budget = paced ? slicesPerCommit * options_.sliceBytes : Applier::noLimit;
    if (!applier_.stage(*window.writes, builder, budget)) {
      probe<"journal: a window took several commits">();
      putLogMark(builder.editor(),
                 {mark.salt, window.number, window.firstFrame, serial_, mark.frame});
      return staged_.partial = true;
    }
    staged_.bytes += window.writes->size();
    ++staged_.windows;
  }
  staged_.retires = retiring;
  if (retiring) {
    eraseLogMark(builder.editor());
  } else if (load.hasRequests || !windows.empty()) {
    mark.serial = ++serial_;
    putLogMark(builder.editor(), mark);
  }
  return !windows.empty() || retiring;
}

void CommitLog::start() {
  const auto mayStart = [this] {
    return phase_ == Phase::Unused && !closing_ && clearings_.empty();
  };
  Lock lock(mutex_);
  if (!mayStart() || windowBytes_ == 0 || platform_.monotonic() < nextStart_) return;
  const std::uint64_t window = next_.window;
  lock.unlock();
  store_.announceCommit(false);
  const Result<void> made =
      attempt(store_.name(), [&] { writer_.emplace(store_, platform_.entropy(), window); });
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
  staging_.clear();
  if (!outcome) applier_.restart();
  const bool claims = outcome && writer_ && !staged.retires;
  const std::uint64_t room = claims ? claim_.renew(staged.bytes, usedBytes) : 0;
  // A request may have been what failed, so the windows get a commit to themselves.
  const bool again = !outcome && staged.hasRequests && committer_->checkRunning();

  Lock lock(mutex_);
  room_ = room;
  failing_ = !outcome;
  if (phase_ == Phase::Starting) phase_ = outcome ? Phase::InUse : Phase::Retiring;
  if (outcome && staged.windows != 0) {
    spare_ = closed_.front().writes;
    closed_.erase(closed_.begin(), closed_.begin() + static_cast<std::ptrdiff_t>(staged.windows));
    setTimer();
  }
  if (outcome && staged.retires) phase_ = Phase::Unused;
  if (outcome ? staged.partial : again && phase_ != Phase::Unused) committer_->wake();
  const std::uint64_t firstLacking = closed_.empty() ? next_.window : closed_.front().number;
  std::erase_if(readers_, [&](const Reader& reader) {
    if (outcome ? reader.window >= firstLacking : again) return false;
    blocks::PendingResult<void>::send(reader.pending, asReadError(outcome));
    return true;
  });
  const bool clears = !clearings_.empty() && (phase_ == Phase::Unused || (!outcome && !again));
  advance(lock);
  if (lock) lock.unlock();
  if (clears) clearFiles(outcome);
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
