// The projector's handlers.
#include <fmt/format.h>

#include "perdure/projection/detail/projector.hpp"
#include "perdure/runtime/sleep.hpp"
#include "perdure/runtime/timeout.hpp"

namespace perdure::projection::detail {
namespace {

/// A wait that has seen no change for this long looks whether only purged events are left.
constexpr Duration quietBeforeLooking = std::chrono::milliseconds(100);
/// It looks again this often, and then also notices that its caller has gone.
constexpr Duration quietBeforeLookingAgain = std::chrono::seconds(1);

}  // namespace

bool Projector::isHeldUp(const RunPtr& run, std::uint64_t position) {
  return run != nullptr && run->problem && run->problem->position == position &&
         run->follower.position() + 1 == position;
}

Result<void> Projector::check(const Control& control) const {
  const std::string& name = definition_->name;
  if (control.action == Control::Action::Rebuild && !definition_->cannotRebuild.empty()) {
    return fail(ErrorCode::Invalid, fmt::format("projection {} cannot be rebuilt: {}", name,
                                                definition_->cannotRebuild));
  }
  if (control.action == Control::Action::CancelRebuild && rebuild_ == nullptr) {
    return fail(ErrorCode::NotFound, fmt::format("projection {} is not being rebuilt", name));
  }
  if (control.action == Control::Action::Skip && !isHeldUp(live_, control.position) &&
      !isHeldUp(rebuild_, control.position)) {
    return fail(ErrorCode::NotFound,
                fmt::format("projection {} is not held up at position {}", name, control.position));
  }
  return {};
}

Task<Result<void>> Projector::carryOut(Control control) {
  PERDURE_CHECK(check(control));
  const std::array runs{live_, rebuild_};
  switch (control.action) {
    case Control::Action::Pause:
      paused_ = true;
      break;
    case Control::Action::Resume:
      paused_ = false;
      for (const RunPtr& run : runs) {
        if (run != nullptr) run->problem.reset();
      }
      break;
    case Control::Action::Skip:
      for (const RunPtr& run : runs) {
        if (!isHeldUp(run, control.position)) continue;
        const Offset before = run->follower.sink().offset();
        PERDURE_CHECK(co_await run->follower.skip());
        run->problem.reset();
        if (run->follower.sink().offset() == before) continue;
        ++run->saved.skipped;
        system().log(LogLevel::Warning, fmt::format("projection {} has skipped position {}",
                                                    definition_->name, control.position));
      }
      break;
    case Control::Action::Rebuild:
      if (rebuild_ == nullptr) rebuild_ = newRun();
      break;
    case Control::Action::CancelRebuild:
      rebuild_ = nullptr;
      break;
  }
  co_return {};
}

Task<Result<void>> Projector::handle(Control control) {
  PERDURE_CHECK(check(control));
  // The rebuild comes first, since its runner may start the other or take its place.
  co_await halt(rebuild_);
  co_await halt(live_);
  Result<void> done = co_await carryOut(control);
  changed();
  const Result<void> saved = save();
  // Had the write been refused, the runners would now act on what a restart would forget.
  if (!saved) throw BadResult(saved.error());
  co_await HeldWrite(flush());  // no other command may start the runners before this is durable
  start(live_);
  start(rebuild_);
  co_return done;
}

Task<Result<Status>> Projector::handle(GetStatus) {
  if (!live_->registered) PERDURE_CHECK(co_await readerOf(false).open());
  PERDURE_TRY(const std::uint64_t end, co_await endOfTag());
  Status present = status();
  present.live.lag = end - std::min(end, present.live.position);
  if (present.rebuild) present.rebuild->lag = end - std::min(end, present.rebuild->position);
  co_return present;
}

Task<Result<AnyValue>> Projector::handle(GetState) {
  PERDURE_CHECK(live_->follower.sink().checkReadable());
  PERDURE_CHECK(save());
  co_return live_->saved.checkpoint.state;
}

Task<void> Projector::handle(AwaitEnd, Responder<void> responder) {
  background(answerAtEnd(std::move(responder)));
  co_return;
}

Task<Result<void>> Projector::answerAtEnd(Responder<void> responder) {
  Result<void> reached = fail(ErrorCode::Unavailable, "the projection is moving or shutting down");
  try {
    reached = co_await awaitEnd(responder);
  } catch (const Cancelled&) {  // NOLINT(bugprone-empty-catch): answered below
  }
  responder.reply(std::move(reached));
  co_return {};
}

Task<Result<void>> Projector::awaitEnd(const Responder<void>& responder) {
  PERDURE_TRY(const std::uint64_t end, co_await endOfTag());
  for (Duration patience = quietBeforeLooking; !responder.abandoned();) {
    if (live_->follower.position() >= end) {
      PERDURE_CHECK(save());
      if (live_->saved.checkpoint.offset.position() >= end) co_return {};
    }
    const Build build = describe(*live_);
    if (build.phase == Phase::Paused || (build.phase == Phase::Stopped && rebuild_ == nullptr)) {
      co_return fail(ErrorCode::Unavailable,
                     fmt::format("projection {} is {}", definition_->name,
                                 build.phase == Phase::Paused || !build.problem
                                     ? "paused"
                                     : "stopped: " + build.problem->reason));
    }
    const Result<bool> woken = co_await timeout(patience, changes_.next());
    if (woken && *woken) continue;
    co_await yield();  // which throws if this task is cancelled
    patience = quietBeforeLookingAgain;
    const Offset reached = live_->follower.sink().offset();
    const std::unique_ptr<Feed> feed = definition_->makeFeed();
    feed->seek(system(), definition_->tag, reached);
    const Result<std::size_t> unread = co_await feed->fetch(1, false);
    if (!unread || *unread != 0) continue;
    PERDURE_CHECK(save());
    if (live_->saved.checkpoint.offset.position() >= reached.position()) co_return {};
  }
  co_return fail(ErrorCode::Cancelled, "nobody waits any more");
}

}  // namespace perdure::projection::detail
