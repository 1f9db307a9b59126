#include "perdure/persistence/detail/consumer.hpp"

#include <fmt/format.h>

#include "perdure/core/detail/logger.hpp"
#include "perdure/core/detail/probe.hpp"
#include "perdure/delivery/detail/exactly_once.hpp"
#include "perdure/persistence/detail/durable_cell.hpp"
#include "perdure/persistence/detail/durable_shard.hpp"
#include "perdure/persistence/detail/ledger_manager.hpp"

namespace perdure::detail {
namespace {

constexpr std::string_view wroteAgain =
    "it wrote again after a wait, and a crash would lose that write. Make one write, or mark the "
    "earlier with keepPending() or the later with mayBeLost()";
constexpr std::string_view rejectedLate =
    "it passed reject() to a write after an earlier one had taken effect. Pass reject() to the "
    "first write, or mark that with keepPending()";
constexpr std::string_view wroteApart =
    "the task that answered through its Responder had written without its receipt, and a crash "
    "would repeat that write. Add consume(responder) to the write";

std::uint64_t presentStretch() { return current.fiber != nullptr ? current.fiber->stretch() : 0; }

Wrote::EarlierEffect earlierEffectOf(const WriteProgress& progress) {
  if (progress.effect == 0) return Wrote::EarlierEffect::None;
  const bool waited = progress.stretch == 0 || progress.stretch != presentStretch();
  return waited ? Wrote::EarlierEffect::BeforeAWait : Wrote::EarlierEffect::SinceLastWait;
}

const std::string* rejectionIn(const Instruction& forResponder) {
  return forResponder.action == Instruction::Action::Reject ? &forResponder.key : nullptr;
}

bool needsReceipt(const Handling& served) {
  return served.request != nullptr && served.request->traits().needsReceipt;
}

Responded::By respondentOf(const Handling& task) {
  if (task.role == Handling::Role::Message) return Responded::By::Handler;
  const bool worker =
      task.role == Handling::Role::Background && task.responderOwner.get() == nullptr;
  return worker ? Responded::By::Worker : Responded::By::OtherTask;
}

Responded::Write claimableFor(const Handling& served, const UnattributedWrite& write) {
  if (served.request == nullptr || write.ticket <= served.ticketBefore)
    return Responded::Write::None;
  return write.stretch == presentStretch() ? Responded::Write::SinceLastWait
                                           : Responded::Write::BeforeAWait;
}

Responded::Effect effectBeside(const UnattributedWrite& write, const WriteProgress& progress) {
  if (progress.effect == 0) return Responded::Effect::None;
  return write.stretch == progress.stretch ? Responded::Effect::WithTheWrite
                                           : Responded::Effect::Apart;
}

}  // namespace

std::uint64_t Consumer::enterStretch() {
  if (current.fiber == nullptr) return 0;
  if (current.fiber->stretch() == 0)
    current.fiber->beginStretch(cell_.durableShard().nextStretch());
  return current.fiber->stretch();
}

void Consumer::writing(Handling* task, const Draft& draft) {
  if (Handling* served = task != nullptr ? task->served() : nullptr) {
    const std::string* rejection = draft.rejection();
    for (const Instruction* named : draft.responders()) {
      if (named->responder.get() == served && rejection == nullptr) rejection = rejectionIn(*named);
    }
    writingFor(*served, draft, rejection);
  }
  if (cell_.hasOpenResponder()) writingForResponders(task, draft);
}

void Consumer::writingFor(Handling& served, const Draft& draft, const std::string* rejection) {
  WriteProgress& progress = served.progress;
  const Wrote write{.needsReceipt = needsReceipt(served),
                    .earlierEffect = earlierEffectOf(progress),
                    .verdictFixed = progress.fixedVerdict != nullptr,
                    .empty = draft.empty(),
                    .keepsPending = draft.keepsPending(),
                    .mayBeLost = draft.mayBeLost(),
                    .rejects = rejection != nullptr};
  const WriteRole role = decide(write);
  if (role == WriteRole::None) return;
  const std::uint64_t ticket = cell_.gate().issued() + 1;
  if (progress.firstWrite == 0) progress.firstWrite = ticket;
  if (role == WriteRole::Aside) return;
  if (role == WriteRole::TooLate) {
    probe<"consuming: a handler writes again after a wait">();
    // An ask's unmarked write begins no stretch, so its handler need not have waited since.
    const bool mayNotHaveWaited = !write.needsReceipt && !write.verdictFixed;
    return rulePartlyDone(served, mayNotHaveWaited ? rejectedLate : wroteAgain);
  }
  if (role == WriteRole::Effect) {
    progress.effect = ticket;
    if (write.needsReceipt || write.rejects) progress.stretch = enterStretch();
    if (write.needsReceipt) cell_.ledgerManager().consume(served);
  }
  if (rejection == nullptr || write.verdictFixed) return;
  progress.fixedVerdict =
      std::make_unique<FixedVerdict>(FixedVerdict{Verdict::Rejected, *rejection});
  if (served.request->type == Envelope::Type::Delivery) {
    cell_.ledgerManager().reject(served.delivery, *rejection);
  }
}

[[gnu::noinline]] void Consumer::writingForResponders(Handling* task, const Draft& draft) {
  for (const Instruction* named : draft.responders()) {
    Handling& served = *named->responder.get();
    if (served.request == nullptr || (task != nullptr && task->served() == &served)) continue;
    writingFor(served, draft, rejectionIn(*named));
  }
  const WroteBesideResponder write{.namesResponder = !draft.responders().empty(),
                                   .empty = draft.empty(),
                                   .keepsPending = draft.keepsPending(),
                                   .mayBeLost = draft.mayBeLost()};
  if (task == nullptr || !decide(write)) return;
  task->unattributed = {cell_.gate().issued() + 1, enterStretch(), 0};
}

void Consumer::applyThrew(Handling& served, const Draft& draft, std::string_view why) {
  if (served.progress.effect == 0 || draft.mayBeLost() || !needsReceipt(served)) return;
  probe<"consuming: apply throws after the message has taken effect">();
  storePartlyDone(served, fmt::format("after a write, {}", why));
}

void Consumer::responding(Handling& task, Handling& served, const Answer& answer) {
  // The task may write next, and that write is then atomic with the receipt.
  UnattributedWrite& write = task.unattributed;
  if (write.answeredIn != 0 && write.answeredIn != presentStretch()) write = {};
  if (needsReceipt(served) || write.ticket != 0) write.answeredIn = enterStretch();

  WriteProgress& progress = served.progress;
  const Claim claim = decide(Responded{.needsReceipt = needsReceipt(served),
                                       .by = respondentOf(task),
                                       .write = claimableFor(served, write),
                                       .effect = effectBeside(write, progress),
                                       .rejects = classify(answer) == Ended::Answer::Rejection,
                                       .canStore = cell_.isStoring()});
  if (claim == Claim::None) return;
  if (claim == Claim::BesideEffect) return storePartlyDone(served, wroteApart);
  if (progress.firstWrite == 0) progress.firstWrite = write.ticket;
  progress.effect = write.ticket;
  if (claim == Claim::Effect) return;
  probe<"consuming: a Responder's answer claims an earlier write">();
  cell_.ledgerManager().writePiggybacked();
  cell_.ledgerManager().consume(served);
  progress.stretch = presentStretch();
  if (claim == Claim::EffectBeforeReceipt) rulePartlyDone(served, wroteApart);
  cell_.sealLedgerWrite();
}

void Consumer::conclude(Handling& handling, Envelope& request) {
  invariant(request.traits().needsReceipt, "only a message that is consumed once has a verdict");
  const WriteProgress& progress = handling.progress;
  Ended ended{.answer = classify(request.answer),
              .consumed = progress.effect != 0,
              .cutShort = progress.cutShort,
              .canStore = cell_.isStoring(),
              .compensates = request.type == Envelope::Type::Rejection};
  if (progress.fixedVerdict != nullptr) ended.fixed = progress.fixedVerdict->verdict;
  const auto [verdict, action] = decide(ended);

  if (action == Conclusion::Action::Consume) {
    consumeAlone(handling, request, verdict);
  } else if (action == Conclusion::Action::Retry) {
    if (request.type != Envelope::Type::Delivery) logFailure(handling, *request.answer.error, true);
    cell_.ledgerManager().retry(request);
  } else if (action == Conclusion::Action::RecordPartlyDone) {
    probe<"consuming: a handler fails after its write">();
    storePartlyDone(handling, "it failed after a write, with " + toString(*request.answer.error));
  }

  // The answer has an error with every verdict but Confirmed.
  request.answer.value = nullptr;
  if (verdict == Verdict::Confirmed) {
    request.answer.error = nullptr;
  } else if (ended.consumed) {
    fitToWrites(request.answer, progress);
  } else if (request.answer.error == nullptr) {
    request.answer = Answer({ErrorCode::Unavailable, cell_.name() + " is stopping"});
  }
  if (request.type != Envelope::Type::Delivery) return;
  cell_.ledgerManager().ledger.inbox.close(handling.delivery);
  request.verdict = verdict;
}

[[gnu::noinline]] void Consumer::consumeAlone(Handling& handling, const Envelope& request,
                                              Verdict verdict) {
  const bool isDelivery = request.type == Envelope::Type::Delivery;
  const bool rejected = verdict == Verdict::Rejected;
  if (rejected && !isDelivery) logFailure(handling, *request.answer.error, false);
  LedgerManager& ledger = cell_.ledgerManager();
  // If this write fails, the sender must not hear that nothing was stored unless that is certain.
  if (handling.progress.firstWrite == 0) handling.progress.firstWrite = cell_.gate().issued() + 1;
  ledger.writePiggybacked();
  ledger.consume(handling);
  if (rejected && isDelivery) ledger.reject(handling.delivery, request.answer.error->message);
  cell_.sealLedgerWrite();
}

// A delivery's sender hears of its error. Nobody but the log does for a timer or a rejection.
[[gnu::noinline]] void Consumer::logFailure(const Handling& handling, const Error& error,
                                            bool retried) const {
  cell_.shard().logger().warning(fmt::format("{} failed, and is {}: {}", handling.describe(),
                                             retried ? "to be retried" : "not retried",
                                             toString(error)));
}

[[gnu::noinline]] void Consumer::rulePartlyDone(Handling& served, std::string_view why) {
  invariant(served.progress.effect != 0, "only a message that has taken effect is partly done");
  std::unique_ptr<FixedVerdict>& fixed = served.progress.fixedVerdict;
  if (fixed != nullptr && fixed->verdict == Verdict::PartlyDone) return;
  fixed = std::make_unique<FixedVerdict>(FixedVerdict{
      Verdict::PartlyDone, fmt::format("{} is partly done: {}", served.describe(), why)});
  // A keyed request stores the reason as its answer.
  if (!needsReceipt(served) || served.request->type == Envelope::Type::KeyedAsk) return;
  cell_.shard().logger().error(fixed->reason);
  const bool isDelivery = served.request->type == Envelope::Type::Delivery;
  PartlyDone record{isDelivery ? Consumed{.id = served.delivery}
                               : static_cast<const LedgerNote&>(*served.request).subject,
                    fixed->reason};
  cell_.ledgerManager().recordPartlyDone(std::move(record), cell_.isStoring());
}

[[gnu::noinline]] void Consumer::storePartlyDone(Handling& served, std::string_view why) {
  if (cell_.isStoring()) cell_.ledgerManager().writePiggybacked();
  rulePartlyDone(served, why);
  if (cell_.isStoring()) cell_.sealLedgerWrite();
}

void Consumer::storeLeftovers() {
  std::vector<PartlyDone> unwritten = cell_.durableShard().takeUnwritten(cell_);
  if (unwritten.empty() || !cell_.isStoring()) return;
  probe<"consuming: a restart stores what its last incarnation found partly done">();
  LedgerManager& ledger = cell_.ledgerManager();
  ledger.writePiggybacked();
  for (PartlyDone& record : unwritten) {
    if (ledger.isConsumed(record.message)) ledger.recordPartlyDone(std::move(record), true);
  }
  cell_.sealLedgerWrite();
}

}  // namespace perdure::detail
