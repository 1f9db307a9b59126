// Timers that cost O(1) to start and to cancel, however many are pending.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>

#include "perdure/core/time.hpp"
#include "perdure/runtime/detail/list.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

/// Started with Scheduler::startTimer. Destroying it cancels it.
class Timer : public ListHook<Timer> {
 public:
  bool pending() const { return linked(); }
  void cancelTimer() { unlink(); }

 protected:
  ~Timer() = default;
  /// May start it again or destroy it.
  virtual void expired() = 0;

 private:
  friend class TimerWheel;
  std::uint64_t ticks_ = 0;  // a delay until the wheel has seen it, then a deadline
};

/// A Timer that is a member of `Owner` and calls one of its functions.
template <class Owner, void (Owner::*Function)()>
class MemberTimer final : public Timer {
 public:
  explicit MemberTimer(Owner& owner) : owner_(owner) {}

 private:
  void expired() override { (owner_.*Function)(); }
  Owner& owner_;
};

/// A hierarchical wheel with microsecond ticks. A delay counts from the next `advance`, so starting
/// a timer reads no clock, and one that is cancelled soon never enters the wheel.
class TimerWheel {
 public:
  static constexpr Duration longestPostponement = std::chrono::milliseconds(50);

  void start(Timer& timer, Duration delay);
  bool needsAdvance() const { return behind_ || !unseen_.empty(); }
  /// Places the new timers and fires those that are due at `now`, in order of deadline. Once it has
  /// fired `enough`, it leaves later deadlines to the next call, if they may still be postponed.
  void advance(Duration now, std::size_t enough = std::numeric_limits<std::size_t>::max());
  /// When `advance` is next needed; possibly before any timer is due.
  std::optional<Duration> nextDeadline();

 private:
  static constexpr unsigned slotBits = 6;
  static constexpr unsigned slots = 1U << slotBits;
  static constexpr unsigned levels = 10;
  struct Slot {
    List<Timer, Timer>* timers;
    std::uint64_t begins;
  };

  void place(Timer& timer);
  std::optional<Slot> earliest();

  List<Timer, Timer> unseen_;
  std::array<std::array<List<Timer, Timer>, slots>, levels> wheel_;
  std::array<std::uint64_t, levels> occupied_{};  // may include slots emptied by cancelling
  std::uint64_t position_ = 0;
  bool behind_ = false;
};

}  // namespace perdure::detail

#pragma GCC visibility pop
