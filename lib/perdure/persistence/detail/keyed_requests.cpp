#include "perdure/persistence/detail/keyed_requests.hpp"

#include <fmt/format.h>

#include "perdure/actor/actor_ref.hpp"
#include "perdure/core/detail/logger.hpp"
#include "perdure/core/detail/probe.hpp"
#include "perdure/persistence/detail/durable_cell.hpp"
#include "perdure/persistence/detail/durable_shard.hpp"
#include "perdure/persistence/detail/ledger_manager.hpp"

namespace perdure::detail {
namespace {

/// It leaves room in one record for the key.
constexpr std::size_t maxKeptReplySize = maxRecordSize - 1024;
constexpr std::size_t maxKeptErrorSize = std::size_t{64} << 10U;
constexpr std::size_t maxWaitingRepeats = 1024;

}  // namespace

KeyedRequests::~KeyedRequests() {
  for (auto& [key, first] : running_) {
    while (Envelope* repeat = first.repeats.popFront()) {
      repeat->refuse({ErrorCode::OutcomeUnknown,
                      "its receiver ended before it answered the first request with this key"});
    }
  }
}

bool KeyedRequests::prepare(const Envelope& request) {
  const Token& key = KeyedBody::of(request).key;
  return running_.contains(key) || keeper_.lookUp(key);
}

void KeyedRequests::answer(Envelope& request, Answer answer) {
  request.answer = std::move(answer);
  request.answered = true;
  cell_.gate().pass(request);
}

bool KeyedRequests::admit(Envelope& request) {
  const KeyedBody& body = KeyedBody::of(request);
  const MessagePrint message = MessagePrint::of(body.written, body.bytes.view());
  const auto reused = [&] {
    return Answer(keyReused(
        fmt::format("give this {} to {} a key of its own", body.written.name(), cell_.name())));
  };
  if (const auto first = running_.find(body.key); first != running_.end()) {
    if (first->second.message.matches(message)) {
      await(first->second, request);
    } else {
      answer(request, reused());
    }
    return false;
  }
  KeyKeeper::Found found = keeper_.takeFound(body.key);
  if (!found) {
    answer(request, Answer(std::move(found).error()));
  } else if (std::optional<KeyReads::Known>& known = *found) {
    probe<"keys: a repeat gets a stored answer">();
    cell_.shard().counters().duplicates.add();
    answer(request, known->message.matches(message) ? std::move(known->answer) : reused());
  } else {
    running_[body.key].message = message;
    return true;
  }
  return false;
}

void KeyedRequests::await(Running& first, Envelope& repeat) {
  probe<"keys: a repeat comes while the first is being handled">();
  cell_.shard().counters().duplicates.add();
  repeat.body = nullptr;
  first.repeats.pushBack(repeat);
  if (++first.repeatCount <= maxWaitingRepeats) return;
  // The oldest is the likeliest to have been given up.
  --first.repeatCount;
  first.repeats.popFront()->refuse(
      {ErrorCode::OutcomeUnknown,
       fmt::format("{} later repeats wait for the first request with this key",
                   maxWaitingRepeats)});
}

void KeyedRequests::consume(const Handling& served) {
  const Token& key = served.delivery.token;
  Running& running = running_.at(key);
  running.receipt = keeper_.append({.key = key, .message = running.message});
}

const Schema* KeyedRequests::describe(Answer& answer, KeyRecord& record, std::string& buffer) {
  record.outcome = KeyRecord::Outcome::Done;
  if (answer.value != nullptr) {
    const Result<void> encoded = answer.value->encode(buffer);
    if (encoded && buffer.size() <= maxKeptReplySize) {
      const Schema* type = answer.value->schema();
      record.outcome = KeyRecord::Outcome::Reply;
      record.type = type->fingerprint();
      record.payload = buffer;
      return type;
    }
    answer = Answer(partlyDone("it was handled, but its reply cannot be stored: " +
                               (encoded ? fmt::format("it has {} bytes, and the limit is {}",
                                                      buffer.size(), maxKeptReplySize)
                                        : encoded.error().message)));
  }
  if (Error* error = answer.error.get()) {
    error->message.resize(std::min(error->message.size(), maxKeptErrorSize));
    record.outcome = KeyRecord::Outcome::Error;
    record.type = static_cast<std::uint64_t>(error->code);
    record.payload = error->message;
  }
  return nullptr;
}

void KeyedRequests::store(const Running& running, const KeyRecord& record,
                          const Schema* replyType) {
  if (replyType != nullptr) cell_.durableShard().batcher().batch().addType(*replyType);
  if (running.receipt.number != 0 && keeper_.replace(running.receipt, record)) return;
  keeper_.append(record);
  cell_.writeLedger();
}

void KeyedRequests::conclude(Handling& handling, Envelope& request) {
  auto entry = running_.extract(handling.delivery.token);
  Running& running = entry.mapped();
  Answer& result = request.answer;
  if (result.error != nullptr || handling.progress.fixedVerdict != nullptr) {
    fitToWrites(result, handling.progress);
  }
  const bool consumed = handling.progress.effect != 0;
  const bool failed = classify(result) == Ended::Answer::OtherError;
  if (consumed && failed && cell_.isStoring()) {
    probe<"keys: a request is partly done">();
    result = Answer(partlyDone(result.error->message));
    cell_.shard().logger().error(fmt::format("{}: {}", handling.describe(), result.error->message));
  } else if (failed && isPartlyDone(*result.error)) {
    // It is passed on from another keyed request, and says nothing final about this one.
    result.error->message.insert(0, "its handler was told that ");
  }

  // An answer that is not stored could differ from that of a repeat, so it is not given.
  bool stores = consumed || !failed;
  if (stores && !cell_.isStoring()) {
    stores = false;
    if (!failed) {
      result = Answer({consumed ? ErrorCode::OutcomeUnknown : ErrorCode::Unavailable,
                       cell_.name() + " ended before it had stored its answer"});
    }
  } else if (stores && !consumed) {
    if (auto room = cell_.durableShard().journal().checkRoom(); !room) {
      stores = false;
      result = Answer(std::move(room).error());
      fitToWrites(result, handling.progress);
    }
  }
  KeyRecord record{.key = entry.key(), .message = running.message};
  std::string buffer;
  const Schema* replyType = describe(result, record, buffer);
  if (stores) store(running, record, replyType);

  while (Envelope* repeat = running.repeats.popFront()) {
    repeat->firstWrite = cell_.firstWriteOf(handling);
    answer(*repeat, answerIn(record, replyType));
  }
}

bool KeyedRequests::runsAhead(const WriteWait& wait) {
  Handling* task = cell_.ownHandling();
  const Handling* served = task != nullptr && task->isCurrentFiber() ? task->served() : nullptr;
  if (served == nullptr || served->request->type != Envelope::Type::KeyedAsk) return false;
  const WriteProgress& progress = served->progress;
  if (progress.effect == 0 || wait.ticket < progress.effect || progress.stretch == 0 ||
      progress.stretch != current.fiber->stretch()) {
    return false;
  }
  task->ahead = true;
  if (wait.holdsMessages && task->takesTurn()) heldUntil_ = wait.ticket;
  return true;
}

bool KeyedRequests::holdsMessages() const { return !cell_.gate().isDecided(heldUntil_); }

void KeyedRequests::purged() {
  keeper_.dropAll();
  for (auto& [key, running] : running_) {
    if (running.receipt.number == 0) continue;
    running.receipt = keeper_.append({.key = key, .message = running.message});
  }
}

}  // namespace perdure::detail
