#include "perdure/persistence/detail/durable_cell.hpp"

#include <fmt/format.h>

#include "perdure/actor/detail/kind.hpp"
#include "perdure/core/detail/logger.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/persistence/detail/bookkeeper.hpp"
#include "perdure/persistence/detail/durable_shard.hpp"

namespace perdure::detail {
namespace {

/// Whether handling it has to be stored, so that it is not handled again.
bool needsReceipt(const Envelope* request) {
  return request != nullptr && request->type >= Envelope::Type::Delivery &&
         request->type != Envelope::Type::Timer;
}

}  // namespace

DurableCell::DurableCell(DurableShard& shard, std::shared_ptr<const Kind> kind, TargetPtr target)
    : Cell(shard, std::move(kind), std::move(target)) {
  if (isEntity()) shard.unloader().added();
}

DurableCell::~DurableCell() {
  if (!isEntity()) return;
  home().unloader().removed(unloading_);
  if (wake_ != never && !shard().closing()) home().wakeLater(target()->key().kind(), wake_);
}

DurableShard& DurableCell::home() const { return static_cast<DurableShard&>(shard()); }
const StateType& DurableCell::stateType() const { return *kind().state; }
PersistenceOptions DurableCell::options() const { return stateType().options(actor()); }

Bookkeeper& DurableCell::books() {
  if (books_ == nullptr) openBooks(last_.ledger);
  return *books_;
}

[[gnu::noinline]] void DurableCell::openBooks(std::uint64_t lastRecord) {
  books_ = std::make_unique<Bookkeeper>(*this, lastRecord);
}

Result<void> DurableCell::admit(Draft& draft, std::span<const WritePart> parts) {
  Committer& committer = home().committer();
  PERDURE_DO(draft.prepare(parts, stateType(), committer.batch()));
  if (committer.pendingBytes() > Committer::maxPendingBytes) [[unlikely]] {
    return fail(ErrorCode::Full,
                fmt::format("{} MiB of writes are waiting for the journal: co_await flush() now "
                            "and then",
                            Committer::maxPendingBytes >> 20));
  }
  if (!draft.records().empty()) PERDURE_DO(books().checkLimits(draft));
  if (draft.drains()) return {};
  return home().journal().checkRoom();
}

[[gnu::flatten]] Write DurableCell::write(std::span<const WritePart> parts) {
  Handling* handling = ownHandling();
  if (gate().failure() != nullptr || (handling != nullptr && handling->failure != nullptr)) {
    return flush();
  }
  if (!writable_) [[unlikely]] {
    return refuse(handling, {ErrorCode::Invalid,
                             "an actor cannot persist in its constructor or its destructor: use "
                             "onStart or onStop"});
  }
  Draft& draft = home().draft();
  if (auto admitted = admit(draft, parts); !admitted) [[unlikely]] {
    draft.discard();
    return refuse(handling, std::move(admitted).error());
  }

  const bool first = handling != nullptr && handling->firstWrite == 0;
  try {
    void* applied = state();
    for (const Draft::PendingEvent& event : draft.events()) event.type->apply(applied, event.value);
  } catch (...) {
    // The state is now of no use, so this counts as a write that has failed.
    draft.discard();
    const std::uint64_t ticket = gate().issue();
    if (first) handling->firstWrite = ticket;
    failFrom(ticket, {ErrorCode::Unavailable, "apply threw: " + describe(std::current_exception())},
             Blame::Actor);
    return {*this, ticket};
  }

  const bool consumes = first && needsReceipt(handling->request);
  if (consumes || !draft.records().empty() || books_ != nullptr) {
    books().writePutOff();
    if (consumes) books_->consume(*handling->request);
    books_->carryOut(draft, gate().issued() + 1);
  }
  const std::uint64_t before = gate().issued();
  const std::uint64_t ticket =
      seal(static_cast<std::uint32_t>(draft.events().size()), draft.tagged(), draft.drains());
  if (first && ticket != before) handling->firstWrite = ticket;
  home().committer().submitIfLarge();
  if (handling != nullptr && handling->earlyAnswer != nullptr && handling->firstWrite != 0) {
    giveEarlyAnswer(*handling);
  }
  if (last_.events >= nextSnapshotAt_) [[unlikely]] {
    snapshotIfDue();
  }
  return {*this, ticket};
}

std::uint64_t DurableCell::seal(std::uint32_t events, bool tagged, bool drains) {
  WriteBatch& batch = home().committer().batch();
  const bool booked = books_ != nullptr && books_->ledger.log.last() != last_.ledger;
  if (events == 0 && !booked) return gate().issued();

  const std::uint64_t ticket = gate().issue();
  AtomicWrite& write = home().committer().add(*this, ticket);
  write.tagged = write.tagged || tagged;
  write.drains = write.drains || drains;
  batch.extend(Stream::Events, events);
  last_.events += events;
  if (booked) {
    Ledger& ledger = books_->ledger;
    write.trimLedger = ledger.compact(batch.frames.ledger);
    batch.extend(Stream::Ledger, static_cast<std::uint32_t>(ledger.log.last() - last_.ledger));
    last_.ledger = ledger.log.last();
    if (const Timestamp wake = ledger.wake(); wake != std::exchange(wake_, wake)) write.wake = wake;
  }
  return ticket;
}

void DurableCell::writeBooks() {
  if (!writable_ || gate().failure() != nullptr) return;
  books_->writePutOff();
  seal(0, false, true);
}

[[gnu::noinline]] Write DurableCell::flush() {
  Write write(*this, gate().issued());
  if (const Handling* handling = ownHandling(); handling != nullptr && handling->failure) {
    write.refusal_.reset(new Refusal{*handling->failure, nullptr});
  }
  return write;
}

[[gnu::noinline]] Write DurableCell::refuse(Handling* handling, Error error) {
  error.message = fmt::format("a write of {} was refused: {}", name(), error.message);
  // A background task is told and may carry on; a handler fails, whatever it does.
  const bool failsMessage = handling != nullptr && handling->takesTurn();
  if (failsMessage) {
    const bool wrote = handling->firstWrite != 0 && handling->role == Handling::Role::Message;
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
  if (books_ != nullptr) books_->courier.writesLanded();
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
  if (books_ != nullptr) books_->courier.settlements().wakeAll();
  wakeWaiters();
}

Inbox& DurableCell::inbox() { return books().ledger.inbox; }

void DurableCell::release(const RawId& upTo) {
  if (books_ != nullptr) books_->release(upTo);
}

void DurableCell::take(Envelope& envelope) {
  if (envelope.type == Envelope::Type::Appointment) return takeAppointment(envelope);
  if (envelope.type == Envelope::Type::Hook) return takeHook(envelope);
  Cell::take(envelope);
}

void DurableCell::takeAppointment(Envelope& note) {
  const Appointment* appointment = books_->alarm.stillDue(note);
  if (appointment == nullptr) return note.complete();
  note.body =
      std::make_unique<EncodedBody>(home().schemaOf(appointment->type), appointment->payload);
  handle(note, appointment->id);
}

void DurableCell::takeHook(Envelope& note) {
  const auto& hook = static_cast<const Courier::Hook&>(note);
  std::optional<Unconfirmed> delivery = books_->courier.describe(hook);
  if (!delivery) return note.complete();
  const bool rejected = hook.rejected;
  beginMessage(note).startNow([&] {
    return invocationOf<void>(stateType().notify(actor(), std::move(*delivery), rejected));
  });
}

bool DurableCell::defersAnswer(const Handling& handling) const {
  return handling.running() && handling.firstWrite == 0 && needsReceipt(handling.request);
}

void DurableCell::conclude(Handling& handling, Envelope& request) {
  if (!needsReceipt(&request)) return Cell::conclude(handling, request);
  const bool isDelivery = request.type == Envelope::Type::Delivery;
  const Error* error = request.answer.error.get();
  const bool rejected = error != nullptr && error->code == ErrorCode::Rejected;
  const bool consumedBefore = handling.firstWrite != 0;
  const bool storing = writable_ && gate().failure() == nullptr;
  const bool consumed = storing && (consumedBefore || error == nullptr || rejected);

  if (consumed && (!consumedBefore || (rejected && isDelivery))) {
    books_->writePutOff();
    if (!consumedBefore) books_->consume(request);
    if (rejected && isDelivery) books_->reject(handling.delivery, error->message);
    seal(0, false, true);
  }
  if (!consumed && storing) books_->retry(request);
  if (error != nullptr && storing && (!isDelivery || (consumed && !rejected))) {
    shard().logger().warning(fmt::format("{} failed, and is {}: {}", handling.describe(),
                                         consumed ? "not retried" : "to be retried",
                                         toString(*error)));
  }
  if (!isDelivery) return;
  if (const auto early = inbox().close(handling.delivery)) release(*early);
  request.answer.value = nullptr;
  if (consumed) {
    request.verdict = rejected ? Verdict::Rejected : Verdict::Confirmed;
    if (!rejected) request.answer.error = nullptr;
  } else if (error == nullptr) {
    request.answer = Answer({ErrorCode::Unavailable, name() + " is stopping"});
  }
}

bool DurableCell::mayTakeMessage() {
  Committer& committer = home().committer();
  if (committer.pendingBytes() < Committer::congestedBytes) return true;
  committer.stall(*this);
  return false;
}

bool DurableCell::canUnload() const {
  // One that the waker would load again at once stays, or its timer might never get a turn.
  return isIdle() && writesInFlight_ == 0 &&
         (books_ == nullptr ||
          (books_->ledger.outbox.size() == 0 && books_->ledger.wake() > home().tickTime()));
}

void DurableCell::unload() {
  unloading_ = true;
  beginStop();
}

void DurableCell::becameIdle() {
  if (writesInFlight_ == 0 && isEntity()) home().unloader().idle(*this);
}

bool DurableCell::finishWrites() {
  if (books_ != nullptr) {
    writeBooks();
    books_->courier.finish();
    books_->halt();
  }
  writable_ = false;
  return writesInFlight_ == 0;
}

void DurableCell::discard() {
  writable_ = snapshotting_ = false;
  books_.reset();
}

}  // namespace perdure::detail
