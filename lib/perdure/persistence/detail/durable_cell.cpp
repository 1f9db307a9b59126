#include "perdure/persistence/detail/durable_cell.hpp"

#include <fmt/format.h>

#include "perdure/actor/detail/kind.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/persistence/detail/durable_shard.hpp"
#include "perdure/persistence/detail/ledger_manager.hpp"

namespace perdure::detail {

DurableCell::DurableCell(DurableShard& shard, std::shared_ptr<const Kind> kind, TargetPtr target)
    : Cell(shard, std::move(kind), std::move(target)) {
  if (isEntity()) shard.unloader().added();
}

DurableCell::~DurableCell() {
  home().takeUnwritten(*this);
  if (!isEntity()) return;
  home().unloader().removed(unloading_);
  if (wake_ != never && !shard().closing()) home().wakeLater(target()->key().kind(), wake_);
}

DurableShard& DurableCell::home() const { return static_cast<DurableShard&>(shard()); }
const StateType& DurableCell::stateType() const { return *kind().state; }
PersistenceOptions DurableCell::options() const { return stateType().options(actor()); }

LedgerManager& DurableCell::ledgerManager() {
  if (ledgerManager_ == nullptr) openLedger(last_.ledger);
  return *ledgerManager_;
}

[[gnu::noinline]] void DurableCell::openLedger(std::uint64_t lastRecord) {
  ledgerManager_ = std::make_unique<LedgerManager>(*this, lastRecord);
}

Result<void> DurableCell::admit(Draft& draft, std::span<const WritePart> parts) {
  WriteBatcher& batcher = home().batcher();
  PERDURE_DO(draft.prepare(parts, stateType(), batcher.batch()));
  if (batcher.pendingBytes() > WriteBatcher::maxPendingBytes) [[unlikely]] {
    return fail(ErrorCode::Full,
                fmt::format("{} MiB of writes are waiting for the journal: co_await flush() now "
                            "and then",
                            WriteBatcher::maxPendingBytes >> 20));
  }
  if (!draft.records().empty()) PERDURE_DO(ledgerManager().checkLimits(draft));
  if (draft.drains()) return {};
  return home().journal().checkRoom();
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
  WriteBatcher& batcher = home().batcher();
  Fiber* fiber = current.fiber;
  if (fiber == nullptr || fiber->stretch() == 0) batcher.submitIfLarge();
  Draft& draft = home().draft();
  if (auto admitted = admit(draft, parts); !admitted) [[unlikely]] {
    draft.discard();
    return refuse(handling, std::move(admitted).error(), Draft::marksMayBeLost(parts));
  }
  if (fiber != nullptr && fiber->stretch() != 0 &&
      batcher.bytesOfOpenWrite(*this) + draft.bytes() > Draft::maxWriteSize) [[unlikely]] {
    fiber->beginStretch(0);
  }
  const bool atomic = fiber != nullptr && fiber->stretch() != 0;

  Handling* served = handling != nullptr ? handling->served() : nullptr;
  try {
    draft.apply(state());
  } catch (...) {
    return applyThrew(served, draft);
  }

  const std::uint64_t next = gate().issued() + 1;
  if (ledgerManager_ != nullptr) ledgerManager_->writePutOff();
  if (served != nullptr) {
    Progress& progress = served->progress;
    // Most writes are for an ask, and say nothing more.
    if (served->request->type > Envelope::Type::Ask || !draft.isPlain() || progress.ruling) {
      account(*served, draft, draft.rejection());
    } else if (progress.effect == 0 && !draft.empty()) {
      progress.effect = next;
      if (progress.firstWrite == 0) progress.firstWrite = next;
    }
  }
  if (hasOpenResponder()) accountForResponders(handling, draft);
  if (!draft.records().empty()) ledgerManager().carryOut(draft, next);
  const std::uint64_t ticket = seal(static_cast<std::uint32_t>(draft.events().size()),
                                    draft.tagged(), draft.drains(), atomic);
  if (last_.events >= nextSnapshotAt_) [[unlikely]] {
    snapshotIfDue();
  }
  return {*this, ticket};
}

// The state is now of no use, so this counts as a write that has failed.
[[gnu::noinline]] Write DurableCell::applyThrew(Handling* served, Draft& draft) {
  const std::string why = "apply threw: " + describe(std::current_exception());
  draft.discard();
  if (served != nullptr && served->progress.effect != 0 && !draft.mayBeLost() &&
      needsReceipt(*served->request)) {
    ledgerManager().writePutOff();
    rulePartlyDone(*served, "after a write, " + why);
    sealLedgerWrite();
  }
  const std::uint64_t ticket = gate().issue();
  if (served != nullptr && served->progress.firstWrite == 0) served->progress.firstWrite = ticket;
  failFrom(ticket, {ErrorCode::Unavailable, why}, Blame::Actor);
  return {*this, ticket};
}

std::uint64_t DurableCell::seal(std::uint32_t events, bool tagged, bool drains, bool atomic) {
  WriteBatch& batch = home().batcher().batch();
  const bool hasRecords =
      ledgerManager_ != nullptr && ledgerManager_->ledger.log.last() != last_.ledger;
  if (events == 0 && !hasRecords) return gate().issued();

  const std::uint64_t ticket = gate().issue();
  AtomicWrite& write = home().batcher().add(*this, ticket, atomic);
  write.tagged = write.tagged || tagged;
  write.drains = write.drains || drains;
  batch.extend(Stream::Events, events);
  last_.events += events;
  if (hasRecords) {
    Ledger& ledger = ledgerManager_->ledger;
    write.trimLedger = ledger.compact(batch.frames.ledger);
    batch.extend(Stream::Ledger, static_cast<std::uint32_t>(ledger.log.last() - last_.ledger));
    last_.ledger = ledger.log.last();
    if (const Timestamp wake = ledger.wake(); wake != std::exchange(wake_, wake)) write.wake = wake;
  }
  return ticket;
}

void DurableCell::writeLedger() {
  if (!isStoring()) return;
  ledgerManager_->writePutOff();
  sealLedgerWrite();
}

[[gnu::noinline]] Write DurableCell::flush() {
  Write write(*this, gate().issued());
  if (const Handling* handling = ownHandling(); handling != nullptr && handling->failure) {
    write.refusal_.reset(new Refusal{*handling->failure, nullptr});
  }
  return write;
}

[[gnu::noinline]] Write DurableCell::refuse(Handling* handling, Error error, bool mayBeLost) {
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
  write.refusal_.reset(new Refusal{std::move(error), failsMessage ? nullptr : this});
  return write;
}

void DurableCell::refusalWentUnheard(const Error& error) {
  fault(error, error.code == ErrorCode::Full ? Blame::Journal : Blame::Actor);
}

bool DurableCell::mustWait(WriteWait& wait, bool mayYieldTurn) {
  Handling* handling = ownHandling();
  const bool yields =
      mayYieldTurn && handling != nullptr && hasTurn(*handling) && handling->isCurrentFiber();
  wait.handling = yields ? handling : nullptr;
  return !gate().isDecided(wait.ticket) || (yields && hasWriterUpTo(wait.ticket));
}

void DurableCell::enqueue(WriteWait& wait) {
  wait.handling != nullptr ? yieldTurn(wait) : waitInPlace(wait);
}

AtomicWrite& DurableCell::beginWrite(WriteBatch& batch) {
  ++writesInFlight_;
  return batch.begin(target()->key(), epoch_, last_);
}

void DurableCell::writeLanded(std::uint64_t ticket) {
  --writesInFlight_;
  gate().open(ticket);
  if (ledgerManager_ != nullptr) ledgerManager_->writesLanded();
  wakeWaiters();
}

void DurableCell::writeFailed(std::uint64_t ticket, Error error) {
  --writesInFlight_;
  wake_ = atOnce;  // it is no longer known
  const bool lasting = error.code == ErrorCode::TooLarge || error.code == ErrorCode::Invalid ||
                       error.code == ErrorCode::Corrupt;
  failFrom(ticket, std::move(error), lasting ? Blame::Actor : Blame::Journal);
}

[[gnu::noinline]] void DurableCell::failFrom(std::uint64_t ticket, Error error, Blame blame) {
  error.message = fmt::format("a write of {} failed: {}", name(), error.message);
  gate().fail(ticket, error);
  fault(std::move(error), blame);
  if (ledgerManager_ != nullptr) ledgerManager_->sender.settlements().wakeAll();
  wakeWaiters();
}

bool DurableCell::mayTakeMessage() {
  WriteBatcher& batcher = home().batcher();
  if (batcher.pendingBytes() < WriteBatcher::congestedBytes) return true;
  batcher.stall(*this);
  return false;
}

bool DurableCell::canUnload() const {
  // One that the waker would load again at once stays, or its timer might never get a turn.
  return isIdle() && writesInFlight_ == 0 &&
         (ledgerManager_ == nullptr || (ledgerManager_->ledger.outbox.size() == 0 &&
                                        ledgerManager_->ledger.wake() > home().tickTime()));
}

void DurableCell::unload() {
  unloading_ = true;
  beginStop();
}

void DurableCell::becameIdle() {
  if (writesInFlight_ == 0 && isEntity()) home().unloader().idle(*this);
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
  writable_ = snapshotting_ = false;
  if (ledgerManager_ != nullptr) home().keepUnwritten(*this, ledgerManager_->takeUnwritten());
  ledgerManager_.reset();
}

}  // namespace perdure::detail
