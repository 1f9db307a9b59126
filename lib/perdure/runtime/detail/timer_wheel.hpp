// Timers that cost O(1) to start and to cancel, however many are pending.
//
// Nearly every request starts a timer and cancels it soon after, and a heap would charge O(log n)
// for both. This is a hierarchical wheel instead. A deadline, in microseconds, is read as digits of
// six bits, and each digit has a level of 64 slots. A timer lies at the level of the highest digit
// in which its deadline differs from the wheel's position, in the slot that this digit names. So
// the first occupied slot of the lowest occupied level holds the earliest timer. When the position
// reaches a slot, each of its timers either fires or moves to a lower level.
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
  std::uint64_t micros_ = 0;  // a delay until the wheel has placed the timer, then a deadline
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

/// A delay counts from the next `advance`, so starting a timer reads no clock, and a timer that is
/// cancelled within its tick never enters the wheel.
class TimerWheel {
 public:
  /// How late a timer may be made so that a burst of them is spread over several ticks (`timers`).
  static constexpr Duration longestPostponement = std::chrono::milliseconds(50);

  void start(Timer& timer, Duration delay);
  bool needsAdvance() const { return behind_ || !unplaced_.empty(); }
  /// Places the new timers and fires those that are due at `now`, in order of deadline. Once it has
  /// fired `enough`, it leaves later deadlines to the next call, if they may still be postponed.
  /// It also does so after moving or firing many thousands, unless `enough` is more than that.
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

  List<Timer, Timer> unplaced_;
  std::array<std::array<List<Timer, Timer>, slots>, levels> wheel_;
  std::array<std::uint64_t, levels> occupied_{};  // may include slots emptied by cancelling
  std::uint64_t position_ = 0;
  bool behind_ = false;  // the last `advance` postponed timers that were due
};

}  // namespace perdure::detail

#pragma GCC visibility pop
