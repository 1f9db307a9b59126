#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "perdure/core/time.hpp"
#include "perdure/delivery/detail/outbox.hpp"
#include "perdure/persistence/detail/watch_list.hpp"

namespace perdure::detail {

class Route;

/// What is known of a lane's troubles. A Route has one from its first failure, or from when one of
/// its deliveries is a second old, until it has no deliveries.
struct RouteWatch final : Watched<Route> {
  /// Since when one delivery has been the first of its list. Its age would not do, since a long
  /// backlog is old while it moves.
  struct Front {
    void look(const Outgoing* first, Duration now) {
      const std::uint64_t seen = first != nullptr ? first->id.sequence : 0;
      if (sequence != seen) *this = {seen, now};
    }
    Duration waited(const Outgoing& first, Duration now) const {
      return sequence == first.id.sequence ? now - since : Duration();
    }

    std::uint64_t sequence = 0;
    Duration since{};
  };

  struct Failures {
    std::uint64_t count = 0;
    std::string reason;
  };

  RouteWatch(Route& route, std::uint64_t unique) : Watched(&route), number(unique) {}

  /// No other watch of the shard has it, so it also tells the sender's incarnations apart.
  const std::uint64_t number;
  /// The sequence of the last delivery that failed or timed out while it was the lane's oldest.
  std::uint64_t failing = 0;
  Front queued;
  Front rejected;
  /// Of `onRejected`, by the delivery's sequence.
  std::map<std::uint64_t, Failures> compensations;
};

}  // namespace perdure::detail
