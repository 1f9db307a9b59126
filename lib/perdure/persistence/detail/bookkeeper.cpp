#include "perdure/persistence/detail/bookkeeper.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "perdure/persistence/detail/durable_cell.hpp"
#include "perdure/persistence/detail/durable_shard.hpp"

namespace perdure::detail {
namespace {

constexpr std::size_t maxReleasesPutOff = 256;
constexpr Duration releaseDelay = std::chrono::seconds(1);
constexpr std::size_t maxReasonSize = std::size_t{64} << 10;

}  // namespace

Bookkeeper::Bookkeeper(DurableCell& cell, std::uint64_t lastRecord)
    : ledger(lastRecord), courier(cell, ledger.outbox), alarm(cell, ledger.agenda), cell_(cell) {}

std::string& Bookkeeper::frames() const { return cell_.home().committer().batch().frames.ledger; }

void Bookkeeper::recovered() {
  courier.resume();
  alarm.set();
}

void Bookkeeper::halt() {
  courier.halt();
  alarm.halt();
  releaseTimer_.cancelTimer();
}

RawId Bookkeeper::nextId() {
  if (lastId_.sequence == 0) {
    // Each id takes a record, so this is above every id of an earlier incarnation.
    lastId_.sequence = ledger.log.last();
    for (std::uint64_t& word : lastId_.token) word = cell_.shard().scheduler().random().next();
  }
  ++lastId_.sequence;
  return lastId_;
}

[[gnu::noinline]] Result<void> Bookkeeper::checkLimits(const Draft& draft) {
  const std::size_t limit = courier.options().maxUnconfirmed;
  if (std::max(ledger.outbox.size(), ledger.agenda.all().size()) + draft.records().size() <=
      limit) {
    return {};
  }
  std::map<std::string_view, std::size_t, std::less<>,
           PoolAllocator<std::pair<const std::string_view, std::size_t>>>
      added;
  std::size_t timers = ledger.agenda.all().size();
  for (const Draft::PendingRecord& record : draft.records()) {
    const Instruction& instruction = *record.instruction;
    const bool known = ledger.agenda.find(instruction.key) != nullptr;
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

[[gnu::noinline]] void Bookkeeper::writePutOff() {
  courier.writeSettled(ledger, frames());
  if (releases_.empty()) return;
  for (const RawId& upTo : releases_) ledger.writeReleased(upTo, frames());
  releases_.clear();
  releaseTimer_.cancelTimer();
}

[[gnu::noinline]] void Bookkeeper::consume(const Envelope& request) {
  if (request.type == Envelope::Type::Delivery) {
    const RawId& id = static_cast<const Parcel&>(request).transmission.id;
    ledger.log.write(ledger.inbox.consume(id), frames());
  } else if (request.type == Envelope::Type::Hook) {
    courier.retire(static_cast<const Courier::Hook&>(request));
    courier.writeSettled(ledger, frames());
  } else if (const Appointment* appointment = alarm.find(request)) {
    unschedule(appointment->key);
  }
}

void Bookkeeper::reject(const RawId& id, std::string_view reason) {
  ledger.log.write(ledger.inbox.reject(id, reason.substr(0, maxReasonSize)), frames());
}

void Bookkeeper::unschedule(std::string_view key) {
  if (ledger.agenda.find(key) == nullptr) return;
  ledger.writeUnscheduled(key, frames());
  ledger.agenda.remove(key);
  alarm.set();
}

[[gnu::noinline]] void Bookkeeper::carryOut(const Draft& draft, std::uint64_t ticket) {
  if (draft.records().empty()) return;
  DurableShard& shard = cell_.home();
  for (const Draft::PendingRecord& record : draft.records()) {
    const Instruction& instruction = *record.instruction;
    if (record.schema != nullptr) shard.rememberSchema(*record.schema);
    switch (instruction.action) {
      case Instruction::Action::Deliver: {
        Outgoing& delivery = ledger.outbox.add(instruction.destination->address(), nextId(),
                                               record.schema->fingerprint(), shard.tickTime(),
                                               draft.payloadOf(record));
        delivery.ticket = ticket;
        ledger.log.write(delivery, frames());
        courier.added(delivery, instruction.destination);
        break;
      }
      case Instruction::Action::Schedule:
        ledger.log.write(ledger.agenda.set(instruction.key, nextId(), instruction.due,
                                           record.schema->fingerprint(), draft.payloadOf(record)),
                         frames());
        alarm.set();
        break;
      case Instruction::Action::Abandon:
        courier.abandon(instruction.delivery, ticket);
        break;
      case Instruction::Action::Unschedule:
        unschedule(instruction.key);
        break;
      case Instruction::Action::Event:
      case Instruction::Action::AllowWhenFull:
        break;
    }
  }
  courier.writeSettled(ledger, frames());
}

void Bookkeeper::retry(const Envelope& request) {
  if (request.type == Envelope::Type::Hook) {
    courier.retry(static_cast<const Courier::Hook&>(request));
  } else if (request.type == Envelope::Type::Appointment) {
    alarm.retry(request, courier.options().redeliverAfter);
  }
}

void Bookkeeper::release(const RawId& upTo) {
  if (!ledger.inbox.release(upTo)) return;
  releases_.push_back(upTo);
  if (releases_.size() >= maxReleasesPutOff) return writeReleases();
  if (!releaseTimer_.pending()) cell_.shard().scheduler().startTimer(releaseTimer_, releaseDelay);
}

void Bookkeeper::writeReleases() { cell_.writeBooks(); }

}  // namespace perdure::detail
