#include "perdure/persistence/detail/durable_cell.hpp"

#include <fmt/format.h>

#include "perdure/actor/detail/keyed_body.hpp"
#include "perdure/actor/detail/kind.hpp"
#include "perdure/actor/detail/supervisor.hpp"
#include "perdure/core/detail/probe.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/persistence/detail/consumer.hpp"
#include "perdure/persistence/detail/durable_shard.hpp"
#include "perdure/persistence/detail/keyed_requests.hpp"
#include "perdure/persistence/detail/ledger_manager.hpp"

namespace perdure::detail {
namespace {

[[gnu::cold, gnu::noinline]] Result<void> tooMuchPending(std::size_t bytes) {
  return fail(ErrorCode::Full, fmt::format("{} KiB of writes are waiting for the journal, which is "
                                           "all that Limits::memory allows: co_await flush() now "
                                           "and then",
                                           bytes >> 10));
}

}  // namespace

DurableCell::DurableCell(DurableShard& shard, std::shared_ptr<const Kind> kind, TargetPtr target)
    : Cell(shard, std::move(kind), std::move(target)) {
  if (isEntity()) shard.unloader().added();
}

DurableCell::~DurableCell() {
  durableShard().takeUnwritten(*this);
  if (!isEntity()) return;
  durableShard().unloader().removed(unloading_);
  if (wake_ != never && !shard().closing()) durableShard().wakeLater(target()->key().kind(), wake_);
}

DurableShard& DurableCell::durableShard() const { return static_cast<DurableShard&>(shard()); }
const StateType& DurableCell::stateType() const { return *kind().state; }
PersistenceOptions DurableCell::options() const { return stateType().options(actor()); }

LedgerManager& DurableCell::ledgerManager() {
  if (ledgerManager_ == nullptr) openLedger(last_.ledger);
  return *ledgerManager_;
}

[[gnu::noinline]] void DurableCell::openLedger(std::uint64_t lastRecord) {
  ledgerManager_ = std::make_unique<LedgerManager>(*this, lastRecord);
}

Task<Result<void>> DurableCell::load() {
  if (std::exchange(unloading_, false)) durableShard().unloader().reloaded();
  auto recovered = co_await recover();
  if (recovered) co_return {};
  probe<"recovery: it fails">();
  // A lost race with a deletion gives NotFound, and the next attempt reads the new head.
  const ErrorCode code = recovered.error().code;
  const bool lasting =
      code == ErrorCode::Corrupt || code == ErrorCode::Invalid || code == ErrorCode::Stopped;
  Supervisor(*this).fault(
      {code, fmt::format("cannot recover {}: {}", name(), recovered.error().message)},
      lasting                       ? Blame::Hopeless
      : code == Recovery::userThrew ? Blame::Actor
                                    : Blame::Journal);
  co_return recovered;
}

Task<Result<void>> DurableCell::recover() {
  invariant(writesInFlight_ == 0 && !writable_ && ledgerManager_ == nullptr,
            "an actor recovers only once no write of its last incarnation can still land");
  PERDURE_CHECK(durableShard().sharedJournal());
  DurableShard::Permit permit(durableShard());
  co_await permit.acquire();
  const Duration began = shard().scheduler().platform().monotonic();

  PERDURE_TRY(const Head head, co_await durableShard().journal().head(key()));
  epoch_ = head.epoch;
  last_ = head.last;
  wake_ = head.wake;
  construct();
  Recovery recovery(durableShard(), target()->key(), head);
  const bool purges = durableShard().visits().wantPurge(*target());
  if (head.last.events != 0 && !purges)
    PERDURE_CHECK(co_await recovery.restoreState(stateType(), state()));
  if (head.last.ledger != head.trimmed.ledger) {
    openLedger(head.trimmed.ledger);
    PERDURE_CHECK(co_await recovery.restoreLedger(ledgerManager_->ledger));
    ledgerManager_->recovered();
  }

  if (purges) co_return co_await purgeUnread();
  writable_ = true;
  snapshotter_.resume(*this, recovery);
  Counters& counters = shard().counters();
  counters.recoveries.add();
  counters.recoveryNanoseconds.add((shard().scheduler().platform().monotonic() - began).count());
  co_return {};
}

Task<Result<void>> DurableCell::purgeUnread() {
  snapshotter_.resumeEmpty(*this);
  writable_ = true;
  const Record record = Persistence::purge([](void* /*state*/) {}, false);
  const WritePart part{.records = {&record, 1}};
  if (Result<void> started = write({&part, 1}).started(); !started) {
    writable_ = false;  // since the state in memory is not the stored one
    co_return started;
  }
  try {
    co_await lastWrite();
  } catch (const WriteFailed& failure) {
    co_return fail(failure.error());
  }
  if (!lifecycle().isEnding()) durableShard().visits().begin(*this, *target(), true);
  co_return {};
}

void DurableCell::loaded() {
  Consumer(*this).storeLeftovers();
  Visits& visits = durableShard().visits();
  if (!visits.empty() && isStoring()) visits.begin(*this, *target(), false);
}

Result<void> DurableCell::admit(Draft& draft, std::span<const WritePart> parts) {
  WriteBatcher& batcher = durableShard().batcher();
  const std::size_t pending = batcher.pendingBytes();
  PERDURE_DO(draft.prepare(parts, stateType(), batcher.batch()));
  // An actor with no write among those does not pay for the others.
  if (pending > batcher.maxPendingBytes() && writesInFlight_ != 0) [[unlikely]] {
    return tooMuchPending(pending);
  }
  if (!draft.records().empty()) PERDURE_DO(ledgerManager().checkLimits(draft));
  if (!draft.operations().empty()) [[unlikely]] {
    PERDURE_DO(draft.operations().prepare(target()->key(), last_.events));
  }
  if (draft.drains()) return {};
  return durableShard().journal().checkRoom();
}

[[gnu::flatten]] Write DurableCell::write(std::span<const WritePart> parts) {
  Handling* handling = ownHandling();
  if (gate().failure() != nullptr || (handling != nullptr && handling->failure != nullptr)) {
    return flush();
  }
  if (!writable_) [[unlikely]] {
    return refuse(handling,
                  {ErrorCode::Invalid,
                   "an actor cannot persist in its constructor or its destructor: use "
                   "onStart or onStop"},
                  false);
  }
  if (snapshotter_.isEncoding()) [[unlikely]] {
    durableShard().stateWorkers().finishEncoding(*this);
  }
  WriteBatcher& batcher = durableShard().batcher();
  Fiber* fiber = current.fiber;
  if (fiber == nullptr || fiber->stretch() == 0) batcher.submitIfLarge();
  Draft& draft = durableShard().draft();
  if (auto admitted = admit(draft, parts); !admitted) [[unlikely]] {
    draft.discard();
    return refuse(handling, std::move(admitted).error(), Draft::marksMayBeLost(parts));
  }
  if (fiber != nullptr && fiber->stretch() != 0 &&
      batcher.bytesOfOpenWrite(*this) + draft.bytes() > Draft::maxWriteSize) [[unlikely]] {
    probe<"writes: a stretch outgrows one write of the journal">();
    fiber->beginStretch(0);
  }
  const bool atomic = fiber != nullptr && fiber->stretch() != 0;

  if (snapshotter_.isLarge() && draft.operations().purges()) [[unlikely]] {
    snapshotter_.retire(*this, state());
  }
  try {
    draft.apply(state());
  } catch (...) {
    return applyThrew(handling != nullptr ? handling->served() : nullptr, draft);
  }

  if (ledgerManager_ != nullptr) ledgerManager_->writePiggybacked();
  Consumer(*this).writing(handling, draft);
  const Sealing sealing{.events = static_cast<std::uint32_t>(draft.events().size()),
                        .tagged = draft.tagged(),
                        .drains = draft.drains(),
                        .atomic = atomic};
  if (!draft.operations().empty()) [[unlikely]] {
    return {*this, sealWithOperations(draft, sealing)};
  }
  if (!draft.records().empty()) ledgerManager().carryOut(draft, gate().issued() + 1);
  const std::uint64_t ticket = seal(sealing);
  if (snapshotter_.isDue(last_.events)) [[unlikely]] {
    snapshotter_.saveIfDue(*this);
  }
  return {*this, ticket};
}

// The state is now of no use, so this counts as a write that has failed.
[[gnu::noinline]] Write DurableCell::applyThrew(Handling* served, Draft& draft) {
  const std::string why = "apply threw: " + describe(std::current_exception());
  draft.discard();
  probe<"writes: apply throws">();
  if (served != nullptr) Consumer(*this).applyThrew(*served, draft, why);
  const std::uint64_t ticket = gate().issue();
  if (served != nullptr && served->progress.firstWrite == 0) served->progress.firstWrite = ticket;
  failFrom(ticket, {ErrorCode::Unavailable, why}, Blame::Actor);
  return {*this, ticket};
}

std::uint64_t DurableCell::seal(const Sealing& sealing) {
  const auto [events, tagged, drains, atomic] = sealing;
  WriteBatch& batch = durableShard().batcher().batch();
  const bool hasRecords =
      ledgerManager_ != nullptr && ledgerManager_->ledger.log.last() != last_.ledger;
  if (events == 0 && !hasRecords) return gate().issued();

  invariant(isStoring(), "an actor writes only between its recovery and its first failed write");
  const std::uint64_t ticket = gate().issue();
  AtomicWrite& write = durableShard().batcher().add(*this, ticket, atomic);
  write.tagged = write.tagged || tagged;
  write.drains = write.drains || drains;
  batch.extend(Stream::Events, events);
  last_.events += events;
  if (hasRecords) {
    Ledger& ledger = ledgerManager_->ledger;
    invariant(ledger.log.last() > last_.ledger, "the numbers of ledger records only rise");
    write.trimLedger = ledger.compact(batch.frames.ledger);
    batch.extend(Stream::Ledger, static_cast<std::uint32_t>(ledger.log.last() - last_.ledger));
    last_.ledger = ledger.log.last();
    if (const Timestamp wake = ledger.wake(); wake != std::exchange(wake_, wake)) write.wake = wake;
  }
  return ticket;
}

[[gnu::noinline]] std::uint64_t DurableCell::sealWithOperations(Draft& draft,
                                                                const Sealing& sealing) {
  const DraftOperations& operations = draft.operations();
  WriteBatch& batch = durableShard().batcher().batch();
  const bool purgesLedger = operations.purgesLedger() && ledgerManager_ != nullptr;
  if (purgesLedger) {
    // They need no records, since the write trims all of the ledger that it does not write again.
    ledgerManager_->ledger.timers.clear();
    ledgerManager_->timerDriver.set();
    if (KeyedRequests* keyed = keyedIfAny()) keyed->purged();
  }
  if (!draft.records().empty()) ledgerManager().carryOut(draft, gate().issued() + 1);
  // Only a record moves the head, by which a failed write takes the later ones with it.
  if (purgesLedger || sealing.events == 0) ledgerManager().ledger.writeNothing(batch.frames.ledger);
  if (purgesLedger) {
    probe<"purging: a ledger is written anew">();
    ledgerManager_->ledger.log.rewriteAll(batch.frames.ledger);
  }
  const std::uint64_t ticket = seal(sealing);
  batch.addOperations(operations.encoded());
  snapshotter_.saveIfDue(*this);
  return ticket;
}

void DurableCell::writeLedger() {
  if (!isStoring()) return;
  ledgerManager_->writePiggybacked();
  sealLedgerWrite();
}

[[gnu::noinline]] Write DurableCell::flush() {
  Write write(*this, gate().issued());
  write.turn_ = Write::Turn::Flushed;
  if (const Handling* handling = ownHandling(); handling != nullptr && handling->failure) {
    write.refusal_.reset(new Refusal{*handling->failure});
  }
  return write;
}

Write DurableCell::lastWrite() {
  Write write(*this, gate().issued());
  write.turn_ = Write::Turn::Kept;
  return write;
}

[[gnu::noinline]] Write DurableCell::refuse(Handling* handling, Error error, bool mayBeLost) {
  probe<"writes: one is refused">();
  error.message = fmt::format("a write of {} was refused: {}", name(), error.message);
  // A background task is told and may carry on; a handler fails, whatever it does.
  const bool failsMessage = handling != nullptr && handling->takesTurn();
  if (failsMessage) {
    const bool wrote = handling->progress.firstWrite != 0;
    handling->progress.cutShort = mayBeLost;
    handling->fail(
        wrote ? Error(ErrorCode::OutcomeUnknown, "after an earlier one, " + error.message) : error);
  }
  Write write(*this, gate().issued());
  write.refusal_.reset(new Refusal{std::move(error)});
  if (failsMessage) return write;
  write.refusal_->unheardBy = this;
  write.refusal_->task = HandlingRef(handling);
  if (handling != nullptr) ++handling->unheardRefusals;
  return write;
}

void Refusal::hear() {
  if (std::exchange(unheardBy, nullptr) != nullptr && task.get() != nullptr) {
    --task.get()->unheardRefusals;
  }
}

// The task believes that its write was made, so nothing that it goes on to store or say may count.
void DurableCell::refusalWentUnheard(Refusal& refusal) {
  probe<"writes: a background task ignores a refusal">();
  const Error& error = refusal.error;
  if (Handling* task = refusal.task.get()) task->fail(error);
  Supervisor(*this).fault(error, error.code == ErrorCode::Full ? Blame::Journal : Blame::Actor);
}

bool DurableCell::mustWait(WriteWait& wait, bool mayYieldTurn) {
  Handling* handling = ownHandling();
  const bool yields = mayYieldTurn && handling != nullptr && tasks().hasTurn(*handling) &&
                      handling->isCurrentFiber();
  wait.handling = yields ? handling : nullptr;
  return !gate().isDecided(wait.ticket) || (yields && queues().waiters.anyYieldedUpTo(wait.ticket));
}

KeyedRequests* DurableCell::keyedIfAny() const {
  return ledgerManager_ != nullptr ? ledgerManager_->keyedIfAny() : nullptr;
}

bool DurableCell::runsAhead(const WriteWait& wait) const {
  KeyedRequests* keyed = keyedIfAny();
  return keyed != nullptr && keyed->runsAhead(wait);
}

Task<void> DurableCell::awaitWrites() { co_await lastWrite(); }

void DurableCell::enqueue(WriteWait& wait) {
  wait.handling != nullptr ? yieldTurn(wait) : queues().waiters.addInPlace(wait);
}

AtomicWrite& DurableCell::beginWrite(WriteBatch& batch) {
  ++writesInFlight_;
  return batch.begin(target()->key(), epoch_, last_);
}

void DurableCell::writeLanded(std::uint64_t ticket) {
  invariant(writesInFlight_ != 0, "a write lands once");
  --writesInFlight_;
  gate().open(ticket);
  if (ledgerManager_ != nullptr) ledgerManager_->writesLanded();
  wakeWaiters();
}

void DurableCell::writeFailed(std::uint64_t ticket, Error error) {
  invariant(writesInFlight_ != 0, "a write fails once, and only if it has not landed");
  probe<"writes: one fails">();
  --writesInFlight_;
  wake_ = atOnce;  // what the index holds is no longer known
  const bool lasting = error.code == ErrorCode::TooLarge || error.code == ErrorCode::Invalid ||
                       error.code == ErrorCode::Corrupt;
  failFrom(ticket, std::move(error), lasting ? Blame::Actor : Blame::Journal);
}

[[gnu::noinline]] void DurableCell::failFrom(std::uint64_t ticket, Error error, Blame blame) {
  error.message = fmt::format("a write of {} failed: {}", name(), error.message);
  gate().fail(ticket, error);
  Supervisor(*this).fault(std::move(error), blame);
  if (ledgerManager_ != nullptr) ledgerManager_->sender.settlements().wakeAll();
  wakeWaiters();
}

Inbox& DurableCell::inbox() { return ledgerManager().ledger.inbox; }

bool DurableCell::release(TrackedEnvelope& release) {
  if (ledgerManager_ != nullptr || release.transmission.origin.epoch != 0) {
    return ledgerManager().release(release);
  }
  release.complete();
  return true;
}

void DurableCell::take(Envelope& envelope) {
  switch (envelope.type) {
    case Envelope::Type::KeyedAsk:
      return takeKeyed(envelope);
    case Envelope::Type::DurableTimer:
      return takeDurableTimer(static_cast<LedgerNote&>(envelope));
    case Envelope::Type::Notice:
    case Envelope::Type::Rejection:
      return takeHook(static_cast<LedgerNote&>(envelope));
    default:
      return Cell::take(envelope);
  }
}

void DurableCell::takeKeyed(Envelope& request) {
  const RawId key{0, KeyedBody::of(request).key};
  if (ledgerManager_->keyed().admit(request)) handle(request, key);
}

void DurableCell::takeDurableTimer(LedgerNote& note) {
  const DurableTimer* timer = ledgerManager_->timerDriver.stillDue(note);
  if (timer == nullptr) return note.complete();
  note.subject.type = timer->type;
  note.subject.created = timer->due;
  note.subject.payload = timer->payload;
  note.body = std::make_unique<EncodedBody>(durableShard().schemaOf(timer->type), timer->payload);
  handle(note, timer->id);
}

void DurableCell::parkTimer(const Envelope& note) {
  ledgerManager_->timerDriver.park(static_cast<const LedgerNote&>(note));
}

void DurableCell::takeHook(LedgerNote& note) {
  const Outgoing* delivery = ledgerManager_->sender.subjectOf(note);
  if (delivery == nullptr) return note.complete();
  Unconfirmed copy = ledgerManager_->sender.describe(*delivery);
  const bool rejected = note.type == Envelope::Type::Rejection;
  if (rejected) {
    note.subject.place = delivery->lane->destination().bytes();
    note.subject.type = delivery->type;
    note.subject.created = delivery->created;
    note.subject.payload = delivery->payload.view();
  }
  beginMessage(note).startNow(
      [&] { return invocationOf<void>(stateType().notify(actor(), std::move(copy), rejected)); });
}

void DurableCell::attributeWrites(Handling& task, Handling& served, const Answer& answer) {
  Consumer(*this).responding(task, served, answer);
}

bool DurableCell::defersAnswer(const Handling& handling, const Answer& answer) const {
  return answer.error != nullptr || handling.request->traits().needsReceipt;
}

void DurableCell::conclude(Handling& handling, Envelope& request) {
  if (!request.traits().needsReceipt) return Cell::conclude(handling, request);
  if (request.type == Envelope::Type::KeyedAsk) return keyedIfAny()->conclude(handling, request);
  Consumer(*this).conclude(handling, request);
}

bool DurableCell::mayTakeMessage() {
  if (snapshotter_.isEncoding()) return false;
  WriteBatcher& batcher = durableShard().batcher();
  if (batcher.isCongested()) {
    probe<"writes: a congested journal stalls an actor">();
    batcher.stall(*this);
    return false;
  }
  if (const KeyedRequests* keyed = keyedIfAny(); keyed != nullptr && keyed->holdsMessages()) {
    return false;
  }
  const Envelope& next = *queues().mailbox.front();
  return next.type != Envelope::Type::KeyedAsk || ledgerManager().keyed().prepare(next);
}

bool DurableCell::canUnload() const {
  // An entity whose timer is due stays. The waker would load it again at once, and it might be
  // unloaded each time before the timer gets a turn.
  return isIdle() && writesInFlight_ == 0 &&
         (ledgerManager_ == nullptr || (ledgerManager_->ledger.outbox.size() == 0 &&
                                        ledgerManager_->ledger.wake() > durableShard().tickTime()));
}

void DurableCell::unload() {
  unloading_ = true;
  Supervisor(*this).stop();
}

void DurableCell::setUnloadingRule(Unloading rule) {
  // The unloader lists it again, by the new rule, when it is next idle.
  if (std::exchange(unloadingRule_, rule) != rule) ListHook<Unloader>::unlink();
}

void DurableCell::becameIdle() {
  if (writesInFlight_ == 0 && isEntity()) durableShard().unloader().idle(*this);
}

bool DurableCell::finishWrites() {
  if (ledgerManager_ != nullptr) {
    writeLedger();
    ledgerManager_->sender.finish();
    ledgerManager_->halt();
  }
  writable_ = false;
  return writesInFlight_ == 0;
}

void DurableCell::discard() {
  setUnloadingRule(Unloading::Usual);
  writable_ = false;
  if (ledgerManager_ != nullptr)
    durableShard().keepUnwritten(*this, ledgerManager_->takeUnwritten());
  ledgerManager_.reset();
}

}  // namespace perdure::detail
