// The projector's runners. projector_commands.cpp has its handlers, and projector_saving.cpp its
// keeper.
#include "perdure/projection/detail/projector.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "perdure/core/detail/probe.hpp"
#include "perdure/runtime/sleep.hpp"
#include "perdure/runtime/when.hpp"

namespace perdure::projection::detail {

std::string actorNameOf(std::string_view projection) {
  return fmt::format("perdure.projection:{}", projection);
}

std::string readerNameOf(std::string_view projection, bool rebuild) {
  return fmt::format("{}:{}", rebuild ? "rebuild" : "projection", projection);
}

Result<void> checkTag(const Definition& definition, const Saved& saved) {
  if (!saved.live || saved.tag == definition.tag) return {};
  return fail(ErrorCode::Invalid,
              fmt::format("projection {} follows another tag in this journal: give it a new name",
                          definition.name));
}

Projector::RunPtr Projector::newRun() {
  const SavedBuild fresh{
      .generation = ++lastGeneration_, .version = definition_->options.version, .checkpoint = {}};
  return std::make_shared<Run>(system(), *definition_, fresh);
}

Task<Result<void>> Projector::onStart() {
  const Saved& saved = state().saved;
  PERDURE_CHECK(checkTag(*definition_, saved));
  lastGeneration_ = saved.lastGeneration;
  paused_ = saved.paused;
  live_ = saved.live ? std::make_shared<Run>(system(), *definition_, *saved.live) : newRun();
  const std::uint32_t version = definition_->options.version;
  if (definition_->cannotRebuild.empty()) {
    if (saved.rebuild && saved.rebuild->version == version) {
      rebuild_ = std::make_shared<Run>(system(), *definition_, *saved.rebuild);
    } else if (live_->saved.version < version) {
      rebuild_ = newRun();
    }
  }
  changed();
  // A generation is stored before any handler sees it, so that none is used twice.
  if (lastGeneration_ != saved.lastGeneration) {
    PERDURE_CHECK(save());
    co_await flush();
  }
  start(live_);
  start(rebuild_);
  background(keep());
  co_return {};
}

void Projector::start(const RunPtr& run) {
  if (run == nullptr || run->running || paused_ || (run->problem && !run->problem->nextTry)) return;
  run->running = true;
  run->halting = false;
  background(runner(run));
}

Task<void> Projector::halt(RunPtr run) {
  if (run == nullptr || !run->running) co_return;
  run->halting = true;
  run->halt.raise();
  const bool ended = co_await run->ended.next();
  if (!ended) throw Cancelled();
}

Task<Result<void>> Projector::runner(RunPtr run) {
  run->follower.reset();
  try {
    if (!run->halting) co_await whenAny(follow(run), run->halt.next());
  } catch (const Cancelled&) {  // NOLINT(bugprone-empty-catch): the actor is ending
  }
  run->running = false;
  run->ended.raise();
  co_return {};
}

Task<void> Projector::follow(RunPtr run) {
  std::optional<std::uint64_t> end;
  for (;;) {
    // A sink that never waits would keep the thread, and would not notice a cancellation.
    co_await yield();
    if (run->problem && !run->problem->nextTry) co_return;
    Follower::Step step = true;
    if (!run->registered) {
      hasRebuildReader_ = hasRebuildReader_ || run == rebuild_;
      const Result<Offset> opened = co_await readerOf(run == rebuild_).open();
      run->registered = opened.has_value();
      if (!opened) step = tl::unexpected(Follower::Failure{opened.error()});
    } else if (run == rebuild_) {
      step = co_await stepRebuild(run, end);
    } else {
      // After a failure it first looks without waiting, so that it can say that all is well.
      step = co_await run->follower.step(!run->problem);
    }
    changed();
    if (step) {
      if (run->problem && run->problem->nextTry && run->follower.isSettled()) run->problem.reset();
      continue;
    }
    co_await yield();  // a cancellation is not a problem
    const std::optional<Duration> pause = report(*run, std::move(step).error());
    if (run == rebuild_) start(live_);
    if (!pause) co_return;
    co_await sleep(*pause);
  }
}

Task<Follower::Step> Projector::stepRebuild(RunPtr run, std::optional<std::uint64_t>& end) {
  if (!end) {
    const Result<std::uint64_t> last = co_await endOfTag();
    if (!last) co_return tl::unexpected(Follower::Failure{last.error()});
    end = *last;
  }
  // The live build is halted for the last stretch, so that nobody sees the results go back.
  const bool liveWasHalted = !live_->running;
  const Follower::Step step = co_await run->follower.step(false);
  if (!step || (*step && run->follower.position() < std::max(*end, live_->follower.position()))) {
    co_return step;
  }
  if (!liveWasHalted) {
    co_await halt(live_);
    co_return true;
  }
  if (Result<void> promoted = co_await run->follower.sink().promote(); !promoted) {
    run->follower.reset();
    co_return tl::unexpected(Follower::Failure{std::move(promoted).error()});
  }
  perdure::detail::probe<"projections: a rebuild takes over">();
  live_ = std::move(rebuild_);
  rebuild_ = nullptr;
  system().log(LogLevel::Info, fmt::format("projection {} is rebuilt, as generation {}",
                                           definition_->name, run->saved.generation));
  co_return true;
}

std::optional<Duration> Projector::report(Run& run, Follower::Failure failure) {
  Problem& problem = failure.problem;
  const bool again = run.problem && run.problem->position == problem.position;
  problem.reason = toString(failure.error);
  problem.since = again ? run.problem->since : now();
  problem.attempts = again ? run.problem->attempts + 1 : 1;
  std::optional<Duration> pause;
  if (!isLasting(failure.error)) {
    const Options& options = definition_->options;
    pause = options.retryAfter;
    for (std::uint64_t left = problem.attempts; left > 1 && *pause < options.maxRetryAfter;
         --left) {
      pause = std::min(2 * *pause, options.maxRetryAfter);
    }
    *pause += *pause / 1024 * static_cast<std::int64_t>(random() % 256);
    problem.nextTry = now() + std::chrono::ceil<Timestamp::duration>(*pause);
  }

  std::string where;
  if (problem.position != 0) where = fmt::format(" at position {}", problem.position);
  if (!problem.id.empty()) {
    where += fmt::format(", event {} of {}/{}", problem.number, problem.kind, problem.id);
  }
  system().log(pause ? LogLevel::Warning : LogLevel::Error,
               fmt::format("{}projection {} {}{}: {}",
                           &run == rebuild_.get() ? "the rebuild of " : "", definition_->name,
                           pause ? "will try again" : "has stopped", where, problem.reason));
  run.problem = std::move(problem);
  changed();
  return pause;
}

RegisteredReader Projector::readerOf(bool rebuild) const {
  return system().tagReader(readerNameOf(definition_->name, rebuild), definition_->tag);
}

Task<Result<std::uint64_t>> Projector::endOfTag() const {
  return system().eventsByTag<OtherEvent>(definition_->tag, {}).lastPosition();
}

}  // namespace perdure::projection::detail
