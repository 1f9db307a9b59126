// One actor, and one delivery at both of its ends.
#include "perdure/persistence/detail/stored_actor.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "perdure/admin/detail/stored_values.hpp"
#include "perdure/system/detail/node.hpp"

namespace perdure::admin::stored {
namespace {

using detail::Ledger;
using detail::Outgoing;
using LedgerLook = std::function<void(Ledger&)>;

template <class T, class Order>
void keepListed(std::vector<T>& items, Order order) {
  const auto end =
      items.begin() + static_cast<std::ptrdiff_t>(std::min(items.size(), maxListedParts));
  std::ranges::partial_sort(items, end, {}, order);
  items.erase(end, items.end());
}

/// Gives the messages of the deliveries, and then those of the timers.
std::vector<RawValue> listWork(const Ledger& ledger, std::uint64_t generation, ActorView& view) {
  std::vector<RawValue> messages;
  std::vector<const Outgoing*> deliveries = deliveriesIn(ledger);
  view.deliveryCount = deliveries.size();
  keepListed(deliveries, [generation](const Outgoing* each) {
    return std::pair(!holdIn(stateOfStored(*each, generation)), each->id.sequence);
  });
  for (const Outgoing* each : deliveries) {
    view.deliveries.push_back(viewOfStored(*each, generation));
    messages.emplace_back(each->type, each->payload.view(), maxListedSize);
  }

  std::vector<const detail::DurableTimer*> timers;
  for (const auto& [key, timer] : ledger.timers.all()) timers.push_back(&timer);
  view.timerCount = timers.size();
  keepListed(timers, [](const auto* each) { return std::pair(each->due, each->key); });
  for (const detail::DurableTimer* each : timers) {
    view.timers.push_back({.key = std::string(each->key), .due = each->due});
    messages.emplace_back(each->type, each->payload, maxListedSize);
  }
  return messages;
}

Task<Result<void>> addWork(const Found& found, ActorView& view) {
  if (found.head.wake == detail::never) co_return {};
  const std::uint64_t generation = found.journal->generation().number;
  std::vector<RawValue> messages;
  const LedgerLook look = [&](Ledger& ledger) { messages = listWork(ledger, generation, view); };
  auto looking = lookAtLedger(*found.journal, found.key, found.head, look);
  const Result<void> looked = co_await looking;
  if (!looked && !isDamage(looked.error())) co_return looked;
  if (!looked) view.reason = "its deliveries and timers cannot be read: " + looked.error().message;

  Descriptions descriptions(*found.journal);
  auto message = messages.begin();
  for (DeliveryView& each : view.deliveries) {
    PERDURE_TRY(each.message, co_await descriptions.show(*message));
    ++message;
  }
  for (TimerView& each : view.timers) {
    PERDURE_TRY(each.message, co_await descriptions.show(*message));
    ++message;
  }
  co_return {};
}

Task<Result<void>> addSnapshot(const Found& found, ActorView& view) {
  for (const std::uint64_t number : found.head.snapshots) {
    if (number != 0) view.snapshots.push_back(number);
  }
  if (view.snapshots.empty()) co_return {};
  view.stateAt = view.snapshots.front();
  auto loading = found.journal->loadSnapshot(found.key, view.stateAt);
  const Result<detail::Snapshot> snapshot = co_await loading;
  if (snapshot) {
    std::string_view bytes = snapshot->payload;
    detail::takeStamp(bytes);
    view.state = shownIfSound(*snapshot->type, bytes, maxShownSize);
  } else if (snapshot.error().code == ErrorCode::NotFound) {
    view.state = omitted({}, 0, "a newer snapshot has just replaced it");
  } else if (isDamage(snapshot.error())) {
    view.state = omitted({}, 0, snapshot.error().message);
  } else {
    co_return fail(snapshot.error());
  }
  co_return {};
}

void readReceipt(detail::Inbox& inbox, const detail::RawId& id, DeliveryTrace& trace) {
  if (!inbox.hasConsumed(id)) return;
  const detail::Inbox::Judgement judgement = inbox.judge({id, {}});
  trace.arrival = judgement.verdict == detail::Verdict::Rejected     ? Arrival::Rejected
                  : judgement.verdict == detail::Verdict::PartlyDone ? Arrival::PartlyDone
                                                                     : Arrival::Handled;
  trace.reason = judgement.reason;
}

Task<Result<void>> addArrival(System& system, detail::RawId id, DeliveryTrace& trace) {
  const DeliveryState state = trace.delivery.state;
  // The sender has stored these verdicts, so the destination may have dropped them, and would then
  // seem to have handled the delivery.
  if (state == DeliveryState::Rejected || state == DeliveryState::PartlyDone ||
      state == DeliveryState::PartlyCompensated) {
    trace.arrival = state == DeliveryState::PartlyDone ? Arrival::PartlyDone : Arrival::Rejected;
    // Its own reason is by now that of its compensation.
    if (state != DeliveryState::PartlyCompensated) trace.reason = trace.delivery.reason;
    co_return {};
  }
  const Place& to = trace.delivery.destination;
  const detail::Router& router = *detail::Node::of(system).router();
  if (!to.peer.empty() && to.peer != router.name()) {
    trace.reason = fmt::format("its receipt would be in the store of the peer {}", to.peer);
    co_return {};
  }
  const std::string key = detail::ActorKey::make(to.kind, to.id);
  if (const auto kind = router.kindOf(detail::ActorKey(key)); kind && kind->state == nullptr) {
    trace.reason = "its destination is not persistent, and so stores no receipt";
    co_return {};
  }

  trace.arrival = Arrival::None;
  const Result<Found> found = co_await findActor(system, to.kind, to.id);
  if (!found && found.error().code == ErrorCode::NotFound) co_return {};
  Result<void> looked = found.map([](const Found&) {});
  if (found) {
    const LedgerLook look = [&](Ledger& ledger) { readReceipt(ledger.inbox, id, trace); };
    auto looking = lookAtLedger(*found->journal, key, found->head, look);
    looked = co_await looking;
  }
  if (looked) co_return {};
  trace.arrival = Arrival::Unknown;
  trace.reason = looked.error().message;
  co_return {};
}

}  // namespace

Task<Result<ActorView>> actor(System& system, std::string kind, std::string id) {
  PERDURE_TRY(const Found found, co_await findActor(system, kind, id));
  ActorView view;
  view.kind = std::move(kind);
  view.id = std::move(id);
  view.lastEvent = found.head.last.events;
  view.deletedUpTo = found.head.trimmed.events;
  PERDURE_CHECK(co_await addSnapshot(found, view));
  PERDURE_CHECK(co_await addWork(found, view));
  co_return view;
}

Task<Result<DeliveryTrace>> delivery(System& system, Item item) {
  PERDURE_TRY(const Found found, co_await findActor(system, item.kind, item.id));
  const std::uint64_t generation = found.journal->generation().number;
  DeliveryTrace trace;
  trace.sender = {{}, item.kind, item.id};
  detail::RawId id;
  RawValue message;
  const LedgerLook look = [&](Ledger& ledger) {
    for (const Outgoing* each : deliveriesIn(ledger)) {
      if (toString(detail::publicId(each->id)) != item.part) continue;
      id = each->id;
      trace.delivery = viewOfStored(*each, generation);
      message = RawValue(each->type, each->payload.view(), maxShownSize);
      return;
    }
  };
  auto looking = lookAtLedger(*found.journal, found.key, found.head, look);
  PERDURE_CHECK(co_await looking);
  if (id.sequence == 0) {
    co_return fail(ErrorCode::NotFound,
                   fmt::format("{} has no unsettled delivery {}",
                               toString(detail::ActorKey(found.key)), item.part));
  }
  Descriptions descriptions(*found.journal);
  PERDURE_TRY(trace.delivery.message, co_await descriptions.show(message));
  PERDURE_CHECK(co_await addArrival(system, id, trace));
  co_return trace;
}

}  // namespace perdure::admin::stored
