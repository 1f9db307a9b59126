#include "perdure/persistence/detail/ledger_manager.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "perdure/core/detail/probe.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/persistence/detail/durable_cell.hpp"
#include "perdure/persistence/detail/durable_shard.hpp"
#include "perdure/persistence/detail/keyed_requests.hpp"

namespace perdure::detail {
namespace {

/// A release waits to be stored with the actor's next write, but no longer than this, and not once
/// this many wait. A write for each would add a commit to every burst of deliveries (`deliver`).
constexpr Duration releaseDelay = std::chrono::seconds(1);
constexpr std::size_t maxReleasesPutOff = 256;
/// How often an entity is loaded to try again a release whose destination is away.
constexpr Timestamp::duration releasesPostponedBy = std::chrono::hours(1);
constexpr std::size_t maxReasonSize = std::size_t{64} << 10;

}  // namespace

LedgerManager::LedgerManager(DurableCell& cell, std::uint64_t lastRecord)
    : ledger(lastRecord),
      sender(cell, ledger.outbox),
      timerDriver(cell, ledger.timers),
      cell_(cell) {}

LedgerManager::~LedgerManager() {
  while (Envelope* release = releases_.popFront()) {
    release->refuse({ErrorCode::Unavailable, "the receiver ended before it stored the release"});
  }
}

std::string& LedgerManager::frames() const {
  return cell_.durableShard().batcher().batch().frames.ledger;
}

void LedgerManager::recovered() {
  tokensPutOff_ = ledger.outbox.tokens() != 0;
  sender.resume();
  timerDriver.set();
  if (ledger.keys != nullptr) keyed();
}

KeyedRequests& LedgerManager::keyed() {
  if (keyed_ == nullptr) keyed_ = std::make_unique<KeyedRequests>(cell_, ledger);
  return *keyed_;
}

void LedgerManager::halt() {
  sender.halt();
  timerDriver.halt();
  if (keyed_ != nullptr) keyed_->halt();
  releaseTimer_.cancelTimer();
}

void LedgerManager::writesLanded() {
  const Gate& gate = cell_.gate();
  while (!releases_.empty() && releases_.front()->ticket != 0 &&
         gate.isDurable(releases_.front()->ticket)) {
    releases_.popFront()->complete();
  }
  std::erase_if(partlyDone_, [&](const PartlyDone& each) {
    return each.ticket != 0 && gate.isDurable(each.ticket);
  });
  sender.writesLanded();
}

Token LedgerManager::drawToken() {
  Random& random = cell_.shard().scheduler().random();
  return {random.next(), random.next()};
}

std::uint64_t LedgerManager::nextSequence() {
  // Each id takes a record, so this is above every id of an earlier incarnation.
  if (lastSequence_ == 0) lastSequence_ = ledger.log.last();
  return ++lastSequence_;
}

Result<void> LedgerManager::checkLimits(const Draft& draft) {
  // Below a third of the pool, no share has reached its end.
  const MemoryPool& memory = cell_.durableShard().outboxMemory();
  if (3 * memory.used() >= memory.limit()) PERDURE_DO(checkMemory(draft));
  const std::size_t limit = sender.options().maxUnconfirmed;
  if (std::max(ledger.outbox.size(), ledger.timers.all().size()) + draft.records().size() <=
      limit) {
    return {};
  }
  return checkEachLimit(draft, limit);
}

[[gnu::noinline]] Result<void> LedgerManager::checkMemory(const Draft& draft) {
  // Whoever consumes a stored message may pass it on within the system. Otherwise a chain of actors
  // could never work off the backlog that has used up the memory.
  Handling* task = cell_.ownHandling();
  const Handling* served = task != nullptr ? task->served() : nullptr;
  const bool passesOn = served != nullptr && served->request->traits().needsReceipt &&
                        !served->request->traits().mayBeShed;
  for (const Draft::PendingRecord& record : draft.records()) {
    if (record.instruction->action != Instruction::Action::Deliver) continue;
    const Address destination = record.instruction->destination->address();
    if (passesOn && destination.peer().empty()) continue;
    const Lane* lane = ledger.outbox.findLane(destination);
    if (cell_.durableShard().outboxShare(destination).hasRoom(lane != nullptr ? lane->bytes() : 0))
      continue;
    probe<"overload: unsettled deliveries have used their share of the memory">();
    cell_.shard().counters().shed.add();
    return fail(ErrorCode::Full,
                fmt::format("Limits::memory has no room for another unsettled delivery to {}: wait "
                            "with unconfirmedAtMost, or raise it",
                            toString(destination)));
  }
  return {};
}

[[gnu::noinline]] Result<void> LedgerManager::checkEachLimit(const Draft& draft,
                                                             std::size_t limit) {
  std::map<std::string_view, std::size_t, std::less<>,
           PoolAllocator<std::pair<const std::string_view, std::size_t>>>
      added;
  std::size_t timers = ledger.timers.all().size();
  for (const Draft::PendingRecord& record : draft.records()) {
    const Instruction& instruction = *record.instruction;
    const bool known = ledger.timers.find(instruction.key) != nullptr;
    if (instruction.action == Instruction::Action::Schedule && !known && ++timers > limit) {
      return fail(ErrorCode::Full, fmt::format("it has its limit of {} durable timers", limit));
    }
    if (instruction.action != Instruction::Action::Deliver) continue;
    const Address destination = instruction.destination->address();
    const Lane* lane = ledger.outbox.findLane(destination);
    if ((lane != nullptr ? lane->size() : 0) + ++added[destination.bytes()] > limit) {
      return fail(ErrorCode::Full,
                  fmt::format("it has its limit of {} unconfirmed deliveries to {}: wait with "
                              "unconfirmedAtMost, or raise maxUnconfirmed",
                              limit, toString(destination)));
    }
  }
  return {};
}

void LedgerManager::writePiggybacked() {
  sender.writeSettled(ledger, frames());
  if (tokensPutOff_ || releasesPutOff_ != 0) writePutOff();
}

[[gnu::noinline]] void LedgerManager::writePutOff() {
  if (std::exchange(tokensPutOff_, false)) {
    const auto& lanes = ledger.outbox.lanes();
    for (Lane* lane = lanes.front(); lane != nullptr; lane = lanes.after(*lane)) {
      for (auto* each = lane->tokens().front(); each != nullptr;
           each = lane->tokens().after(*each)) {
        if (!each->isStored()) ledger.log.write(*each, frames());
      }
    }
  }
  if (releasesPutOff_ == 0) return;
  for (Envelope* each = releases_.back(); releasesPutOff_ > 0; --releasesPutOff_) {
    invariant(each != nullptr && each->ticket == 0, "the releases that are not written come last");
    const Transmission& release = static_cast<const TrackedEnvelope&>(*each).transmission;
    ledger.writeReleased(release.id, frames());
    if (release.origin.epoch != 0) ledger.log.write(ledger.inbox.fence(release.origin), frames());
    each->ticket = cell_.gate().issued() + 1;
    each = releases_.before(*each);
  }
  releaseTimer_.cancelTimer();
}

[[gnu::noinline]] void LedgerManager::consume(const Handling& served) {
  const Envelope& request = *served.request;
  invariant(request.traits().needsReceipt, "only a message that needs a receipt is consumed");
  if (request.type == Envelope::Type::Delivery) {
    const RawId& id = static_cast<const TrackedEnvelope&>(request).transmission.id;
    return ledger.log.write(ledger.inbox.consume(id), frames());
  }
  if (request.type == Envelope::Type::KeyedAsk) return keyed_->consume(served);
  auto& note = static_cast<LedgerNote&>(*served.request);
  if (request.type == Envelope::Type::Rejection) {
    if (Outgoing* rejected = sender.subjectOf(note)) sender.retire(*rejected);
    sender.writeSettled(ledger, frames());
  } else if (const DurableTimer* durableTimer = timerDriver.find(note.subject)) {
    unschedule(durableTimer->key);
  }
  note.subject.ledgerRecords = ledger.log.last();
}

void LedgerManager::reject(const RawId& id, std::string_view reason) {
  invariant(ledger.inbox.hasConsumed(id), "a rejection is stored with its receipt");
  ledger.log.write(ledger.inbox.remember(id, Verdict::Rejected, reason.substr(0, maxReasonSize)),
                   frames());
}

bool LedgerManager::isConsumed(const Consumed& message) {
  if (message.what == Envelope::Type::Delivery) return ledger.inbox.hasConsumed(message.id);
  // A timer can fire before its own write is durable, and so be absent because that was lost.
  if (ledger.log.last() < message.ledgerRecords) return false;
  const bool pending =
      message.what == Envelope::Type::DurableTimer && timerDriver.find(message) != nullptr;
  return !pending && ledger.outbox.find(message.id) == nullptr;
}

void LedgerManager::recordPartlyDone(PartlyDone record, bool storing) {
  record.reason.resize(std::min(record.reason.size(), maxReasonSize));
  record.ticket = storing ? cell_.gate().issued() + 1 : 0;
  const Consumed& message = record.message;
  if (storing && message.what == Envelope::Type::Delivery) {
    ledger.log.write(ledger.inbox.remember(message.id, Verdict::PartlyDone, record.reason),
                     frames());
  } else if (storing) {
    probe<"consuming: a timer or a rejection is partly done">();
    const bool timer = message.what == Envelope::Type::DurableTimer;
    Lane& lane = ledger.outbox.laneTo(timer ? cell_.target()->address() : Address(message.place));
    Outgoing& held =
        ledger.outbox.add(lane, message.id, message.type, message.created, message.payload);
    sender.setAside(held, timer ? Outgoing::Stage::PartlyDone : Outgoing::Stage::PartlyCompensated,
                    record.reason);
    ledger.log.write(held, frames());
  }
  partlyDone_.push_back(std::move(record));
}

void LedgerManager::hold(Outgoing& partlyDone, std::string_view reason) {
  if (!cell_.isStoring()) return;
  writePiggybacked();
  sender.setAside(partlyDone, Outgoing::Stage::PartlyDone, reason.substr(0, maxReasonSize));
  ledger.log.write(partlyDone, frames());
  cell_.sealLedgerWrite();
}

void LedgerManager::giveUp(Outgoing& unsettled, std::string_view reason) {
  probe<"delivery: an operator compensates one that is not held">();
  writePiggybacked();
  sender.giveUp(unsettled, reason.substr(0, maxReasonSize), cell_.gate().issued() + 1);
  ledger.log.write(unsettled, frames());
  cell_.sealLedgerWrite();
}

void LedgerManager::dropRejected(Outgoing& rejected) {
  sender.retire(rejected);
  cell_.writeLedger();
}

void LedgerManager::forget(LaneToken& released) {
  if (!cell_.isStoring()) return;
  writePiggybacked();
  ledger.writeTokenReleased(released, frames());
  ledger.outbox.erase(released);
  cell_.sealLedgerWrite();
}

void LedgerManager::postponeReleases(LaneToken& token) {
  const Timestamp now = cell_.durableShard().tickTime();
  if (!cell_.isStoring() || ledger.releasesDue > now) return;
  probe<"delivery: a release is postponed">();
  ledger.releasesDue = now + releasesPostponedBy;
  writePiggybacked();
  ledger.log.write(token, frames());  // only a write can move the entry in the wake index
  cell_.sealLedgerWrite();
}

[[gnu::noinline]] void LedgerManager::unschedule(std::string_view key) {
  if (ledger.timers.find(key) == nullptr) return;
  ledger.writeUnscheduled(key, frames());
  ledger.timers.remove(key);
  timerDriver.set();
}

Outgoing& LedgerManager::addDelivery(Address destination, std::uint64_t type,
                                     std::string_view payload, std::uint64_t ticket) {
  invariant(ticket == cell_.gate().issued() + 1, "a delivery is stored in the write being made");
  Lane& lane = ledger.outbox.laneTo(destination);
  if (lane.current == nullptr) {
    lane.current = &ledger.outbox.tokenOf(lane, drawToken());
    lane.current->reached = false;
    ledger.log.write(*lane.current, frames());
    ledger.releasesDue = atOnce;
  }
  DurableShard& shard = cell_.durableShard();
  Outgoing& delivery = ledger.outbox.add(lane, {nextSequence(), lane.current->token}, type,
                                         shard.tickTime(), payload);
  invariant(lastSequence_ <= ledger.log.last() + 1,
            "each id takes a ledger record, so that the next incarnation's ids are all new");
  delivery.ticket = ticket;
  delivery.generation = shard.generation();
  ledger.log.write(delivery, frames());
  return delivery;
}

[[gnu::noinline]] void LedgerManager::decide(const Instruction& instruction, std::uint64_t ticket) {
  Outgoing* delivery = ledger.outbox.find(instruction.delivery);
  if (delivery == nullptr) return;
  if (instruction.action == Instruction::Action::Abandon) return sender.abandon(*delivery, ticket);
  if (!delivery->isHeld()) return;
  sender.decided(*delivery, ticket);
  if (instruction.action == Instruction::Action::Compensate) {
    const std::string reason = delivery->lastError->message;
    sender.setAside(*delivery, Outgoing::Stage::Rejected, reason);
    ledger.log.write(*delivery, frames());
  } else if (delivery->isQueued()) {
    // It keeps its id, so a receiver that still has the receipt will not handle it again.
    ledger.outbox.setInDoubt(*delivery, false);
    delivery->generation = cell_.durableShard().generation();
    delivery->lastError.reset();
    ledger.log.write(*delivery, frames());
  } else {
    const Address destination = delivery->lane->destination();
    sender.added(addDelivery(destination, delivery->type, delivery->payload.view(), ticket), {});
    sender.settle(*delivery);
  }
}

[[gnu::noinline, gnu::flatten]] void LedgerManager::carryOut(const Draft& draft,
                                                             std::uint64_t ticket) {
  if (draft.records().empty()) return;
  DurableShard& shard = cell_.durableShard();
  for (const Draft::PendingRecord& record : draft.records()) {
    const Instruction& instruction = *record.instruction;
    if (record.schema != nullptr) shard.rememberSchema(*record.schema);
    switch (instruction.action) {
      case Instruction::Action::Deliver:
        sender.added(addDelivery(instruction.destination->address(), record.schema->fingerprint(),
                                 draft.payloadOf(record), ticket),
                     instruction.destination);
        break;
      case Instruction::Action::Schedule:
        if (timerToken_ == Token()) timerToken_ = drawToken();
        ledger.log.write(
            ledger.timers.set(instruction.key, {nextSequence(), timerToken_}, instruction.due,
                              record.schema->fingerprint(), draft.payloadOf(record)),
            frames());
        timerDriver.set();
        break;
      case Instruction::Action::Abandon:
      case Instruction::Action::Resend:
      case Instruction::Action::Compensate:
        decide(instruction, ticket);
        break;
      case Instruction::Action::Unschedule:
        unschedule(instruction.key);
        break;
      default:
        brokenInvariant("a draft's records all change the ledger");
    }
  }
  sender.writeSettled(ledger, frames());
}

void LedgerManager::retry(const Envelope& request) {
  if (request.type == Envelope::Type::Delivery) return;  // its sender does that
  const auto& note = static_cast<const LedgerNote&>(request);
  if (cell_.lifecycle().isEnding()) noteCulprit(note);
  if (request.type == Envelope::Type::DurableTimer)
    return timerDriver.retry(note, sender.options());
  if (Outgoing* rejected = sender.subjectOf(note)) {
    sender.compensationFailed(*rejected, note.answer.error->message);
  }
}

[[gnu::noinline]] void LedgerManager::noteCulprit(const LedgerNote& note) {
  FaultLog::Streak* streak = cell_.shard().faults().find(*cell_.target());
  if (streak == nullptr || streak->culprit) return;
  const Consumed& message = note.subject;
  streak->culprit = {message.id,
                     message.what == Envelope::Type::DurableTimer,
                     message.place,
                     message.created,
                     std::string(cell_.durableShard().schemaOf(message.type).name()),
                     note.answer.error->message};
}

bool LedgerManager::release(TrackedEnvelope& tracked) {
  const auto& [upTo, predecessor, origin] = tracked.transmission;
  const Inbox::Released released = ledger.inbox.release(upTo);
  if (released == Inbox::Released::NotYet) return false;
  if (origin.epoch != 0) {
    probe<"delivery: a release fences its sender's earlier epochs">();
    ledger.inbox.fence(origin);
  } else if (released == Inbox::Released::Nothing && releases_.empty()) {
    tracked.complete();
    return true;
  }
  tracked.ticket = 0;
  releases_.pushBack(tracked);
  if (++releasesPutOff_ >= maxReleasesPutOff) {
    writeReleases();
  } else if (!releaseTimer_.pending()) {
    cell_.shard().scheduler().startTimer(releaseTimer_, releaseDelay);
  }
  return true;
}

void LedgerManager::writeReleases() { cell_.writeLedger(); }

}  // namespace perdure::detail
