// Shows one actor. Its memory is ahead of the journal, so the view is made at one moment and given
// only once the writes up to that moment have landed.
#include <algorithm>
#include <string>
#include <tuple>
#include <utility>

#include "perdure/actor/detail/kind.hpp"
#include "perdure/core/detail/encoding_limit.hpp"
#include "perdure/persistence/detail/durable_cell.hpp"
#include "perdure/persistence/detail/ledger_manager.hpp"
#include "perdure/runtime/clock.hpp"
#include "perdure/system/detail/inspection/shard_access.hpp"
#include "perdure/system/detail/inspection/shard_tasks.hpp"

namespace perdure::detail::inspection {
namespace {

DeliveryState stateOf(const Outgoing& delivery) {
  if (delivery.stage == Outgoing::Stage::PartlyDone) return DeliveryState::PartlyDone;
  if (delivery.stage == Outgoing::Stage::PartlyCompensated) return DeliveryState::PartlyCompensated;
  if (delivery.stage == Outgoing::Stage::Rejected) return DeliveryState::Rejected;
  if (delivery.inDoubt) return DeliveryState::Restored;
  const Lane& lane = *delivery.lane;
  const bool inFlight = delivery.sent && !lane.stopped();
  return inFlight || lane.queue().front() == &delivery ? DeliveryState::Sent
                                                       : DeliveryState::Waiting;
}

ActorPhase phaseOf(const Lifecycle& life, bool isDown) {
  using Phase = Lifecycle::Phase;
  if (life.hasFailed()) return ActorPhase::Failed;
  if (life.isRunning()) return ActorPhase::Running;
  if (life.stopRequested) return ActorPhase::Stopping;
  const bool starts = life.phase() == Phase::New || life.phase() == Phase::Starting;
  return starts && !isDown ? ActorPhase::Loading : ActorPhase::Restarting;
}

/// What needs neither the journal nor a recovery.
void addLife(ActorView& view, DurableShard& shard, const Target& actor) {
  const FaultLog::Streak* streak = shard.faults().find(actor);
  if (streak != nullptr) {
    view.restarts = streak->faults;
    view.reason = streak->reason;
    if (streak->hasFailed) view.phase = ActorPhase::Failed;
  }
  if (const Cell* cell = shard.find(actor)) {
    view.phase = phaseOf(cell->lifecycle(), streak != nullptr && streak->isDown);
    view.queuedMessages = cell->queuedMessages();
  }
}

AnyValue shownState(DurableCell& cell) {
  const ValueType* type = cell.stateType().snapshot;
  if (type == nullptr) return AnyValue::of(Omitted{{}, 0, "its type has no PERDURE_RECORD"});
  // To count its bytes would take as long as to encode them.
  Omitted omitted{std::string(type->name), 0, "it is too large to show"};
  if (cell.snapshotter().isEncoding()) return AnyValue::of(omitted);
  std::string bytes;
  try {
    const EncodingLimit limit(bytes, maxShownSize);
    type->encode(cell.state(), bytes);
  } catch (const EncodingLimit::Exceeded&) {
    return AnyValue::of(omitted);
  } catch (...) {
    omitted.why = "it cannot be encoded: " + describe(std::current_exception());
    return AnyValue::of(omitted);
  }
  return shown(type->schema(), bytes, maxShownSize);
}

std::vector<const Outgoing*> deliveriesToList(const Outbox& outbox) {
  std::vector<const Outgoing*> chosen;
  for (const Lane* lane = outbox.lanes().front(); lane != nullptr;
       lane = outbox.lanes().after(*lane)) {
    for (const auto* list : {&lane->aside(), &lane->rejected(), &lane->queue()}) {
      const std::size_t enough = chosen.size() + maxListedParts;
      for (const Outgoing* each = list->front(); each != nullptr; each = list->after(*each)) {
        if (chosen.size() >= enough && !each->isHeld()) break;
        if (each->stage != Outgoing::Stage::Abandoned) chosen.push_back(each);
      }
    }
  }
  const auto last =
      chosen.begin() + static_cast<std::ptrdiff_t>(std::min(chosen.size(), maxListedParts));
  std::ranges::partial_sort(chosen, last, {}, [](const Outgoing* each) {
    return std::pair(!each->isHeld(), each->id.sequence);
  });
  chosen.erase(last, chosen.end());
  return chosen;
}

void addLedger(ActorView& view, DurableShard& shard, const Ledger& ledger) {
  view.deliveryCount = ledger.outbox.stored();
  for (const Outgoing* each : deliveriesToList(ledger.outbox)) {
    DeliveryView& listed = view.deliveries.emplace_back(standingOf(*each, shard));
    listed.id = toString(publicId(each->id));
    listed.message = shown(shard.schemaOf(each->type), each->payload.view(), maxListedSize);
  }
  view.timerCount = ledger.timers.all().size();
  ledger.timers.forEachByDue([&](const DurableTimer& timer) {
    TimerView& listed = view.timers.emplace_back();
    listed.key = timer.key;
    listed.due = timer.due;
    listed.attempts = timer.failures;
    if (const TimerFailure* failure = timer.lastFailure.get()) {
      listed.reason = failure->reason;
      if (failure->pause != nullptr) listed.nextTry = failure->nextTry;
    }
    listed.message = shown(shard.schemaOf(timer.type), timer.payload, maxListedSize);
    return view.timers.size() < maxListedParts;
  });
}

void addHead(ActorView& view, const Head& head) {
  view.lastEvent = std::max(view.lastEvent, head.last.events);
  view.deletedUpTo = head.trimmed.events;
  for (const std::uint64_t number : head.snapshots) {
    if (number != 0) view.snapshots.push_back(number);
  }
}

}  // namespace

std::optional<Trouble> holdOf(const Outgoing& delivery) {
  if (!delivery.isHeld()) return std::nullopt;
  if (delivery.stage == Outgoing::Stage::PartlyDone) return Trouble::PartlyDone;
  return delivery.isPartlyDone() ? Trouble::PartlyCompensated : Trouble::Restored;
}

Place placeOf(Address address) {
  return {std::string(address.peer()), std::string(address.key().kind()),
          std::string(address.key().name())};
}

DeliveryView standingOf(const Outgoing& delivery, DurableShard& shard) {
  DeliveryView view{.destination = placeOf(delivery.lane->destination()),
                    .state = stateOf(delivery),
                    .since = delivery.created,
                    .attempts = delivery.attempts};
  if (delivery.lastError != nullptr) view.reason = delivery.lastError->message;
  const auto* route = static_cast<const Route*>(delivery.lane->attachment.get());
  if (route == nullptr || delivery.isHeld()) return view;
  if (const std::optional<Duration> next = route->nextResend()) {
    const Duration left = std::max(Duration(), *next - shard.scheduler().now());
    view.nextTry = shard.tickTime() + std::chrono::ceil<Timestamp::duration>(left);
  }
  if (view.state != DeliveryState::Rejected) return view;

  view.attempts = 0;
  view.reason = "it was rejected: " + view.reason;
  if (route->watch == nullptr) return view;
  const auto& failed = route->watch->compensations;
  if (const auto failures = failed.find(delivery.id.sequence); failures != failed.end()) {
    view.attempts = failures->second.count;
    view.reason = "onRejected failed: " + failures->second.reason + "; " + view.reason;
  }
  return view;
}

Task<Result<ActorView>> viewActorOn(DurableShard& shard, TargetPtr actor) {
  const auto deadline = monotonicNow() + localPatience;
  PERDURE_CHECK(checkServed(shard, *actor));
  const Kind* kind = kindFor(shard, *actor);
  ActorView view;
  view.kind = actor->key().kind();
  view.id = actor->key().name();
  view.node = shard.router()->name();
  view.persistent = kind == nullptr || kind->state != nullptr;
  if (!view.persistent) {
    addLife(view, shard, *actor);
    if (shard.find(*actor) != nullptr || shard.faults().find(*actor) != nullptr) co_return view;
    co_return fail(ErrorCode::NotFound,
                   toString(actor->key()) + " is not loaded, and stores nothing");
  }

  const Result<Head> head = co_await readHead(shard, actor, localPatience * 2 / 3);
  const Cell* cell = shard.find(*actor);
  if (cell == nullptr && head && !hasStored(*head)) {
    if (shard.faults().find(*actor) == nullptr) co_return hasNotStored(*actor);
    addLife(view, shard, *actor);
    co_return view;
  }

  Result<void> visited;
  ActorView contents = view;
  const ActorWork copy = [&](DurableCell& loaded) -> Result<void> {
    contents.state = shownState(loaded);
    contents.lastEvent = contents.stateAt = loaded.lastEventNumber();
    if (const LedgerManager* manager = loaded.ledgerManagerIfAny())
      addLedger(contents, shard, manager->ledger);
    return {};
  };
  if (cell == nullptr && !head) {
    visited = fail(head.error().code, "the journal cannot be read: " + head.error().message);
  } else if (cell == nullptr || !cell->lifecycle().hasEnded()) {
    const Duration left = std::max<Duration>(deadline - monotonicNow(), localPatience / 6);
    visited = co_await visitActor(shard, actor, VisitFor::View, left, copy);
    if (visited) view = std::move(contents);
  }
  if (!visited && visited.error().code == ErrorCode::Fenced) co_return fail(visited.error());

  if (head) addHead(view, *head);
  addLife(view, shard, *actor);
  if (visited || !view.reason.empty()) co_return view;
  const bool slowWrite =
      visited.error().code == ErrorCode::TimedOut && view.phase == ActorPhase::Running;
  view.reason = slowWrite ? "its last writes are not durable yet" : visited.error().message;
  co_return view;
}

}  // namespace perdure::detail::inspection
