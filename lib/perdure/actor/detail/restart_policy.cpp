#include "perdure/actor/detail/restart_policy.hpp"

#include <algorithm>

namespace perdure::detail {

std::optional<Duration> RestartPolicy::afterFault(Blame blame, Duration now, const Limits& limits) {
  if (blame == Blame::Hopeless) return std::nullopt;
  if (blame == Blame::Nobody) return Duration();
  if (blame == Blame::Actor) {
    if (now - restartedAt_ > limits.maxRestartAfter) recovered();
    if (blamedRestarts_++ >= limits.maxRestarts) return std::nullopt;
  }
  Duration pause = limits.restartAfter;
  for (unsigned count = restarts_++; count > 0 && pause < limits.maxRestartAfter; --count) {
    pause *= 2;
  }
  return std::min(pause, limits.maxRestartAfter);
}

}  // namespace perdure::detail
