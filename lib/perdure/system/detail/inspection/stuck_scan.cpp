// Finds what is stuck on one shard.
//
// A shard may have a million actors, and a console asks every few seconds. So this reads only what
// has listed itself as being in trouble: the watched routes, the watched timers and the fault log.
// It gives up the thread between two of those, and one holds at most `maxUnconfirmed` things.
#include <chrono>
#include <string>
#include <utility>

#include "perdure/persistence/detail/durable_cell.hpp"
#include "perdure/persistence/detail/ledger_manager.hpp"
#include "perdure/runtime/sleep.hpp"
#include "perdure/system/detail/inspection/shard_access.hpp"
#include "perdure/system/detail/inspection/shard_tasks.hpp"
#include "perdure/system/detail/inspection/stuck_selection.hpp"

namespace perdure::detail::inspection {
namespace {

constexpr std::chrono::seconds overdueAfter{10};
/// An actor keeps restarting if it has had this many faults in a row, or is down for this long.
constexpr std::uint64_t fewestFaults = 3;
constexpr std::chrono::seconds longestRestart{1};
constexpr std::size_t looksPerTurn = 4096;

class StuckScan {
 public:
  StuckScan(DurableShard& shard, StuckQuery query, std::vector<bool> wanted)
      : shard_(shard), selection_(std::move(query)), wanted_(std::move(wanted)) {}

  bool hasUsedItsTurn() {
    if (++looks_ < looksPerTurn) return false;
    looks_ = 0;
    return true;
  }
  StuckPage takePage() { return selection_.takePage(); }

  void look(const Route& route) {
    const DurableCell& sender = route.sender.cell();
    if (!covers(sender.hash())) return;
    const Lane& lane = route.lane;
    std::size_t aside = 0;
    for (const Outgoing* each = lane.aside().front(); each != nullptr;
         each = lane.aside().after(*each)) {
      offer(sender, *each, 0);
      ++aside;
    }
    lookAtRejected(route);
    if (!lane.queue().empty()) lookAtQueue(route, lane.size() - aside);
  }

  void look(const TimerDriver& driver) {
    const DurableCell& cell = driver.cell();
    if (!covers(cell.hash())) return;
    const Timestamp now = shard_.tickTime();
    const RawId culprit = culpritOf(cell);
    cell.ledgerManagerIfAny()->ledger.timers.forEachByDue([&](const DurableTimer& timer) {
      ++looks_;
      const TimerFailure* failure = timer.lastFailure.get();
      if (failure == nullptr && timer.due > now - overdueAfter) return timer.due <= now;
      if (timer.parked || timer.id == culprit) return true;
      selection_.offer(
          {timer.due, Subject::Timer, cell.target()->key(), timer.key}, [&](Stuck& stuck) {
            stuck.trouble = failure != nullptr ? Trouble::Retrying : Trouble::Overdue;
            stuck.reason = failure != nullptr ? failure->reason
                                              : "it is due, and its actor has not handled it";
            stuck.attempts = timer.failures;
            if (failure != nullptr && failure->pause != nullptr) stuck.nextTry = failure->nextTry;
            stuck.what = shard_.schemaOf(timer.type).name();
          });
      return true;
    });
  }

  void look(const FaultLog::Streak& streak) {
    if (!covers(streak.hash)) return;
    const ActorKey actor(streak.key);
    const auto describe = [&](Stuck& stuck, const std::string& reason) {
      stuck.reason = reason;
      stuck.attempts = streak.faults;
      stuck.nextTry = streak.nextStart;
    };
    if (streak.hasFailed || streak.faults >= fewestFaults ||
        (streak.isDown && shard_.tickTime() - streak.since >= longestRestart)) {
      selection_.offer({streak.since, Subject::Actor, actor}, [&](Stuck& stuck) {
        describe(stuck, streak.reason);
        stuck.trouble = streak.hasFailed ? Trouble::Failed : Trouble::Retrying;
      });
    }
    if (!streak.culprit || isResolved(actor, *streak.culprit)) return;
    const FaultLog::Culprit& culprit = *streak.culprit;
    const Subject subject = culprit.isTimer ? Subject::Timer : Subject::Delivery;
    selection_.offer({culprit.since, subject, actor, culprit.place, culprit.id}, [&](Stuck& stuck) {
      describe(stuck, culprit.isTimer ? culprit.reason : "onRejected failed: " + culprit.reason);
      stuck.what = culprit.messageName;
      if (!culprit.isTimer) stuck.destination = placeOf(Address(culprit.place));
    });
  }

 private:
  bool covers(std::uint64_t hash) const {
    return wanted_.empty() || wanted_[hash % wanted_.size()];
  }

  /// It is listed with its actor's faults, and so nowhere else.
  RawId culpritOf(const DurableCell& cell) const {
    const FaultLog::Streak* streak = shard_.faults().find(*cell.target());
    return streak != nullptr && streak->culprit ? streak->culprit->id : RawId();
  }

  bool isResolved(ActorKey actor, const FaultLog::Culprit& culprit) const {
    const TargetPtr target = Target::make(shard_.router(), {}, actor.kind(), actor.name());
    DurableCell* cell = durableCellOf(shard_, *target);
    if (cell == nullptr || !cell->isStoring()) return false;
    if (cell->ledgerManagerIfAny() == nullptr) return true;
    Ledger& ledger = cell->ledgerManager().ledger;
    if (culprit.isTimer) {
      const DurableTimer* timer = ledger.timers.find(culprit.place);
      return timer == nullptr || timer->id != culprit.id;
    }
    const Outgoing* delivery = ledger.outbox.find(culprit.id);
    // A recovery finds it unsettled, until its receiver has rejected it again.
    return delivery == nullptr || delivery->isHeld();
  }

  void lookAtRejected(const Route& route) {
    const RouteWatch& watch = *route.watch;
    const auto& rejected = route.lane.rejected();
    const DurableCell& sender = route.sender.cell();
    for (const Outgoing* each = rejected.front(); each != nullptr; each = rejected.after(*each)) {
      ++looks_;
      const bool stuck = watch.compensations.contains(each->id.sequence) ||
                         watch.rejected.waited(*each, shard_.scheduler().now()) >= overdueAfter;
      if (stuck) offer(sender, *each, 0);
      if (watch.compensations.empty()) break;
    }
  }

  void lookAtQueue(const Route& route, std::size_t queued) {
    const Lane& lane = route.lane;
    const DurableCell& sender = route.sender.cell();
    const Outgoing& oldest = *lane.queue().front();
    const RouteWatch& watch = *route.watch;
    const bool failing =
        watch.failing == oldest.id.sequence || (lane.stopped() && oldest.failedLast);
    if (oldest.stage == Outgoing::Stage::Unsettled &&
        (oldest.inDoubt || failing ||
         watch.queued.waited(oldest, shard_.scheduler().now()) >= overdueAfter)) {
      offer(sender, oldest, queued - 1);
    }
    if (lane.destination().peer().empty() || sender.ledgerManagerIfAny()->ledger.outbox.held() == 0)
      return;
    // Only those of an earlier incarnation can be in doubt, and they come first.
    for (const Outgoing* each = lane.queue().after(oldest);
         each != nullptr && each->token != lane.current; each = lane.queue().after(*each)) {
      if (each->isHeld()) offer(sender, *each, 0);
    }
  }

  void offer(const DurableCell& sender, const Outgoing& delivery, std::size_t behind) {
    ++looks_;
    if (!delivery.isHeld() && delivery.id == culpritOf(sender)) return;
    const Candidate candidate{
        delivery.created, Subject::Delivery, sender.target()->key(), {}, delivery.id};
    selection_.offer(candidate, [&](Stuck& stuck) {
      DeliveryView view = standingOf(delivery, shard_);
      const bool failed =
          view.state == DeliveryState::Rejected ? view.attempts != 0 : !view.reason.empty();
      stuck.trouble = holdOf(delivery).value_or(failed ? Trouble::Retrying : Trouble::Overdue);
      stuck.reason = view.reason.empty() ? "it has had no answer" : std::move(view.reason);
      stuck.attempts = view.attempts;
      stuck.nextTry = view.nextTry;
      stuck.what = shard_.schemaOf(delivery.type).name();
      stuck.destination = std::move(view.destination);
      stuck.count = behind;
    });
  }

  DurableShard& shard_;
  StuckSelection selection_;
  std::vector<bool> wanted_;
  std::size_t looks_ = 0;
};

template <class T>
Task<void> lookAtAll(StuckScan& scan, WatchList<T>& list) {
  WatchWalk<T> walk(list);
  for (const T* each = walk.next(); each != nullptr; each = walk.next()) {
    scan.look(*each);
    if (scan.hasUsedItsTurn()) co_await yield();
  }
}

Task<void> lookAtFaults(StuckScan& scan, const FaultLog::Streaks& streaks) {
  for (auto each = streaks.begin(); each != streaks.end();) {
    scan.look(each->second);
    if (!scan.hasUsedItsTurn()) {
      ++each;
      continue;
    }
    const std::string last = each->first;
    co_await yield();
    each = streaks.upper_bound(last);
  }
}

bool servesAll(const DurableShard& shard, const std::vector<bool>& partitions) {
  for (std::size_t partition = 0; partition < partitions.size(); ++partition) {
    if (partitions[partition] && !shard.placement()->serves(partition)) return false;
  }
  return true;
}

}  // namespace

Task<Result<StuckPage>> findStuckOn(DurableShard& shard, StuckQuery query,
                                    std::vector<bool> wanted) {
  const bool served = servesAll(shard, wanted);
  const bool woken = shard.hasWokenSenders();
  StuckScan scan(shard, std::move(query), wanted);
  co_await lookAtAll(scan, shard.watchedRoutes());
  co_await lookAtAll(scan, shard.watchedTimers());
  co_await lookAtFaults(scan, shard.faults().streaks());
  StuckPage page = scan.takePage();
  if (!served || !servesAll(shard, wanted)) {
    page.gaps.emplace_back("some partitions are moving between nodes");
  }
  if (!woken) page.gaps.emplace_back("the actors that have unsettled deliveries are still loading");
  co_return page;
}

}  // namespace perdure::detail::inspection
