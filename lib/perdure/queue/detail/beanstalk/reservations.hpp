#pragma once

#include <cstdint>
#include <optional>

#include "perdure/queue/detail/backlog.hpp"

namespace perdure::queue::detail::beanstalk {

/// The jobs that one connection has reserved. Nobody tells it when one expires, so it checks with
/// the backlog. No call takes longer for the number of jobs that it holds, or has held.
class Reservations {
 public:
  explicit Reservations(const Backlog& backlog) : backlog_(backlog) {}

  /// The job has just been leased to this connection, or its lease extended.
  void note(std::uint64_t id);
  void erase(std::uint64_t id);
  bool holds(std::uint64_t id) const;
  /// When the first of its leases ends.
  std::optional<Timestamp> firstDeadline();

  bool empty() const { return byId_.empty(); }
  /// Forgets up to `maxBatch` jobs, and gives those of them that it still held.
  Ids takeSome();

 private:
  struct Reservation {
    std::uint64_t id = 0;
    /// Its rank in `byDeadline_`.
    std::uint64_t mark = 0;
    std::uint32_t lease = 0;

    std::uint64_t key() const { return id; }
  };

  const Backlog& backlog_;
  SortedChunks<Reservation> byId_;
  Index byDeadline_;
};

}  // namespace perdure::queue::detail::beanstalk
