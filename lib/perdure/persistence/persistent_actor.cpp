#include "perdure/persistence/persistent_actor.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "perdure/core/detail/logger.hpp"
#include "perdure/persistence/detail/durable_cell.hpp"
#include "perdure/persistence/detail/durable_shard.hpp"
#include "perdure/persistence/detail/event_cursor.hpp"
#include "perdure/persistence/detail/instruction.hpp"
#include "perdure/persistence/detail/ledger_manager.hpp"

namespace perdure::detail {
namespace {

using Action = Instruction::Action;

DurableCell& durableCellOf(const ActorBase& actor) {
  return static_cast<DurableCell&>(ActorAccess::cell(actor));
}

}  // namespace

Write Persistence::write(ActorBase& actor, std::span<const WritePart> parts) {
  return durableCellOf(actor).write(parts);
}

Write Persistence::flush(ActorBase& actor) { return durableCellOf(actor).flush(); }

std::uint64_t Persistence::lastEventNumber(const ActorBase& actor) {
  return durableCellOf(actor).lastEventNumber();
}

Task<Result<void>> Persistence::saveSnapshot(ActorBase& actor) {
  DurableCell& cell = durableCellOf(actor);
  return cell.snapshotter().save(cell);
}

Task<Result<void>> Persistence::deleteEvents(ActorBase& actor, std::uint64_t upTo) {
  DurableCell& cell = durableCellOf(actor);
  return cell.snapshotter().deleteEvents(cell, upTo);
}

void Persistence::retire(ActorBase& actor, void* state) noexcept {
  DurableCell& cell = durableCellOf(actor);
  cell.snapshotter().retire(cell, state);
}

std::shared_ptr<EventCursor> Persistence::cursor(const ActorBase& actor, std::uint64_t first) {
  const DurableCell& cell = durableCellOf(actor);
  return withUpgradesIn(cell.shard().router(),
                        EventCursor::ofOwnEvents(cell.durableShard().sharedJournal(), cell.target(),
                                                 std::max<std::uint64_t>(first, 1) - 1));
}

std::size_t Persistence::unconfirmedCount(const ActorBase& actor) {
  const LedgerManager* ledgerManager = durableCellOf(actor).ledgerManagerIfAny();
  return ledgerManager != nullptr ? ledgerManager->ledger.outbox.unconfirmed() : 0;
}

Task<void> Persistence::unconfirmedAtMost(ActorBase& actor, std::size_t count) {
  while (unconfirmedCount(actor) > count) co_await deliveriesChanged(actor);
}

std::vector<std::string> Persistence::unconfirmedDestinations(const ActorBase& actor) {
  std::vector<std::string> destinations;
  const LedgerManager* ledgerManager = durableCellOf(actor).ledgerManagerIfAny();
  if (ledgerManager == nullptr) return destinations;
  const auto& lanes = ledgerManager->ledger.outbox.lanes();
  for (const Lane* lane = lanes.front(); lane != nullptr; lane = lanes.after(*lane)) {
    if (lane->queue().empty() && lane->rejected().empty() && lane->aside().empty()) continue;
    destinations.push_back(toString(lane->destination()));
  }
  return destinations;
}

Task<void> Persistence::deliveriesChanged(ActorBase& actor) {
  DurableCell& cell = durableCellOf(actor);
  if (const Error* failure = cell.gate().failure()) throw WriteFailed(*failure);
  if (!co_await cell.ledgerManager().sender.settlements().wait("deliveries to settle"))
    throw Cancelled();
}

void Persistence::setUnloading(ActorBase& actor, Unloading unloading) {
  durableCellOf(actor).setUnloadingRule(unloading);
}

Task<Result<void>> Persistence::logUnsettled(ActorBase& actor, Unconfirmed delivery,
                                             bool rejected) {
  const DurableCell& cell = durableCellOf(actor);
  const std::optional<Error>& error = delivery.lastError();
  cell.shard().logger().warning(fmt::format(
      "a delivery from {} to {} {}: {}", cell.name(), delivery.destination(),
      rejected ? "was rejected" : fmt::format("is unconfirmed after {} sends", delivery.attempts()),
      error ? error->message : "no answer"));
  co_return {};
}

Task<Result<void>> Persistence::doNothing() { co_return {}; }

[[gnu::flatten]] Record Persistence::deliver(const TargetPtr& destination, BodyPtr message) {
  return RecordAccess::make(
      {.action = Action::Deliver, .body = std::move(message), .destination = destination});
}

Record Persistence::decide(DeliveryId id, Decision decision) {
  const Action action = decision == Decision::Abandon  ? Action::Abandon
                        : decision == Decision::Resend ? Action::Resend
                                                       : Action::Compensate;
  return RecordAccess::make({.action = action, .delivery = rawId(id)});
}

Record Persistence::schedule(std::string_view key, Timestamp due, BodyPtr message) {
  return RecordAccess::make({.action = Action::Schedule,
                             .body = std::move(message),
                             .key = std::string(key),
                             .due = std::clamp(due, atOnce, never - Timestamp::duration(1))});
}

Record Persistence::unschedule(std::string_view key) {
  return RecordAccess::make({.action = Action::Unschedule, .key = std::string(key)});
}

Record Persistence::index(std::string_view name, std::vector<std::string> keys,
                          std::string_view value) {
  std::ranges::sort(keys);
  keys.erase(std::ranges::unique(keys).begin(), keys.end());
  Instruction::IndexEntries entries{std::move(keys), std::string(value)};
  return RecordAccess::make(
      {.action = Action::Index,
       .key = std::string(name),
       .entries = std::make_unique<Instruction::IndexEntries>(std::move(entries))});
}

Record Persistence::purge(void (*emptyState)(void* state), bool keepsLedger) {
  return RecordAccess::make(
      {.action = Action::Purge, .emptyState = emptyState, .keepsLedger = keepsLedger});
}

Record Persistence::allowWhenFull() {
  return RecordAccess::make({.action = Action::AllowWhenFull});
}

Record Persistence::keepPending() { return RecordAccess::make({.action = Action::KeepPending}); }
Record Persistence::mayBeLost() { return RecordAccess::make({.action = Action::MayBeLost}); }

Record Persistence::reject(std::string reason) {
  return RecordAccess::make({.action = Action::Reject, .key = std::move(reason)});
}

Record Persistence::forResponder(ActorBase& actor, const PendingReply& responder,
                                 std::optional<std::string> rejection) {
  return RecordAccess::make(
      {.action = rejection ? Action::Reject : Action::Consume,
       .key = std::move(rejection).value_or(""),
       .forResponder = true,
       .responder = HandlingRef(responder.handlingIn(*durableCellOf(actor).target()))});
}

}  // namespace perdure::detail
