#include "perdure/admin/detail/acting.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "perdure/admin/detail/actor_views.hpp"
#include "perdure/admin/detail/backup.hpp"
#include "perdure/admin/detail/catalog.hpp"
#include "perdure/admin/detail/numbers.hpp"
#include "perdure/admin/detail/workflow_views.hpp"
#include "perdure/core/detail/text.hpp"
#include "perdure/json/json.hpp"
#include "perdure/projection/projection.hpp"
#include "perdure/schedule/schedule.hpp"
#include "perdure/system/detail/inspection/inspection.hpp"

namespace perdure::admin {
namespace {

using Doing = Task<Result<void>>;

Doing refuse(Error error) { co_return fail(std::move(error)); }

/// Its state and timers are the library's, which other actors and indexes rely on.
Doing refuseOwn() {
  return refuse({ErrorCode::Invalid,
                 "this is a run, a schedule, a broker or a projection: use the actions of that"});
}

Doing onPending(System& system, const Chosen& chosen, Verb verb) {
  const auto& [item, trouble] = chosen;
  if (verb == Verb::Retry) return retryNow(system, item);
  if (item.subject == Subject::Timer && familyOf(system, item.kind, item.id) != Family::Users) {
    return refuseOwn();
  }
  if (verb == Verb::Abandon) return decide(system, item, Decision::Abandon, trouble);
  return decide(system, item, verb == Verb::Resend ? Decision::Resend : Decision::Compensate,
                trouble);
}

Doing onActor(System& system, const Item& item, Verb verb) {
  if (verb == Verb::Restart) return restart(system, item.kind, item.id);
  if (familyOf(system, item.kind, item.id) != Family::Users) return refuseOwn();
  return (verb == Verb::Purge ? purge : snapshot)(system, item.kind, item.id);
}

Doing signal(RunRef run, const Arguments& arguments) {
  PERDURE_TRY(const RunStatus status, co_await run.status());
  const auto type = std::ranges::find(status.signalTypes, arguments.signal, &AnyValue::typeName);
  if (type == status.signalTypes.end()) {
    std::vector<std::string_view> names;
    names.reserve(status.signalTypes.size());
    for (const AnyValue& each : status.signalTypes) names.push_back(each.typeName());
    co_return fail(
        ErrorCode::Invalid,
        fmt::format("it takes no signal '{}'; it takes {}", detail::printable(arguments.signal),
                    names.empty() ? "none" : fmt::to_string(fmt::join(names, ", "))));
  }
  const std::string_view body = arguments.body.empty() ? "{}" : std::string_view(arguments.body);
  PERDURE_TRY(std::string bytes,
              detail::jsonToEncoded(*type->schema(), body, UnknownFields::Refuse));
  Doing sending =
      run.signalWith(AnyValue(*type->schema(), std::move(bytes)), arguments.idempotencyKey);
  co_return co_await sending;
}

Doing onRun(System& system, const Item& item, const Arguments& arguments) {
  const Result<RunRef> run = runAt(system, item.kind, item.id);
  if (!run) return refuse(run.error());
  switch (arguments.verb) {
    case Verb::Retry:
      return run->retryNow();
    case Verb::Resume:
      return run->resume();
    case Verb::Signal:
      return signal(*run, arguments);
    case Verb::Cancel:
      return run->cancel();
    case Verb::Kill:
      return run->kill();
    case Verb::Purge:
      return run->purge();
    default:
      const auto number = parseNumber<std::uint32_t>(arguments.step);
      return number ? run->fork(arguments.newId, *number)
                    : run->fork(arguments.newId, arguments.step);
  }
}

Doing onSchedule(System& system, const Item& item, Verb verb) {
  const Schedule schedule = Schedules(system)[item.id];
  if (verb == Verb::Trigger) return schedule.trigger();
  return verb == Verb::Pause ? schedule.pause() : schedule.resume();
}

Doing onProjection(System& system, const Item& item, Verb verb) {
  const projection::Projection projection(system, item.id);
  switch (verb) {
    case Verb::Pause:
      return projection.pause();
    case Verb::Rebuild:
      return projection.rebuild();
    case Verb::CancelRebuild:
      return projection.cancelRebuild();
    case Verb::Skip:
      if (const auto position = parseNumber<std::uint64_t>(item.part)) {
        return projection.skip(*position);
      }
      return refuse({ErrorCode::Invalid, "give the position of the event to skip"});
    default:
      return projection.resume();
  }
}

Doing onDeadLetter(System& system, Item item, Verb verb) {
  PERDURE_TRY(const queue::Broker broker, brokerAt(system, item.kind));
  const auto id = parseNumber<std::uint64_t>(item.part);
  if (!id) co_return fail(ErrorCode::Invalid, "the id of a message is a whole number");
  const std::vector<std::uint64_t> ids{*id};
  Task<Result<std::uint32_t>> asking = verb == Verb::Requeue
                                           ? broker.ask<queue::Requeue>(item.id, ids)
                                           : broker.ask<queue::Discard>(item.id, ids);
  PERDURE_TRY(const std::uint32_t found, co_await asking);
  if (found == 0) co_return fail(ErrorCode::NotFound, "it is no dead letter of that queue");
  co_return {};
}

}  // namespace

Task<Result<void>> actOn(System& system, const Chosen& chosen, const Arguments& arguments) {
  const Item& item = chosen.item;
  switch (item.subject) {
    case Subject::Delivery:
    case Subject::Timer:
      return onPending(system, chosen, arguments.verb);
    case Subject::Actor:
      return onActor(system, item, arguments.verb);
    case Subject::Run:
      return onRun(system, item, arguments);
    case Subject::Schedule:
      return onSchedule(system, item, arguments.verb);
    case Subject::Projection:
      return onProjection(system, item, arguments.verb);
    case Subject::DeadLetter:
      return onDeadLetter(system, item, arguments.verb);
    case Subject::Peer:
      return acceptPeerStore(system, item.id);
    default:
      return backUp(system, arguments.path);
  }
}

}  // namespace perdure::admin
