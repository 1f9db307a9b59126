// Work from outside that waits for a persistent actor to recover.
//
// An actor that an operator has to act on may run only for a moment before its `onStart` or one of
// its timers makes it fail again. So the work is not sent to it. It waits here, and the cell begins
// it after recovery and before any of the user's tasks.
#pragma once

#include <functional>

#include "perdure/actor/detail/target.hpp"
#include "perdure/runtime/detail/list.hpp"

namespace perdure::detail {

class DurableCell;

/// Destroying it withdraws it.
struct Visit : ListHook<> {
  TargetPtr actor;
  /// The recovery is to purge the actor, in place of reading its state.
  bool purges = false;
  /// It may not end another visit.
  std::function<void(DurableCell&)> begin;
};

class Visits {
 public:
  bool empty() const { return waiting_.empty(); }
  void add(Visit& visit) { waiting_.pushBack(visit); }

  bool wantPurge(const Target& actor) const {
    for (const Visit* each = waiting_.front(); each != nullptr; each = waiting_.after(*each)) {
      if (each->purges && each->actor->hasAddressOf(actor)) return true;
    }
    return false;
  }

  /// Begins those of the actor's visits that purge, or the others.
  void begin(DurableCell& cell, const Target& actor, bool purged) {
    for (Visit *each = waiting_.front(), *next = nullptr; each != nullptr; each = next) {
      next = waiting_.after(*each);
      if (each->purges != purged || !each->actor->hasAddressOf(actor)) continue;
      each->unlink();
      each->begin(cell);
    }
  }

 private:
  List<Visit> waiting_;
};

}  // namespace perdure::detail
