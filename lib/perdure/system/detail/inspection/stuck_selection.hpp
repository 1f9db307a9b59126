// Chooses one page from all that is stuck on a shard.
//
// There may be a hundred thousand stuck things and room for a hundred. So each is first offered by
// its position alone, which copies nothing, and is described only if it would be on the page.
#pragma once

#include <compare>
#include <string_view>
#include <utility>

#include "perdure/core/detail/actor_key.hpp"
#include "perdure/delivery/delivery_id.hpp"
#include "perdure/system/detail/inspection/views.hpp"

namespace perdure::detail::inspection {

/// A StuckPosition that owns nothing.
struct Candidate {
  Timestamp since;
  Subject subject;
  ActorKey actor;
  /// For a timer.
  std::string_view key{};
  /// For a delivery.
  RawId delivery{};
};

class StuckSelection {
 public:
  explicit StuckSelection(StuckQuery query) : query_(std::move(query)) {}

  /// Counts it. `describe` may be called, to fill in all but the item and `since` of a Stuck.
  template <class Describe>
  void offer(const Candidate& candidate, Describe describe) {
    count(candidate);
    if (!mayBeOnPage(candidate)) return;
    Stuck stuck = stuckAt(candidate);
    describe(stuck);
    add(std::move(stuck));
  }

  StuckPage takePage();

 private:
  void count(const Candidate& candidate);
  bool mayBeOnPage(const Candidate& candidate) const;
  static Stuck stuckAt(const Candidate& candidate);
  void add(Stuck stuck);

  StuckQuery query_;
  /// Its items are a heap, with the latest at the front.
  StuckPage page_;
};

}  // namespace perdure::detail::inspection
