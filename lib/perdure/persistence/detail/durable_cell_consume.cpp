// How a persistent actor consumes deliveries, timers and rejections once, and what it rules when a
// handler does more or less than one atomic write. actor/detail/progress.hpp has the reason.
//
// The writes of one *stretch*, in which a task does not wait, become one write of the journal. The
// first that does not keep the message pending takes the receipt and begins such a stretch.
#include <fmt/format.h>

#include "perdure/core/detail/logger.hpp"
#include "perdure/persistence/detail/durable_cell.hpp"
#include "perdure/persistence/detail/durable_shard.hpp"
#include "perdure/persistence/detail/ledger_manager.hpp"

namespace perdure::detail {
namespace {

constexpr std::string_view wroteAgain =
    "it wrote again after a wait, and a crash would lose that write. Make one write, or mark the "
    "earlier with keepPending() or the later with mayBeLost()";
constexpr std::string_view wroteApart =
    "the task that answered through its Responder had written without its receipt, and a crash "
    "would repeat that write. Add consume(responder) to the write";

std::uint64_t presentStretch() { return current.fiber != nullptr ? current.fiber->stretch() : 0; }

}  // namespace

std::uint64_t DurableCell::enterStretch() {
  if (current.fiber == nullptr) return 0;
  if (current.fiber->stretch() == 0) current.fiber->beginStretch(home().nextStretch());
  return current.fiber->stretch();
}

[[gnu::noinline]] void DurableCell::account(Handling& served, const Draft& draft,
                                            const std::string* rejection) {
  Progress& progress = served.progress;
  const bool once = needsReceipt(*served.request);
  if (draft.empty() && rejection == nullptr && (!once || draft.keepsPending())) return;
  if (progress.firstWrite == 0) progress.firstWrite = gate().issued() + 1;
  if (progress.effect == 0) {
    if (draft.keepsPending() && rejection == nullptr) return;
    progress.effect = gate().issued() + 1;
    if (once || rejection != nullptr) progress.stretch = enterStretch();
    if (once) ledgerManager().consume(*served.request);
  } else if (progress.stretch == 0 || progress.stretch != presentStretch()) {
    if (rejection == nullptr && (draft.mayBeLost() || draft.empty())) return;
    // An ask may write as often as it likes, unless it says that it rejects.
    if (once || rejection != nullptr || progress.ruling != nullptr) {
      rulePartlyDone(served, wroteAgain);
    }
    return;
  }
  if (rejection == nullptr || progress.ruling != nullptr) return;
  progress.ruling = std::make_unique<Ruling>(Ruling{Verdict::Rejected, *rejection});
  if (served.request->type == Envelope::Type::Delivery)
    ledgerManager().reject(served.delivery, *rejection);
}

[[gnu::noinline]] void DurableCell::accountForResponders(Handling* task, const Draft& draft) {
  for (const Instruction* named : draft.responders()) {
    Handling& served = *named->responder.get();
    const bool rejects = named->action == Instruction::Action::Reject;
    if (served.request != nullptr) account(served, draft, rejects ? &named->key : nullptr);
  }
  if (task == nullptr || !draft.responders().empty() || draft.empty() || draft.mayBeLost() ||
      draft.keepsPending()) {
    return;
  }
  task->unattributed = {gate().issued() + 1, enterStretch(), 0};
}

void DurableCell::attributeWrites(Handling& task, Handling& served, const Answer& answer) {
  // The task may write next, and that write is then atomic with the receipt.
  const bool once = served.request != nullptr && needsReceipt(*served.request);
  UnattributedWrite& write = task.unattributed;
  if (write.answeredIn != 0 && write.answeredIn != presentStretch()) write = {};
  if (once || write.ticket != 0) write.answeredIn = enterStretch();

  Progress& progress = served.progress;
  if (served.request == nullptr || write.ticket <= served.ticketBefore || progress.effect != 0) {
    return;
  }
  // A handler's write is for its own message, if it only turns another one down.
  const bool rejects = answer.error != nullptr && answer.error->code == ErrorCode::Rejected;
  if (rejects && task.role == Handling::Role::Message) return;
  if (progress.firstWrite == 0) progress.firstWrite = write.ticket;
  progress.effect = write.ticket;
  if (!once || !isStoring()) return;
  ledgerManager().writePutOff();
  ledgerManager_->consume(*served.request);
  progress.stretch = presentStretch();
  if (write.stretch != progress.stretch) rulePartlyDone(served, wroteApart);
  sealLedgerWrite();
}

// The caller seals it into a write, if the cell is storing. If that write fails, the next
// incarnation makes it again.
[[gnu::noinline]] void DurableCell::rulePartlyDone(Handling& served, std::string_view why) {
  std::unique_ptr<Ruling>& ruling = served.progress.ruling;
  if (ruling != nullptr && ruling->verdict == Verdict::PartlyDone) return;
  ruling = std::make_unique<Ruling>(
      Ruling{Verdict::PartlyDone, fmt::format("{} is partly done: {}", served.describe(), why)});
  if (!needsReceipt(*served.request)) return;
  shard().logger().error(ruling->reason);
  const bool isDelivery = served.request->type == Envelope::Type::Delivery;
  PartlyDone record{isDelivery ? Consumed{.id = served.delivery}
                               : static_cast<const LedgerNote&>(*served.request).subject,
                    ruling->reason};
  ledgerManager().recordPartlyDone(std::move(record), isStoring());
}

void DurableCell::loaded() {
  std::vector<PartlyDone> unwritten = home().takeUnwritten(*this);
  if (unwritten.empty() || !isStoring()) return;
  ledgerManager().writePutOff();
  for (PartlyDone& record : unwritten) {
    if (ledgerManager_->isConsumed(record.message))
      ledgerManager_->recordPartlyDone(std::move(record), true);
  }
  sealLedgerWrite();
}

Inbox& DurableCell::inbox() { return ledgerManager().ledger.inbox; }

void DurableCell::release(TrackedEnvelope& tracked) {
  if (ledgerManager_ == nullptr && tracked.transmission.origin.epoch == 0)
    return tracked.complete();
  if (!ledgerManager().release(tracked)) tracked.refuse(releaseTooEarly());
}

void DurableCell::take(Envelope& envelope) {
  if (envelope.type == Envelope::Type::DurableTimer) {
    return takeDurableTimer(static_cast<LedgerNote&>(envelope));
  }
  if (envelope.type == Envelope::Type::Hook) return takeHook(static_cast<LedgerNote&>(envelope));
  Cell::take(envelope);
}

void DurableCell::takeDurableTimer(LedgerNote& note) {
  const DurableTimer* durableTimer = ledgerManager_->timerDriver.stillDue(note);
  if (durableTimer == nullptr) return note.complete();
  note.subject.type = durableTimer->type;
  note.subject.created = durableTimer->due;
  note.subject.payload = durableTimer->payload;
  note.body =
      std::make_unique<EncodedBody>(home().schemaOf(durableTimer->type), durableTimer->payload);
  handle(note, durableTimer->id);
}

void DurableCell::takeHook(LedgerNote& note) {
  const Outgoing* delivery = ledgerManager_->sender.subjectOf(note);
  if (delivery == nullptr) return note.complete();
  Unconfirmed copy = ledgerManager_->sender.describe(*delivery);
  const bool rejected = needsReceipt(note);
  if (rejected) {
    note.subject.place = delivery->lane->destination().bytes();
    note.subject.type = delivery->type;
    note.subject.created = delivery->created;
    note.subject.payload = delivery->payload.view();
  }
  beginMessage(note).startNow(
      [&] { return invocationOf<void>(stateType().notify(actor(), std::move(copy), rejected)); });
}

bool DurableCell::defersAnswer(const Handling& handling, const Answer& answer) const {
  return answer.error != nullptr || needsReceipt(*handling.request);
}

void DurableCell::conclude(Handling& handling, Envelope& request) {
  if (!needsReceipt(request)) return Cell::conclude(handling, request);
  const Progress& progress = handling.progress;
  request.answer.value = nullptr;
  Verdict verdict = Verdict::Confirmed;
  if (progress.effect == 0) {
    verdict = concludeUnwritten(handling, request);
  } else if (request.answer.error != nullptr || progress.ruling != nullptr) [[unlikely]] {
    verdict = concludeIrregular(handling, request);
  }
  if (request.type != Envelope::Type::Delivery) return;
  inbox().close(handling.delivery);
  request.verdict = verdict;
}

// No write holds the receipt yet, so the answer alone decides.
[[gnu::noinline]] Verdict DurableCell::concludeUnwritten(Handling& handling, Envelope& request) {
  const bool isDelivery = request.type == Envelope::Type::Delivery;
  const Error* error = request.answer.error.get();
  if (!isStoring()) {
    if (error == nullptr)
      request.answer = Answer({ErrorCode::Unavailable, name() + " is stopping"});
    return Verdict::Failed;
  }
  const bool rejected = error != nullptr && error->code == ErrorCode::Rejected;
  if (error != nullptr && !isDelivery) {
    shard().logger().warning(fmt::format("{} failed, and is {}: {}", handling.describe(),
                                         rejected ? "not retried" : "to be retried",
                                         toString(*error)));
  }
  if (error != nullptr && !rejected) {
    ledgerManager_->retry(request);
    return Verdict::Failed;
  }
  ledgerManager_->writePutOff();
  ledgerManager_->consume(request);
  if (rejected && isDelivery) ledgerManager_->reject(handling.delivery, error->message);
  sealLedgerWrite();
  return rejected ? Verdict::Rejected : Verdict::Confirmed;
}

// It is consumed, and has an error or a ruling.
[[gnu::noinline]] Verdict DurableCell::concludeIrregular(Handling& handling, Envelope& request) {
  const Progress& progress = handling.progress;
  if (progress.ruling == nullptr && progress.cutShort) {
    request.answer = {};
    return Verdict::Confirmed;
  }
  if (progress.ruling == nullptr) {
    if (isStoring()) ledgerManager_->writePutOff();
    rulePartlyDone(handling, "it failed after a write, with " + toString(*request.answer.error));
    if (isStoring()) sealLedgerWrite();
  }
  fitToWrites(request.answer, progress);
  return progress.ruling->verdict;
}

}  // namespace perdure::detail
