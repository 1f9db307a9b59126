// Takes the events of a tag to the sink of one build, a batch at a time.
//
// The problem: a failure has to be pinned on one event, with the sink just before it, or `skip`
// would pass over good events too. But a sink that is exactly once undoes a failed batch whole.
//
// The method: the event that failed becomes the *suspect*. The events before it are handled again
// and made safe, and then it is tried first in its batch. Only a failure that leaves the sink where
// it was is reported.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "perdure/projection/detail/sink.hpp"
#include "perdure/projection/status.hpp"

namespace perdure::projection::detail {

class Follower {
 public:
  struct Failure {
    Error error;
    /// Only its event is filled in.
    Problem problem{};
  };
  /// A value says whether there were events to handle.
  using Step = tl::expected<bool, Failure>;

  /// `definition` outlives it.
  Follower(System& system, const Definition& definition, std::uint64_t generation,
           const Checkpoint& from);

  Sink& sink() { return *sink_; }
  std::uint64_t position() const { return sink_->offset().position(); }
  /// False while it is on its way back to an event that has failed.
  bool isSettled() const { return !suspect_; }
  /// The next step starts from the sink's offset. For after a step that was cancelled.
  void reset() { ready_ = false; }

  /// Handles one batch.
  Task<Step> step(bool wait);
  /// Passes over the event that the last step failed on.
  Task<Result<void>> skip();
  /// It may move the sink back, if that cannot be saved.
  Result<Checkpoint> checkpoint();

 private:
  Task<Step> take(std::size_t count);

  System& system_;
  const Definition& definition_;
  const std::unique_ptr<Feed> feed_;
  const std::unique_ptr<Sink> sink_;
  /// The sink is open, and the feed is at its offset.
  bool ready_ = false;
  std::optional<Offset> suspect_;
  /// The event that the handler last failed on, with the sink just before it.
  std::optional<Offset> blamed_;
};

/// Whether trying again will not mend it.
bool isLasting(const Error& error);

}  // namespace perdure::projection::detail
