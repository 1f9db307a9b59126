// An operator's decision on one delivery.
//
// The problem: a delivery that keeps failing may have been handled all the same. Its confirmation
// can have been lost, and a copy can still wait in the destination's mailbox. To compensate it then
// would undo what was done, or is about to be.
//
// The method: it is compensated only at a moment when no copy can be under way, and when one of
// these holds.
//
// - This incarnation made it, and each answer so far has said that nothing was stored.
// - The lane's oldest delivery has just failed, on the ordered path that all earlier copies took,
//   and the destination's ledger has no receipt. The sender has released none that covers it.
// - The same, but there is no ledger to read: the destination is a peer's, or a plain actor. Then
//   nobody can know, and the reason that `onRejected` gets says so.
#include <fmt/format.h>

#include <charconv>
#include <memory>
#include <string>

#include "perdure/actor/detail/kind.hpp"
#include "perdure/core/detail/logger.hpp"
#include "perdure/core/detail/probe.hpp"
#include "perdure/persistence/detail/durable_cell.hpp"
#include "perdure/persistence/detail/ledger_manager.hpp"
#include "perdure/persistence/detail/recovery.hpp"
#include "perdure/persistence/persistent_actor.hpp"
#include "perdure/runtime/clock.hpp"
#include "perdure/runtime/sleep.hpp"
#include "perdure/system/detail/inspection/shard_access.hpp"
#include "perdure/system/detail/inspection/shard_tasks.hpp"

namespace perdure::detail::inspection {
namespace {

/// How long, and how often, to look for a moment when no copy is under way.
constexpr Duration restPatience = std::chrono::seconds(5);
constexpr Duration lookForRestEvery = std::chrono::milliseconds(5);

/// What has become of a delivery at its destination.
enum class Fate : std::uint8_t {
  NotHandled,
  Handled,
  /// The destination has stored nothing, and is not known to be persistent.
  NoLedger,
  AtPeer,
};

std::optional<RawId> parseDeliveryId(std::string_view text) {
  constexpr std::size_t digits = 16;
  if (text.size() <= 2 * digits + 1) return std::nullopt;
  RawId id;
  const char* start = text.data();
  std::from_chars(start, start + digits, id.token[0], 16);
  std::from_chars(start + digits, start + 2 * digits, id.token[1], 16);
  std::from_chars(start + 2 * digits + 1, start + text.size(), id.sequence);
  return toString(publicId(id)) == text ? std::optional(id) : std::nullopt;
}

/// After these two, a copy may still be in another node's mailbox, or its write may still land.
bool leavesWorkUnderWay(const Outgoing& delivery) {
  const Error* error = delivery.lastError.get();
  return error != nullptr &&
         (error->code == ErrorCode::Fenced || error->code == ErrorCode::OutcomeUnknown);
}

bool isAtRest(const Outgoing& delivery) {
  const Lane& lane = *delivery.lane;
  const Outgoing& oldest = *lane.queue().front();
  if (lane.unanswered() != 0 || !oldest.sent || !oldest.failedLast) return false;
  return !lane.destination().peer().empty() ||
         (!leavesWorkUnderWay(oldest) && !leavesWorkUnderWay(delivery));
}

Task<Result<Fate>> readFate(DurableShard& shard, std::string destination, RawId id) {
  PERDURE_TRY(const Head head, co_await shard.journal().head(destination));
  const ActorKey key(destination);
  if (!hasStored(head)) {
    const std::shared_ptr<const Kind> kind = shard.router()->kindOf(key);
    co_return kind != nullptr && kind->state != nullptr ? Fate::NotHandled : Fate::NoLedger;
  }
  if (head.last.ledger == head.trimmed.ledger) co_return Fate::NotHandled;
  Ledger ledger(head.trimmed.ledger);
  Recovery recovery(shard, key, head);
  PERDURE_CHECK(co_await recovery.restoreLedger(ledger));
  if (!ledger.inbox.hasConsumed(id)) co_return Fate::NotHandled;
  co_return ledger.inbox.judge({id, {}}).verdict == Verdict::Rejected ? Fate::NotHandled
                                                                      : Fate::Handled;
}

/// Its `step` is repeated, at moments when the sender can write, until the decision is made.
class DeliveryDecision {
 public:
  enum class Next : std::uint8_t { Done, AwaitRest, ReadFate };

  DeliveryDecision(const Act& act, const RawId& id) : act_(act), id_(id) {}

  Result<void> step(DurableCell& cell) {
    next = Next::Done;
    Outgoing* delivery = cell.ledgerManagerIfAny() != nullptr
                             ? cell.ledgerManager().ledger.outbox.find(id_)
                             : nullptr;
    if (delivery == nullptr || delivery->stage == Outgoing::Stage::Abandoned) {
      return fail(ErrorCode::NotFound,
                  fmt::format("{} has no unsettled delivery {}", cell.name(), act_.item.part));
    }
    destination = delivery->lane->destination().bytes();
    PERDURE_DO(checkUnchanged(cell, *delivery));
    if (delivery->isHeld()) return decideOnHeld(cell);
    if (act_.operation == Operation::Resend) {
      return fail(ErrorCode::Invalid, name(cell) + " is not held, and is sent again by itself");
    }
    const bool rejected = delivery->stage == Outgoing::Stage::Rejected;
    if (act_.operation == Operation::Retry ||
        (rejected && act_.operation == Operation::Compensate)) {
      cell.ledgerManager().sender.retryNow(*delivery->lane);
      return {};
    }

    if (act_.operation == Operation::Compensate) return compensate(cell, *delivery);
    return abandon(cell, *delivery);
  }

  Next next = Next::Done;
  /// The bytes of its Address.
  std::string destination;
  /// It holds if the delivery has not been sent since `step` asked for it.
  std::optional<Fate> storedFate;
  /// Whether it has left a lane whose later deliveries are waiting out its back-off.
  bool unblocked = false;

 private:
  std::string name(const DurableCell& cell) const {
    return fmt::format("the delivery {} of {}", act_.item.part, cell.name());
  }

  /// What was decided of a delivery that fails is not meant for one that is partly done.
  Result<void> checkUnchanged(const DurableCell& cell, const Outgoing& delivery) {
    const std::optional<Trouble> hold = holdOf(delivery);
    if (!seen_) seen_ = hold.value_or(Trouble::Retrying);
    if (hold ? seen_ == hold : seen_ == Trouble::Retrying || seen_ == Trouble::Overdue) return {};
    return fail(ErrorCode::NotFound, name(cell) + " is now stuck for another reason");
  }

  Result<void> store(DurableCell& cell, Decision decision) const {
    const Record record = Persistence::decide(publicId(id_), decision);
    const WritePart part{.records = {&record, 1}};
    return cell.write({&part, 1}).started();
  }

  Result<void> decideOnHeld(DurableCell& cell) const {
    if (act_.operation == Operation::Retry) {
      return fail(ErrorCode::Invalid, name(cell) + " is held: resend, abandon or compensate it");
    }
    return store(cell, act_.operation == Operation::Abandon  ? Decision::Abandon
                       : act_.operation == Operation::Resend ? Decision::Resend
                                                             : Decision::Compensate);
  }

  /// Empty, having set `next`, if it is not known yet.
  std::optional<Fate> fateOf(DurableCell& cell, const Outgoing& delivery) {
    const Lane& lane = *delivery.lane;
    const bool accountedFor = delivery.token == lane.current && !delivery.answerWasVague;
    if (accountedFor ? delivery.unanswered != 0 : !isAtRest(delivery)) {
      next = Next::AwaitRest;
      return std::nullopt;
    }
    if (accountedFor) return Fate::NotHandled;
    if (!lane.destination().peer().empty()) return Fate::AtPeer;
    const std::pair now(
        cell.ledgerManager().sender.watch(static_cast<Route&>(*lane.attachment)).number,
        delivery.serial);
    if (std::exchange(readAt_, now) == now && storedFate) return storedFate;
    storedFate.reset();
    next = Next::ReadFate;
    return std::nullopt;
  }

  Result<void> compensate(DurableCell& cell, Outgoing& delivery) {
    const std::optional<Fate> fate = fateOf(cell, delivery);
    if (!fate) return {};
    if (fate == Fate::Handled) {
      probe<"delivery: an operator may not compensate one that was handled">();
      return fail(
          ErrorCode::Invalid,
          name(cell) +
              " has been handled, and only its confirmation is missing: abandon it instead");
    }
    std::string reason = "an operator gave it up";
    if (fate != Fate::NotHandled) {
      reason += ", though it may have been handled";
      cell.shard().logger().warning(fmt::format("{} is compensated, though {} may have handled it",
                                                name(cell), toString(Address(destination))));
    }
    if (delivery.lastError != nullptr) reason += ": " + delivery.lastError->message;
    cell.ledgerManager().giveUp(delivery, reason);
    unblocked = true;
    return {};
  }

  Result<void> abandon(DurableCell& cell, Outgoing& delivery) {
    cell.shard().faults().dropped(*cell.target(), id_);
    if (delivery.stage == Outgoing::Stage::Rejected) {
      cell.ledgerManager().dropRejected(delivery);
      return {};
    }
    const std::string_view message = cell.durableShard().schemaOf(delivery.type).name();
    if (message == "perdure.workflow.start" && isWorkflow(cell.kind())) {
      const std::optional<Fate> fate = fateOf(cell, delivery);
      if (!fate) return {};
      if (fate == Fate::NotHandled || fate == Fate::NoLedger) {
        return fail(
            ErrorCode::Invalid,
            name(cell) +
                " starts a child, for which the run would wait for ever: compensate it instead");
      }
    }
    unblocked = true;
    return store(cell, Decision::Abandon);
  }

  const Act& act_;
  const RawId id_;
  std::optional<Trouble> seen_ = act_.seen;
  /// The number of the route's watch, and the delivery's serial.
  std::pair<std::uint64_t, std::uint32_t> readAt_{};
};

/// Only once the decision is durable, since an abandoned delivery is sent on until then.
void resumeLane(DurableShard& shard, const Target& sender, Address destination) {
  DurableCell* cell = durableCellOf(shard, sender);
  if (cell == nullptr || !cell->isStoring() || cell->ledgerManagerIfAny() == nullptr) return;
  LedgerManager& manager = cell->ledgerManager();
  Lane* lane = manager.ledger.outbox.findLane(destination);
  if (lane == nullptr || lane->queue().empty()) return;
  // If the one that fails is still there, it keeps its back-off.
  const RouteWatch& watch = manager.sender.watch(static_cast<Route&>(*lane->attachment));
  if (watch.failing != lane->queue().front()->id.sequence) manager.sender.retryNow(*lane);
}

}  // namespace

Task<Result<void>> actOnDelivery(DurableShard& shard, TargetPtr sender, Act act) {
  using Next = DeliveryDecision::Next;
  const std::optional<RawId> id = parseDeliveryId(act.item.part);
  if (!id) {
    co_return fail(ErrorCode::Invalid,
                   fmt::format("\"{}\" is not the id of a delivery", act.item.part));
  }
  DeliveryDecision decision(act, *id);
  const ActorWork step = [&](DurableCell& cell) { return decision.step(cell); };
  const auto deadline = monotonicNow() + restPatience;
  for (;;) {
    PERDURE_CHECK(co_await visitActor(shard, sender, VisitFor::Change, actionPatience, step));
    if (decision.next == Next::Done) break;
    if (monotonicNow() >= deadline) {
      co_return fail(
          ErrorCode::Unavailable,
          fmt::format("{} may still handle a copy of the delivery {}: try again once "
                      "that has failed. If it always hangs, abandon the delivery, restart "
                      "that actor, and undo the sender's part by hand",
                      toString(Address(decision.destination)), act.item.part));
    }
    if (decision.next == Next::ReadFate) {
      const std::string destination(Address(decision.destination).key().bytes());
      const Result<Fate> fate = co_await readFate(shard, destination, *id);
      if (fate) {
        decision.storedFate = *fate;
        continue;
      }
      // NotFound is a lost race with a write that trimmed the ledger.
      if (fate.error().code != ErrorCode::NotFound) {
        co_return fail(fate.error().code,
                       "cannot tell whether it was handled: " + fate.error().message);
      }
    }
    co_await sleep(lookForRestEvery);
  }
  if (decision.unblocked) resumeLane(shard, *sender, Address(decision.destination));
  co_return {};
}

}  // namespace perdure::detail::inspection
