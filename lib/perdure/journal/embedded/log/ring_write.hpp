// Writes a frame through the ring of the scheduler that made it, which saves two hand-offs between
// threads.
#pragma once

#include <cerrno>
#include <functional>
#include <utility>

#include "perdure/journal/embedded/log/log_writer.hpp"
#include "perdure/runtime/detail/driver.hpp"
#include "perdure/runtime/detail/scheduler.hpp"

namespace perdure::detail::wal {

/// One write at a time.
class RingWrite final : private Operation, private Job {
 public:
  /// Gets the count of bytes written, or a negated errno: as a job of the scheduler, or ECANCELED
  /// at once if that is closing. The kernel no longer holds the frame by then.
  using Done = std::function<void(int result)>;

  explicit RingWrite(Done done) : Operation(Kind::WriteFile), done_(std::move(done)) {}

  /// On a scheduler. False if its driver or the file cannot do it.
  bool start(const LogWriter& writer) {
    home_ = &Scheduler::here();
    fd = writer.file().descriptor();
    if (fd < 0 || !home_->driver().writesFiles()) return false;
    from = writer.frame().data();
    size = static_cast<std::uint32_t>(writer.frame().size());
    offset = writer.offset();
    home_->driver().start(*this);
    return true;
  }

 private:
  void completed() override { current.scheduler == home_ ? home_->schedule(*this) : drop(); }
  void run() override { done_(result); }
  void drop() override { done_(-ECANCELED); }

  Done done_;
  Scheduler* home_ = nullptr;
};

}  // namespace perdure::detail::wal
