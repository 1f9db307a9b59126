// What a projection is doing, as an operator sees it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "perdure/core/record.hpp"
#include "perdure/core/time.hpp"

#pragma GCC visibility push(default)

namespace perdure::projection {

enum class Phase : std::uint8_t {
  Running,
  /// It has met an error that may pass, and tries again after a back-off.
  Retrying,
  /// It has met a bad event or another lasting error, and waits for `resume`, `skip` or a restart.
  Stopped,
  Paused,
};

struct Problem {
  std::string reason;
  /// What to pass to `skip`; 0 if no event is to blame.
  std::uint64_t position = 0;
  /// The actor that stored the event, and its number there. Empty if the event cannot be read.
  std::string kind, id;
  std::uint64_t number = 0;
  Timestamp since{};
  std::uint64_t attempts = 0;
  /// Set while it is Retrying.
  std::optional<Timestamp> nextTry;

  PERDURE_RECORD("perdure.projection.problem", reason, position, kind, id, number, since, attempts,
                 nextTry);
};

/// One pass over the tag from its beginning.
struct Build {
  /// 1 at first, and higher for each rebuild.
  std::uint64_t generation = 0;
  Phase phase = Phase::Running;
  /// Of the last event that it has handled. The events of a tag are numbered from 1.
  std::uint64_t position = 0;
  /// At most this many events lie after that one.
  std::uint64_t lag = 0;
  /// The time of the first of them. Only `list` gives it.
  std::optional<Timestamp> oldestUnread;
  std::uint64_t skipped = 0;
  std::optional<Problem> problem;

  PERDURE_RECORD("perdure.projection.build", generation, phase, position, lag, oldestUnread,
                 skipped, problem);
};

struct Status {
  std::string name;
  std::string tag;
  /// The build whose results are in use.
  Build live;
  /// The one that is to take its place.
  std::optional<Build> rebuild;
  bool canRebuild = false;

  PERDURE_RECORD("perdure.projection.status", name, tag, live, rebuild, canRebuild);
};

/// Prometheus's text format: the lag of each, and whether it is retrying, stopped or paused.
std::string toPrometheus(std::span<const Status> projections);

}  // namespace perdure::projection

#pragma GCC visibility pop
