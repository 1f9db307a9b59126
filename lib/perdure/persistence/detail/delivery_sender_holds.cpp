// The deliveries that a delivery sender holds for a decision, and what it tells the actor about
// them.
#include <fmt/format.h>

#include "perdure/actor/detail/kind.hpp"
#include "perdure/core/detail/logger.hpp"
#include "perdure/core/detail/probe.hpp"
#include "perdure/persistence/detail/durable_cell.hpp"
#include "perdure/persistence/detail/durable_shard.hpp"
#include "perdure/persistence/detail/ledger_manager.hpp"

namespace perdure::detail {
namespace {

std::optional<LedgerNote::Hook> hookFor(const Outgoing& delivery) {
  if (delivery.isHeld()) return LedgerNote::Hook::Held;
  if (delivery.stage == Outgoing::Stage::Rejected) return LedgerNote::Hook::Rejected;
  if (delivery.stage == Outgoing::Stage::Unsettled) return LedgerNote::Hook::Unconfirmed;
  return std::nullopt;
}

std::optional<Hold> holdOf(const Outgoing& delivery) {
  if (!delivery.isHeld()) return std::nullopt;
  if (delivery.stage == Outgoing::Stage::PartlyDone) return Hold::PartlyDone;
  if (delivery.stage == Outgoing::Stage::PartlyCompensated) return Hold::PartlyCompensated;
  return Hold::Restored;
}

}  // namespace

// A backup holds both ends of a delivery within the store, as of one moment. A peer has gone on.
void DeliverySender::doubtIfRestored(Outgoing& delivery) {
  if (delivery.generation == cell_.durableShard().generation() || !delivery.isQueued() ||
      delivery.lane->destination().peer().empty()) {
    return;
  }
  probe<"delivery: a restored sender holds one">();
  outbox_.setInDoubt(delivery, true);
  delivery.lastError = std::make_unique<Error>(
      ErrorCode::OutcomeUnknown,
      "its sender's store was restored or copied since it was made, so it may have taken effect");
}

void DeliverySender::setAside(Outgoing& delivery, Outgoing::Stage stage, std::string_view reason) {
  outbox_.setAside(delivery, stage, reason);
  touch(routeOf(*delivery.lane));
  announce(delivery);
}

// If those behind a delivery in doubt left before the decision on it is durable, a crash would
// bring it back behind the receiver's watermark, to be confirmed but never handled.
void DeliverySender::decided(Outgoing& delivery, std::uint64_t ticket) {
  delivery.ticket = ticket;
  if (delivery.isQueued()) {
    if (Outgoing* next = delivery.lane->queue().after(delivery)) next->ticket = ticket;
  }
  touch(routeOf(*delivery.lane));
}

void DeliverySender::announce(Outgoing& delivery) {
  const auto hook = hookFor(delivery);
  if (!hook || std::exchange(delivery.announced, true)) return;
  if (delivery.isHeld()) {
    watch(routeOf(*delivery.lane));
    cell_.shard().logger().error(fmt::format(
        "the delivery {} from {} to {} waits for a decision: {}", toString(publicId(delivery.id)),
        cell_.name(), toString(delivery.lane->destination()), delivery.lastError->message));
  }
  const bool rejected = *hook == LedgerNote::Hook::Rejected;
  auto* note = new LedgerNote(rejected ? Envelope::Type::Rejection : Envelope::Type::Notice,
                              cell_.target(), delivery.id);
  note->hook = *hook;
  cell_.addNote(*note);
}

Outgoing* DeliverySender::subjectOf(const LedgerNote& note) const {
  Outgoing* delivery = outbox_.find(note.subject.id);
  return delivery != nullptr && hookFor(*delivery) == note.hook ? delivery : nullptr;
}

Unconfirmed DeliverySender::describe(const Outgoing& delivery) const {
  Unconfirmed copy;
  copy.id_ = publicId(delivery.id);
  copy.sender_ = cell_.target();
  copy.destination_ = toString(delivery.lane->destination());
  copy.attempts_ = static_cast<int>(delivery.attempts);
  if (delivery.lastError != nullptr) copy.lastError_ = *delivery.lastError;
  copy.hold_ = holdOf(delivery);
  copy.schema_ = &cell_.durableShard().schemaOf(delivery.type);
  copy.payload_ = delivery.payload.view();
  for (const Address actor : {delivery.lane->destination(), cell_.target()->address()}) {
    const auto kind = actor.peer().empty() ? cell_.shard().router()->kindOf(actor.key()) : nullptr;
    if (kind == nullptr) continue;
    copy.upgrades_.push_back(kind->messageUpgrades);
    copy.upgrades_.push_back(kind->eventUpgrades);
  }
  return copy;
}

void DeliverySender::listHeld(const Lane& lane, std::vector<Unconfirmed>& held,
                              std::size_t limit) const {
  if (outbox_.held() == 0 || held.size() >= limit) return;
  lane.forEach([&](const Outgoing& each) {
    if (each.isHeld() && held.size() < limit) held.push_back(describe(each));
  });
}

}  // namespace perdure::detail
