#pragma once

#include <cstdint>
#include <optional>

#include "perdure/actor/limits.hpp"
#include "perdure/core/time.hpp"

namespace perdure::detail {

/// Whose fault it was that an incarnation ended.
enum class Blame : std::uint8_t {
  /// The user's code. It counts towards `Limits::maxRestarts`.
  Actor,
  /// The journal is away or full. That may last long and then pass, so it does not count.
  Journal,
  /// Trying again cannot help, as when an event is damaged.
  Hopeless,
  /// Nothing has gone wrong: an operator has asked for the restart.
  Nobody,
};

/// Decides whether an actor restarts after a fault, and how soon. It has no clock of its own.
class RestartPolicy {
 public:
  /// The pause before the restart, without jitter. None if the actor is to be given up.
  std::optional<Duration> afterFault(Blame blame, Duration now, const Limits& limits);
  void restarted(Duration now) { restartedAt_ = now; }
  /// A message has been handled without an exception, so the next fault is the first in a row.
  void recovered() { restarts_ = blamedRestarts_ = 0; }

 private:
  /// In a row: all of them, and those that count towards the limit.
  unsigned restarts_ = 0;
  unsigned blamedRestarts_ = 0;
  Duration restartedAt_{};
};

}  // namespace perdure::detail
