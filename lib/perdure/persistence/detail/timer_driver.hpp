#pragma once

#include <optional>
#include <string>

#include "perdure/actor/detail/envelope.hpp"
#include "perdure/delivery/detail/timer_table.hpp"
#include "perdure/persistence/detail/consumed.hpp"
#include "perdure/persistence/detail/watch_list.hpp"
#include "perdure/persistence/options.hpp"
#include "perdure/runtime/detail/timer_wheel.hpp"

namespace perdure::detail {

class DurableCell;

/// How long to sleep for a time on the wall clock: not so long that a jump of it goes unnoticed.
Duration napUntil(Timestamp due, Platform& platform);

/// Puts a loaded actor's durable timers in its mailbox when they are due.
class TimerDriver final : Timer {
 public:
  TimerDriver(DurableCell& cell, TimerTable& timers) : cell_(cell), timers_(timers) {}
  ~TimerDriver() { halt(); }

  /// To be called whenever the timer table has changed.
  void set();
  void halt();
  DurableCell& cell() const { return cell_; }

  /// The durable timer, unless it has been replaced or removed.
  DurableTimer* find(const Consumed& timer) const { return find(timer.place, timer.id); }
  /// The same, unless the clock has gone back since: it then waits again.
  DurableTimer* stillDue(const LedgerNote& note);
  /// One that has failed before is not parked, so that it stays listed as stuck.
  void park(const LedgerNote& note);
  /// The back-off is on the monotonic clock, so a wall clock that is set back cannot stretch it.
  void retry(const LedgerNote& note, const PersistenceOptions& options);

  /// Ends that back-off, if the timer is in one.
  void retryNow(const DurableTimer& durableTimer);

 private:
  struct Pause;
  DurableTimer* find(std::string_view key, const RawId& id) const;
  void watch();
  void wakeForNext();
  void expired() override;
  Timestamp now() const;

  DurableCell& cell_;
  TimerTable& timers_;
  Timestamp setFor_;
  List<Pause> pauses_;
  /// Listed from when a timer is taken until none is under way.
  Watched<TimerDriver> watched_{this};
};

}  // namespace perdure::detail
