// Decides what happens next in a simulation, and when.
//
// A failure can be replayed only if the seed decides everything, and real threads interleave as the
// kernel likes. So all simulated threads share one real one. Each is an Activity that says when it
// is next due. The clock picks the earliest activity or one-off event, jumps to that time and runs
// one step of it. Nothing ever sleeps, so idle time costs nothing.
//
// All randomness comes from the clock's one generator. A change in the order or the number of draws
// therefore changes the run that each seed gives.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "perdure/core/time.hpp"
#include "perdure/runtime/detail/list.hpp"
#include "perdure/runtime/detail/random.hpp"
#include "perdure/testkit/detail/sim_trace.hpp"

namespace perdure::detail {

/// Stands for a thread, or a pool of them.
class Activity : public ListHook<Activity> {
 public:
  static constexpr Duration idle = Duration::max();

  /// When it wants its next step, which may be in the past. Asked before every step of anything,
  /// so it draws no random number.
  virtual Duration due() = 0;
  virtual void step() = 0;

 protected:
  ~Activity() = default;
};

/// Simulated time, which jumps to whatever is due first. Every step takes a seeded while, so the
/// seed decides the interleaving, and a task that never waits cannot stop the clock.
class SimClock {
 public:
  explicit SimClock(std::uint64_t seed) : random_(seed) {}

  /// Since the simulation began.
  Duration now() const { return now_; }
  std::uint64_t steps() const { return steps_; }
  SimTrace& trace() { return trace_; }
  const SimTrace& trace() const { return trace_; }
  /// `who` outlives the clock.
  void note(std::string_view who, std::string text) { trace_.note(now_, who, std::move(text)); }

  Random& random() { return random_; }
  bool oneIn(std::uint64_t count) { return random_.below(count) == 0; }
  /// From 1 ns to `longest`, with each of eight orders of binary magnitude about equally likely.
  Duration upTo(Duration longest);

  /// An activity is removed when it is destroyed.
  void addScheduler(Activity& scheduler) { schedulers_.pushBack(scheduler); }
  void addWorkers(Activity& workers) { workers_.pushBack(workers); }
  /// Events that are due together happen in the order of these calls.
  void after(Duration delay, std::function<void()> event);

  /// Takes the next step, unless there is none until after `horizon`.
  bool step(Duration horizon);
  /// Takes every step up to `time`, and moves there.
  void runTo(Duration time);
  /// For a worker's job that blocks: the schedulers, and nothing else, go on for a few steps.
  void runSchedulersFor(Duration duration);
  bool stepping() const { return stepping_; }

 private:
  struct Next {
    Duration due = Activity::idle;
    Activity* activity = nullptr;
  };

  static void findEarlier(const List<Activity, Activity>& activities, Next& next);
  void moveTo(Duration due);

  Random random_;
  SimTrace trace_;
  Duration now_{};
  std::uint64_t steps_ = 0;
  bool stepping_ = false;
  List<Activity, Activity> schedulers_;
  List<Activity, Activity> workers_;
  std::multimap<Duration, std::function<void()>> events_;
};

}  // namespace perdure::detail
