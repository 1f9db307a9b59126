#include "perdure/workflow/run_ref.hpp"

#include <algorithm>

#include "perdure/runtime/clock.hpp"
#include "perdure/runtime/sleep.hpp"
#include "perdure/system/check.hpp"
#include "perdure/workflow/detail/run_actor.hpp"
#include "perdure/workflow/detail/status.hpp"

namespace perdure {
namespace {

namespace flow = workflow_detail;
using RunActorRef = ActorRef<flow::RunProtocol>;

/// `result` gives up once its requests have failed for this long. One that is kept waiting for
/// longer than `answerlessContact` has reached the run, and starts that count again.
constexpr Duration resultPatience = std::chrono::minutes(1);
constexpr Duration answerlessContact = std::chrono::seconds(5);

Task<Result<void>> refusal(Error error) { co_return fail(std::move(error)); }

template <class M, class Ref>
Task<Result<void>> sendValue(const Ref& run, std::string_view what, Result<AnyValue> value) {
  if (!value) return refusal(std::move(value).error());
  if (auto fits = flow::checkSize(what, value->size()); !fits) return refusal(fits.error());
  return run.template ask<M>(std::move(*value));
}

bool isPassing(ErrorCode code) {
  return code == ErrorCode::Unavailable || code == ErrorCode::OutcomeUnknown ||
         code == ErrorCode::TimedOut || code == ErrorCode::Fenced;
}

Task<Result<AnyValue>> awaitOutcome(RunActorRef run) {
  Duration failingFor{};
  for (Duration pause = std::chrono::milliseconds(20);;) {
    const auto asked = monotonicNow();
    Result<flow::Outcome> outcome = co_await run.ask<flow::GetOutcome>();
    if (outcome && outcome->error) co_return fail(outcome->error->error());
    if (outcome) co_return std::move(outcome->value);
    const Duration waited = monotonicNow() - asked;
    failingFor = waited > answerlessContact ? Duration() : failingFor + waited + pause;
    if (!isPassing(outcome.error().code) || failingFor > resultPatience) {
      co_return fail(std::move(outcome).error());
    }
    try {
      co_await sleep(pause);
    } catch (const Cancelled& cancelled) {
      co_return fail(ErrorCode::Cancelled, cancelled.what());
    }
    pause = std::min<Duration>(2 * pause, std::chrono::seconds(1));
  }
}

/// With a `kind`, it stops at the first run of another.
Task<Result<std::vector<RunSummary>>> readRuns(IndexQuery query, RunState state,
                                               std::optional<std::string> kind, std::size_t limit) {
  PERDURE_TRY(auto entries, co_await query.read(limit));
  std::vector<RunSummary> runs;
  for (IndexEntry& entry : entries) {
    if (kind && entry.kind != *kind) break;
    PERDURE_TRY(auto listed, decode<flow::Listed>(entry.value));
    runs.push_back({std::move(entry.kind), std::move(entry.id), state, listed.since,
                    std::move(listed.reason)});
  }
  co_return runs;
}

Task<Result<std::vector<StuckRun>>> readStuckRuns(IndexQuery query, std::size_t limit) {
  PERDURE_TRY(auto entries, co_await query.read(limit));
  std::vector<StuckRun> runs;
  for (IndexEntry& entry : entries) {
    PERDURE_TRY(StuckRun run, decode<StuckRun>(entry.value));
    run.kind = std::move(entry.kind);
    run.id = std::move(entry.id);
    runs.push_back(std::move(run));
  }
  co_return runs;
}

IndexQuery runsAfter(const IndexQuery& index, RunState state, std::string_view kind,
                     std::string_view id) {
  const IndexEntry last{std::string(toString(state)), std::string(kind), std::string(id), {}};
  return index.withKey(last.key).after(last);
}

Task<Result<std::vector<RunSummary>>> unlistable() {
  co_return fail(ErrorCode::Invalid, "only the runs in this system's journal can be listed");
}

}  // namespace

Task<Result<void>> RunRef::startWith(Result<AnyValue> input) const {
  return sendValue<flow::Start>(actor_, "the input", std::move(input));
}

Task<Result<void>> RunRef::signalWith(Result<AnyValue> signal,
                                      std::optional<std::string_view> key) const {
  if (key) return sendValue<flow::Signal>(actor_.withKey(*key), "the signal", std::move(signal));
  return sendValue<flow::Signal>(actor_, "the signal", std::move(signal));
}

Task<Result<AnyValue>> RunRef::anyResult() const {
  return awaitOutcome(actor_.withTimeout(Duration::max()));
}

Task<Result<void>> RunRef::cancel() const {
  return actor_.ask<flow::Control>(flow::Action::Cancel);
}
Task<Result<void>> RunRef::kill() const { return actor_.ask<flow::Control>(flow::Action::Kill); }
Task<Result<void>> RunRef::resume() const {
  return actor_.ask<flow::Control>(flow::Action::Resume);
}
Task<Result<void>> RunRef::retryNow() const {
  return actor_.ask<flow::Control>(flow::Action::RetryNow);
}
Task<Result<void>> RunRef::purge() const { return actor_.ask<flow::Control>(flow::Action::Purge); }
Task<Result<void>> RunRef::check() const { return actor_.ask<flow::Control>(flow::Action::Check); }

Task<Result<void>> RunRef::fork(std::string id, std::string step) const {
  return actor_.ask<flow::Fork>(std::move(id), std::move(step), flow::noStep);
}

Task<Result<void>> RunRef::fork(std::string id, std::uint32_t step) const {
  return actor_.ask<flow::Fork>(std::move(id), std::string(), step);
}

Task<Result<RunStatus>> RunRef::status() const { return actor_.ask<flow::GetStatus>(); }

Task<Result<std::vector<RunStep>>> RunRef::steps(std::uint32_t first, std::size_t limit) const {
  return actor_.ask<flow::GetSteps>(first, limit);
}

Task<Result<std::vector<RunSummary>>> listRuns(System& system, RunState state,
                                               const std::optional<RunSummary>& after,
                                               std::size_t limit) {
  const IndexQuery index = system.index(flow::runIndex);
  return readRuns(
      after ? runsAfter(index, state, after->kind, after->id) : index.withKey(toString(state)),
      state, std::nullopt, limit);
}

Task<Result<std::vector<StuckRun>>> listStuckRuns(System& system,
                                                  const std::optional<StuckRun>& after,
                                                  std::size_t limit) {
  const IndexQuery index = system.index(flow::stuckIndex);
  if (!after) return readStuckRuns(index, limit);
  const IndexEntry last{flow::stuckKey(after->since, after->kind), after->kind, after->id, {}};
  return readStuckRuns(index.after(last), limit);
}

struct WorkflowKind::Listing {
  std::string kind;
  IndexQuery index;
};

WorkflowKind::WorkflowKind(System& system, std::string_view kind)
    : Entities(system.entities<flow::RunProtocol>(kind)) {
  if (kind.find('/') != std::string_view::npos) return;
  listing_ = std::make_shared<Listing>(Listing{std::string(kind), system.index(flow::runIndex)});
}

WorkflowKind::WorkflowKind(System& system, std::string_view kind, WorkflowOptions options,
                           flow::Definition definition)
    : WorkflowKind(system, kind) {
  const auto host = std::make_shared<flow::Host>(kind, std::move(options), std::move(definition));
  static_cast<Entities&>(*this) = system.host<flow::RunActor>(kind, host);
  addCheck<flow::RunActor>(system, kind, [host](const flow::History& history, ActorCheck& run) {
    if (auto defect = flow::replay(host->definition, run.id(), history)) {
      run.report({.type = std::string(history.started->input.typeName()),
                  .step = std::move(defect->step),
                  .reason = std::move(defect->reason),
                  .onlyHistory = history.ended.has_value()});
    }
  });
  const auto discard = [](const AnyValue&) {};
  addMessageCheck<flow::Start>(system, kind, [=](const flow::Start& start) {
    return host->definition.input.convert(start.input).map(discard);
  });
  addMessageCheck<flow::Signal>(system, kind, [=](const flow::Signal& signal) {
    return host->definition.takeSignal(signal.signal).map(discard);
  });
}

Task<Result<std::vector<RunSummary>>> WorkflowKind::list(RunState state, std::string_view after,
                                                         std::size_t limit) const {
  if (listing_ == nullptr) return unlistable();
  return readRuns(runsAfter(listing_->index, state, listing_->kind, after), state, listing_->kind,
                  limit);
}

}  // namespace perdure
