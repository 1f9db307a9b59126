#include "perdure/http/detail/exposed_runs.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <charconv>

#include "perdure/core/detail/propagate.hpp"
#include "perdure/http/detail/problems.hpp"
#include "perdure/http/routes.hpp"
#include "perdure/runtime/runtime.hpp"

namespace perdure::http::detail {
namespace {

constexpr unsigned usualResultWait = 20;
constexpr unsigned longestResultWait = 300;
/// A peer's run, and a step that only leaves a queue, change with no event in this journal.
constexpr Duration statusPoll = std::chrono::seconds(2);

// A RunStatus holds the steps' errors and values, which are for operators. Clients get these.
struct StepView {
  std::string name;
  StepKind kind = StepKind::Step;
  StepState state = StepState::Waiting;
  std::uint32_t attempts = 0;
  std::optional<Timestamp> due;
  PERDURE_RECORD("perdure.step", name, kind, state, attempts, due);
};
struct RunView {
  RunState state = RunState::Running;
  /// Only of a run that has failed with a rejection.
  std::string reason;
  Timestamp started{};
  std::optional<Timestamp> ended;
  std::vector<StepView> steps;
  PERDURE_RECORD("perdure.run", state, reason, started, ended, steps);
};

Task<Result<RunView>> viewOf(RunRef run) {
  PERDURE_TRY(const RunStatus status, co_await run.status());
  RunView view{status.state, {}, status.started, status.ended, {}};
  if (status.error && isShownToClients(status.error->error())) view.reason = status.error->message;
  for (const RunStep& step : status.steps) {
    view.steps.push_back({step.name, step.kind, step.state, step.attempts, step.due});
  }
  co_return view;
}

/// `ifInvalid` is the one way in which a run finds that request Invalid.
Result<Response> acknowledge(Result<void> done, std::string_view ifInvalid) {
  if (done || done.error().code != ErrorCode::Invalid || isKeyReused(done.error()) ||
      isFailedRecovery(done.error())) {
    return replyAsJson(std::move(done));
  }
  return problemOf(ErrorCode::Invalid, ifInvalid);
}

// The run's id is its key, so an Idempotency-Key adds nothing here, nor to a cancel.
Task<Result<Response>> startRun(RunMessageType type, RunRef run, const Request& request) {
  PERDURE_TRY(AnyValue input, type.read(request));
  Task<Result<void>> starting = run.startWith(std::move(input));
  Result<void> started = co_await starting;
  co_return acknowledge(std::move(started), "this run was already started with other input");
}

Task<Result<Response>> signalRun(RunMessageType type, RunRef run, const Request& request) {
  PERDURE_TRY(const std::optional<std::string> key, request.idempotencyKey());
  PERDURE_TRY(AnyValue signal, type.read(request));
  Task<Result<void>> sending = key ? run.actor().withKey(*key).ask<workflow::Signal>(signal)
                                   : run.signalWith(std::move(signal));
  Result<void> sent = co_await sending;
  co_return acknowledge(std::move(sent), "this run has ended");
}

struct Cancel {
  PERDURE_RECORD("cancel");
};

Task<Result<Response>> cancelRun(RunRef run, const Request& request) {
  PERDURE_CHECK(request.json<Cancel>());
  Result<void> cancelled = co_await run.cancel();
  co_return acknowledge(std::move(cancelled), "this run has ended");
}

Task<Result<Response>> runStatus(RunRef run, const Request&) {
  PERDURE_TRY(const RunView view, co_await viewOf(run));
  co_return json(view);
}

using ReplyToJson = decltype(WorkflowTypes::replyToJson);

Task<Result<Response>> runResult(ReplyToJson replyToJson, RunRef run, const Request& request) {
  unsigned seconds = usualResultWait;
  if (const std::optional<std::string> wait = request.query("wait")) {
    const char* end = wait->data() + wait->size();
    const auto [parsedTo, error] = std::from_chars(wait->data(), end, seconds);
    if (error != std::errc() || parsedTo != end || seconds > longestResultWait) {
      co_return problem(
          400, fmt::format("wait is a whole number of seconds, from 0 to {}", longestResultWait));
    }
  }
  auto first = co_await whenAny(run.anyResult(), sleep(std::chrono::seconds(seconds)),
                                request.system().stopRequested());
  Result<AnyValue> value = fail(ErrorCode::Unavailable, "it has not ended");
  if (first.index() == 0) value = std::get<0>(std::move(first));
  if (!value) {
    // An error may be the run's own, or that of asking it. Only its status tells.
    PERDURE_TRY(const RunView view, co_await viewOf(run));
    if (view.state == RunState::Cancelled) {
      co_return problemOf(ErrorCode::Rejected, "the run was cancelled");
    }
    if (view.state == RunState::Failed) {
      co_return problemOf(ErrorCode::Rejected,
                          view.reason.empty() ? "the run failed" : view.reason);
    }
    if (view.state != RunState::Completed) co_return json(view, 202).with("Retry-After", "1");
    PERDURE_TRY(value, co_await run.anyResult());
  }
  Result<std::string> text = replyToJson(*value);
  if (!text)
    co_return fail(ErrorCode::Corrupt, "its result cannot be read: " + text.error().message);
  co_return Response(200, "application/json", std::move(*text));
}

std::string eventIdOf(std::string_view data) {
  return fmt::format("{:016x}", XXH3_64bits(data.data(), data.size()));
}

/// Each event is the whole status, so a client that resumes needs only the present one.
Task<Result<void>> sendStatuses(RunRef run, std::string lastId, System* system, BodyWriter& out) {
  const ActorKey key = RefAccess::target(run.actor())->key();
  auto changes = system->eventsById<OtherEvent>(key.kind(), key.name());
  changes.skipDeleted();
  while (true) {
    PERDURE_TRY(const RunView view, co_await viewOf(run));
    const std::string data = toJson(view);
    if (std::exchange(lastId, eventIdOf(data)) != eventIdOf(data)) {
      PERDURE_CHECK(co_await out.event("status", data, lastId));
    }
    if (view.ended) co_return {};
    const auto changed = co_await timeout(statusPoll, changes.next());
    if (!changed && changed.error().code != ErrorCode::TimedOut) co_await sleep(statusPoll);
  }
}

Task<Result<Response>> followRun(RunRef run, const Request& request) {
  const std::string lastId(request.header("Last-Event-ID").value_or(""));
  PERDURE_TRY(const RunView view, co_await viewOf(run));
  // A browser connects again whenever a stream ends, until it gets a 204.
  if (view.ended && lastId == eventIdOf(toJson(view))) co_return Response(204);
  co_return events(std::bind_front(sendStatuses, run, lastId, &request.system()));
}

}  // namespace

Result<std::vector<Route>> workflowRoutes(const WorkflowKind& kind, const WorkflowTypes& types) {
  PERDURE_GET(const std::string path, pathOfKind(RefAccess::target(kind["?"].actor())));
  std::vector<Route> routes;
  const auto add = [&](std::string method, std::string_view name, auto handler,
                       RouteDescription description) {
    const auto onRun = [kind, handler](const Request& request) {
      RunRef run = kind[request.parameter("id")];
      return run.id().empty() ? asHandlerTask(badId()) : handler(std::move(run), request);
    };
    routes.push_back(
        {std::move(method), pathBelow(path, name), onRun, false, std::move(description)});
  };
  const Schema* nothing = &schemaOf<std::monostate>();
  const Schema* view = &schemaOf<RunView>();

  const RouteDescription start{"Start the run, unless it has been started with this input.",
                               types.input.schema, nothing};
  add("POST", "start", std::bind_front(startRun, types.input), start);
  const std::string_view inputName = types.input.schema->name();
  const auto isNamedAsInput = [&](const RunMessageType& each) {
    return each.schema->name() == inputName;
  };
  if (inputName != "start" && inputName != "cancel" &&
      std::ranges::none_of(types.signals, isNamedAsInput)) {
    add("POST", inputName, std::bind_front(startRun, types.input), start);
  }
  for (const RunMessageType& signal : types.signals) {
    add("POST", signal.schema->name(), std::bind_front(signalRun, signal),
        {.summary = "Send a signal.", .body = signal.schema, .reply = nothing, .takesKey = true});
  }
  add("POST", "cancel", cancelRun,
      {.summary = "Have the run stop and compensate.", .reply = nothing});
  add("GET", "status", runStatus, {.reply = view});
  add("GET", "result", std::bind_front(runResult, types.replyToJson),
      {.summary = "Wait for the run's end.", .reply = types.reply, .pending = view});
  add("GET", "events", followRun,
      {.summary = "Follow the run's status.", .contentType = std::string(eventStreamType)});
  return routes;
}

}  // namespace perdure::http::detail
