// The requests that a run takes.
#include "perdure/workflow/detail/run_actor.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "perdure/core/detail/probe.hpp"
#include "perdure/workflow/detail/keys.hpp"
#include "perdure/workflow/detail/status.hpp"

namespace perdure::workflow_detail {
namespace {

constexpr std::size_t maxPendingSignalBytes = std::size_t{64} << 20U;

void dropAbandoned(std::vector<Responder<Outcome>>& waiters) {
  std::erase_if(waiters, [](const Responder<Outcome>& each) { return each.abandoned(); });
}

}  // namespace

RunActor::RunActor(std::shared_ptr<Host> host) : host_(std::move(host)) {
  setUnloading(Unloading::AtOnce);
}

RunActor::~RunActor() { host_->reside(resident_, 0); }

std::string RunActor::title() const { return fmt::format("run {}/{}", host_->kind, id()); }

tl::unexpected<Error> RunActor::refuse(ErrorCode code, std::string_view why) const {
  return fail(deliveryId() ? ErrorCode::Rejected : code, fmt::format("{} {}", title(), why));
}

Result<void> RunActor::requireRun() {
  if (!state().started) return refuse(ErrorCode::NotFound, "was never started, or has been purged");
  chooseUnloading();
  return {};
}

Result<void> RunActor::requireOpen() {
  if (Result<void> exists = requireRun(); !exists) return exists;
  if (!state().ended) return {};
  return refuse(ErrorCode::Invalid, fmt::format("has ended, as {}", toString(state().state())));
}

Task<Result<void>> RunActor::handle(Start start) { co_return begin(std::move(start)); }

Result<void> RunActor::begin(Start start) {
  const auto unusable = [this](const Error& error) {
    return refuse(error.code, "cannot take this input: " + error.message);
  };
  Result<AnyValue> input = host_->definition.input.convert(std::move(start.input));
  if (!input) return unusable(input.error());
  if (const auto fits = checkSize("it", input->size()); !fits) return unusable(fits.error());
  if (state().started) return join(*input, start.parent);
  const Result<Digest> root = rootOf(host_->kind, id(), 0, *input);
  if (!root) return unusable(root.error());
  record(event<Started>(now(), std::move(*input), *root));
  if (start.parent) record(event<Adopted>(*start.parent));
  advance();
  return {};
}

Result<void> RunActor::join(const AnyValue& input, const std::optional<Parent>& parent) {
  const History& history = state();
  chooseUnloading();
  // The stored input may be of an older type, with fewer fields.
  const auto first =
      host_->definition.input.convert(history.startInput()).and_then(&AnyValue::canonicalBytes);
  const auto second = input.canonicalBytes();
  if (!first || !second || *first != *second) {
    return refuse(ErrorCode::Invalid, "was already started with other input: use another id");
  }
  detail::probe<"workflow: a second start joins the run">();
  if (!parent) return {};
  if (history.ended) {
    record(deliver<ChildEnded>(parent->run, parent->step, parent->key, history.ended->outcome));
  } else if (std::ranges::find(history.parents, *parent) == history.parents.end()) {
    record(event<Adopted>(*parent));
  }
  advance();
  return {};
}

Task<Result<void>> RunActor::handle(Signal signal) {
  PERDURE_CHECK(requireOpen());
  Result<AnyValue> taken = host_->definition.takeSignal(std::move(signal.signal));
  const Result<void> fits =
      taken.and_then([](const AnyValue& value) { return checkSize("it", value.size()); });
  if (!fits)
    co_return refuse(fits.error().code, "cannot take this signal: " + fits.error().message);
  const History& history = state();
  if (history.signalCount >= host_->options.maxPendingSignals ||
      history.signalBytes + taken->size() > maxPendingSignalBytes) {
    co_return fail(ErrorCode::Full,
                   fmt::format("{} has {} signals of {} bytes that it has not received, and the "
                               "limit is {} or {} MiB",
                               title(), history.signalCount, history.signalBytes,
                               host_->options.maxPendingSignals, maxPendingSignalBytes >> 20U));
  }
  record(event<Signalled>(now(), std::move(*taken)));
  advance();
  co_return {};
}

Task<Result<void>> RunActor::handle(Control request) { co_return control(request.action); }

Result<void> RunActor::control(Action action) {
  const History& history = state();
  const bool stops = action == Action::Cancel || action == Action::Kill;
  // A parent's request may cross its child's end.
  if (stops && !history.isOpen() && (deliveryId() || history.state() == RunState::Cancelled)) {
    return {};
  }
  const bool mayHaveEnded = action == Action::Purge || action == Action::Check;
  if (Result<void> usable = mayHaveEnded ? requireRun() : requireOpen(); !usable) return usable;
  switch (action) {
    case Action::Cancel:
      if (history.cancelRequested) return {};
      record(event<CancelRequested>(now()));
      break;
    case Action::Kill:
      end(RunState::Cancelled, Outcome({ErrorCode::Cancelled, "the run was killed"}, now()), true);
      break;
    case Action::Resume:
    case Action::RetryNow:
      if (action == Action::Resume && !history.pause) return {};
      record(event<Resumed>(now(), action == Action::RetryNow));
      break;
    case Action::Purge:
      return purgeRun();
    case Action::Check:
      if (const auto defect = replay(host_->definition, id(), history)) {
        return fail(ErrorCode::Invalid, fmt::format("{}: {}", title(), defect->reason));
      }
      return {};
    default:
      return refuse(ErrorCode::Invalid, "knows no such request");
  }
  mustTakeUp_ = true;
  advance();
  return {};
}

Result<void> RunActor::purgeRun() {
  if (!state().ended) return refuse(ErrorCode::Invalid, "has not ended: cancel or kill it first");
  // What came back from these would reach the next run of this id.
  if (attempts_ != 0 || !unconfirmedDestinations().empty()) {
    return fail(ErrorCode::Unavailable,
                title() + " still has a step running, or a delivery that is not settled");
  }
  detail::probe<"workflow: a run is purged">();
  dropExecution();
  checkStarted(persistAsync(purge()));
  ++epoch_;
  armed_ = false;
  listed_.reset();
  listedTrouble_.reset();
  due_.reset();
  settle();
  return {};
}

Task<Result<void>> RunActor::handle(Fork fork) {
  PERDURE_CHECK(requireRun());
  if (fork.id == id()) co_return refuse(ErrorCode::Invalid, "cannot be forked to its own id");
  const Result<Copy> copy = copyFor(fork, id(), state());
  if (!copy) co_return refuse(copy.error().code, "cannot be forked: " + copy.error().message);
  const auto target = sibling(fork.id);
  co_return co_await target.ask(*copy);
}

Task<Result<void>> RunActor::handle(Copy copy) {
  if (state().started) {
    chooseUnloading();
    const std::vector<Forked>& forks = state().forks;
    if (!forks.empty() && forks.back().from == copy.from && forks.back().step == copy.step) {
      co_return {};
    }
    co_return refuse(ErrorCode::Invalid, "exists already: fork to another id");
  }
  PERDURE_TRY(const Digest root,
              rootOf(host_->kind, id(), copy.started.generation, copy.started.input));
  Batch batch;
  batch.add(event<Started>(copy.started));
  for (const std::string& name : copy.patches) batch.add(event<Patched>(name));
  for (const auto& each : copy.inputs) {
    if (const auto* forked = std::get_if<Forked>(&each)) {
      batch.add(event<Forked>(*forked));
    } else {
      batch.add(event<Began>(std::get<Copy::Step>(each).first));
      batch.add(event<Finished>(std::get<Copy::Step>(each).second));
    }
  }
  for (const Noted& note : copy.notes) batch.add(event<Noted>(note));
  for (const std::uint32_t number : copy.returned) batch.add(event<Returned>(number, true));
  batch.add(event<Forked>(now(), root, copy.from, copy.step));
  record(batch);
  advance();
  co_return {};
}

Task<void> RunActor::handle(GetOutcome, Responder<Outcome> responder) {
  if (const Result<void> exists = requireRun(); !exists) {
    responder.reply(fail(exists.error()));
  } else if (state().ended) {
    responder.reply(state().ended->outcome);
  } else {
    // No Sweep comes while the run is armed, which a slow step can make a long time.
    if (waiters_.size() == waiters_.capacity()) {
      dropAbandoned(waiters_);
      waiters_.reserve(2 * waiters_.size());
    }
    waiters_.push_back(std::move(responder));
    if (!armed_) watchWaiters();
  }
  co_return;
}

Task<void> RunActor::handle(Sweep) {
  dropAbandoned(waiters_);
  sweeps_ = false;
  watchWaiters();
  co_return;
}

// A Responder keeps the run loaded, and nothing says when its asker has left.
void RunActor::watchWaiters() {
  if (waiters_.empty() || std::exchange(sweeps_, true)) return;
  sweepAfter_ =
      std::clamp<Duration>(2 * sweepAfter_, std::chrono::seconds(1), std::chrono::days(1));
  startTimer<Sweep>("sweep", sweepAfter_);
}

Task<Result<RunStatus>> RunActor::handle(GetStatus) {
  PERDURE_CHECK(requireRun());
  co_return statusOf(state(), *host_);
}

Task<Result<std::vector<RunStep>>> RunActor::handle(GetSteps get) {
  PERDURE_CHECK(requireRun());
  co_return stepsOf(state(), get.first, get.limit);
}

Task<void> RunActor::handle(ChildEnded ended) {
  // It may be meant for an earlier run of this id, or come twice after a restore.
  if (ended.step >= state().steps.size()) co_return;
  const Step& child = step(ended.step);
  if (child.kind != StepKind::Child || !child.isOpen() || child.digest != ended.key) co_return;
  finish(ended.step, std::move(ended.outcome));
  advance();
}

// The round is left to another task, since its writes would consume the timer here.
Task<void> RunActor::handle(GoOn, Responder<void> responder) {
  detail::probe<"workflow: the timer of an armed run fires">();
  if (!std::exchange(armed_, true)) {
    // A recovery. A handler that ends well resets the back-off of restarts, so while the journal
    // takes no writes this one must not.
    listed_.reset();
    co_await persist(listing(state().state()), keepPending());
  }
  releaseGoOn();
  goOn_.emplace(std::move(responder));
  if (!std::exchange(advancesLater_, true)) background(advanceLater());
}

Task<void> RunActor::handle(Due) {
  due_.reset();
  const std::optional<Ended>& ended = state().ended;
  if (ended && host_->options.retention != Duration::max() &&
      now() - ended->time >= std::chrono::floor<Timestamp::duration>(host_->options.retention)) {
    if (purgeRun()) co_return;
    checkStarted(persistAsync(schedule<Due>(dueTimer, now() + std::chrono::minutes(10))));
    co_return;
  }
  // Whatever follows, a write has to set the timer again.
  record(Batch());
  advance();
}

}  // namespace perdure::workflow_detail
