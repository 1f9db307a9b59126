#include "perdure/actor/detail/cell.hpp"

#include <fmt/format.h>

#include "perdure/actor/detail/cell_extras.hpp"
#include "perdure/actor/detail/cell_prefetch.hpp"
#include "perdure/actor/detail/failure.hpp"
#include "perdure/actor/detail/kind.hpp"
#include "perdure/actor/detail/shard.hpp"
#include "perdure/actor/detail/supervisor.hpp"
#include "perdure/core/detail/logger.hpp"
#include "perdure/core/detail/probe.hpp"

namespace perdure::detail {
namespace {

/// With this many handlers and outputs waiting for a write, the next message waits for it too.
constexpr std::uint32_t maxAwaitingWrites = 100'000;

[[gnu::noinline]] Error failureOf(const std::exception_ptr& exception) {
  try {
    std::rethrow_exception(exception);
  } catch (const KnownFailure& known) {
    return known.error();
  } catch (...) {
    return {ErrorCode::Unavailable, describe(exception)};
  }
}

Answer answerFor(Verdict verdict, std::string_view reason) {
  switch (verdict) {
    case Verdict::Rejected:
      return Answer({ErrorCode::Rejected, std::string(reason)});
    case Verdict::PartlyDone:
      return Answer({ErrorCode::OutcomeUnknown, std::string(reason)});
    case Verdict::Failed:
      return Answer({ErrorCode::Fenced, "its sender has moved to another node"});
    default:
      return {};
  }
}

[[gnu::noinline]] void answerUnhandled(Gate& gate, Envelope& delivery, std::string_view reason) {
  delivery.answer = answerFor(delivery.verdict, reason);
  delivery.answered = true;
  gate.pass(delivery);
}

[[gnu::cold, gnu::noinline]] void logEnd(const Handling& handling, const Answer& result,
                                         bool threw) {
  const char* success = threw ? "threw" : "done";
  handling.cell->shard().logger().debug(
      fmt::format("{}: {}", handling.describe(), result.error ? toString(*result.error) : success));
}

}  // namespace

[[gnu::noinline]] CellQueues& LazyQueues::make(const Shard& shard) {
  queues_ = std::make_unique<CellQueues>(lastTicket_, shard.requestMemory());
  return *queues_;
}

Cell::Cell(Shard& shard, std::shared_ptr<const Kind> kind, TargetPtr target)
    : shard_(shard), kind_(std::move(kind)), target_(std::move(target)) {}

Cell::~Cell() {
  invariant(lifecycle_.hasEnded() && tasks_.empty(), "a cell outlasts its incarnation");
  const CellQueues* queues = queues_.ifAny();
  invariant(queues == nullptr || (queues->mailbox.empty() && queues->gate.empty()),
            "every envelope has left a cell before it is destroyed");
}

[[gnu::noinline]] Cell::Extras& Cell::extras() {
  if (extras_ == nullptr) extras_ = std::make_unique<Extras>(*this);
  return *extras_;
}

void Cell::construct() { actor_ = kind_->construct(); }

Task<Result<void>> Cell::load() {
  construct();
  co_return {};
}

void Cell::lifeTimerExpired() { Supervisor(*this).timerExpired(); }

inline bool Cell::mayFreeQueues() const {
  const CellQueues* queues = queues_.ifAny();
  return shard_.savesMemory() && queues != nullptr && tasks_.empty() && queues->isClear();
}

bool Cell::isIdle() const {
  const CellQueues* queues = queues_.ifAny();
  return lifecycle_.isRunning() && tasks_.empty() &&
         (queues == nullptr || (queues->mailbox.empty() && queues->gate.empty())) &&
         (extras_ == nullptr || (extras_->timers.empty() && !extras_->joiners.anyoneWaits()));
}

void Cell::arrive(Envelope& envelope) {
  if (lifecycle_.hasFailed()) return envelope.refuse(*extras_->fault);
  if (envelope.type == Envelope::Type::Join) return extras().joiners.add(envelope);
  CellQueues& waiting = queues();
  waiting.mailbox.push(envelope, shard_.mailboxRules());
  if (tasks_.isTurnFree() && !waiting.waiters.holdMessages()) shard_.scheduler().schedule(*this);
}

void Cell::addNote(Envelope& note) {
  // Or a handler that starts a timer each time could keep its mailbox from ever emptying.
  if (lifecycle_.closing) return note.complete();
  queues().mailbox.pushNote(note);
  advance();
}

void Cell::advance() {
  if (!tasks_.isTurnFree()) return;
  const CellQueues* queues = queues_.ifAny();
  if ((queues != nullptr && queues->hasWork()) || !lifecycle_.isRunning() || lifecycle_.closing ||
      mayFreeQueues()) {
    shard_.scheduler().schedule(*this);
  } else if (tasks_.empty()) {
    becameIdle();
  }
}

[[gnu::flatten]] void Cell::run() {
  if (!tasks_.isTurnFree()) return;
  CellQueues& waiting = queues();
  if (WriteWait* handler = waiting.waiters.nextToResume(waiting.gate)) {
    waiting.waiters.resumed(*handler);
    CellPrefetch::nextHandlers(waiting.waiters);
    tasks_.giveTurn(*handler->handling);
    handler->wakeNow();
  } else if (!lifecycle_.isRunning()) {
    Supervisor(*this).step();
  } else if (!waiting.waiters.holdMessages()) {
    takeMessage(waiting);
  }
}

[[gnu::flatten]] void Cell::yieldTurn(WriteWait& wait) {
  invariant(tasks_.hasTurn(*wait.handling), "only the handler that has the turn yields it");
  queues().waiters.addYielded(wait);
  tasks_.takeTurnFrom(*wait.handling);
  advance();
}

[[gnu::flatten]] void Cell::wakeWaiters() {
  CellQueues& waiting = queues();
  waiting.waiters.wakeInPlace(waiting.gate);
  advance();
}

void Cell::takeMessage(CellQueues& queues) {
  if (!queues.mailbox.empty()) {
    if (queues.mailbox.refuseFront(shard_.mailboxRules())) return advance();
    // The next write that lands lets it go on.
    const std::uint32_t awaitingWrites = queues.gate.size() + queues.waiters.yieldedCount();
    if (awaitingWrites >= maxAwaitingWrites) return;
    if (awaitingWrites != 0 && !queues.gate.memory().hasRoom()) return;
    if (!mayTakeMessage()) return;
    Envelope& envelope = queues.mailbox.pop(shard_.mailboxRules());
    if (envelope.traits().isPlain)
      return handle(envelope);  // which advances when it yields or ends
    take(envelope);
  } else if (lifecycle_.closing) {
    return Supervisor(*this).stop();
  } else if (mayFreeQueues()) {
    queues_.free();
  }
  advance();
}

[[gnu::noinline]] void Cell::take(Envelope& envelope) {
  switch (envelope.type) {
    case Envelope::Type::Delivery:
      return takeDelivery(TrackedEnvelope::of(envelope));
    case Envelope::Type::KeyedAsk:
      return envelope.refuse(
          {ErrorCode::Invalid, name() + " is no PersistentActor, so it takes no idempotency key"});
    case Envelope::Type::Release:
      if (release(TrackedEnvelope::of(envelope))) return;
      probe<"delivery: a release covers a delivery that is still being handled">();
      // Full, unlike Unavailable, tells the sender that its destination is there.
      return envelope.refuse(
          {ErrorCode::Full, "a delivery that the release covers is still being handled"});
    case Envelope::Type::Stop:
      Supervisor(*this).stop();
      return envelope.complete();
    case Envelope::Type::Wake:
      return envelope.complete();
    case Envelope::Type::Timer:
      ActorTimers::taken(envelope);
      return handle(envelope);
    default:
      brokenInvariant("a cell knows what to do with each type of envelope in its mailbox");
  }
}

Inbox& Cell::inbox() {
  if (extras().inbox == nullptr) extras_->inbox = std::make_unique<Inbox>(Inbox::Memory::Fleeting);
  return *extras_->inbox;
}

bool Cell::release(TrackedEnvelope& release) {
  const Transmission& header = release.transmission;
  if (header.origin.epoch != 0) inbox().fence(header.origin);
  if (inbox().release(header.id) == Inbox::Released::NotYet) return false;
  release.complete();
  return true;
}

[[gnu::flatten]] void Cell::takeDelivery(TrackedEnvelope& delivery) {
  const Inbox::Judgement judgement = inbox().judge(delivery.transmission);
  if (!judgement.verdict) return handle(delivery, delivery.transmission.id);
  delivery.verdict = *judgement.verdict;
  if (delivery.verdict != Verdict::Deferred) shard_.counters().duplicates.add();
  // The receipt that this verdict rests on may not be durable yet, so it waits in the gate too.
  answerUnhandled(gate(), delivery, judgement.reason);
}

Handling& Cell::begin(Handling::Role role) {
  Handling& handling = role == Handling::Role::Message ? shard_.handlingPool().take(*this)
                                                       : *new Handling(*this, role);
  handling.ticketBefore = gate().issued();
  tasks_.add(handling);
  if (Handling::takesTurn(role)) {
    tasks_.giveTurn(handling);
    shard_.counters().handling.add();
  }
  return handling;
}

Handling& Cell::beginMessage(Envelope& request, const RawId& delivery) {
  invariant(lifecycle_.isRunning(), "an actor handles messages only while it is running");
  Handling& handling = begin(Handling::Role::Message);
  handling.request = &request;
  handling.weight = request.weight;
  gate().memory().take(handling.weight);
  handling.delivery = delivery;
  return handling;
}

void Cell::handle(Envelope& envelope, const RawId& delivery) {
  Handling& handling = beginMessage(envelope, delivery);
  const Handler* handler = kind_->handlerOf(envelope.body->type());
  if (handler == nullptr) [[unlikely]] {
    handler = decode(handling);
    if (handler == nullptr) return;
  }
  handling.message = std::move(envelope.body);
  handling.startNow([&] { return handler->invoke(*actor_, *handling.message, handling); });
}

[[gnu::noinline]] const Handler* Cell::decode(Handling& handling) {
  BodyPtr& body = handling.request->body;
  auto decoded = kind_->decode(std::move(body));
  const Handler* handler = decoded ? kind_->handlerOf((*decoded)->type()) : nullptr;
  if (handler != nullptr) {
    body = std::move(*decoded);
    return handler;
  }
  Error error = decoded ? Error(ErrorCode::Invalid, "its type is not in its protocol")
                        : std::move(decoded).error();
  error.message = fmt::format("{} cannot handle the message: {}", name(), error.message);
  if (handling.delivery.sequence != 0) {
    probe<"actor: a stored message cannot be decoded">();
    shard_.counters().unreadable.add();
    shard_.logger().error(error.message + "; it is kept, and tried again after a back-off");
  }
  finished(handling, Answer(std::move(error)), nullptr);
  return nullptr;
}

void Cell::finished(Handling& handling, Answer&& result, const std::exception_ptr& exception) {
  if (handling.role != Handling::Role::Message) [[unlikely]] {
    return otherTaskFinished(handling, std::move(result), exception);
  }
  shard_.counters().handled.add();
  if (shard_.logger().enabled(LogLevel::Debug)) logEnd(handling, result, exception != nullptr);
  if (exception) {
    failTask(handling, exception);
  } else if (extras_ != nullptr && lifecycle_.isRunning()) {
    extras_->restartPolicy.recovered();
  }
  if (!handling.hasResponder) answer(handling, std::move(result));
  endTask(handling);
}

[[gnu::noinline]] void Cell::otherTaskFinished(Handling& handling, Answer&& result,
                                               const std::exception_ptr& exception) {
  if (exception) result = Answer(failureOf(exception));
  Supervisor(*this).taskEnded(handling, result);
  endTask(handling);
}

[[gnu::noinline]] void Cell::failTask(Handling& handling, const std::exception_ptr& exception) {
  try {
    std::rethrow_exception(exception);
  } catch (const KnownFailure&) {
    if (handling.failure != nullptr || gate().failure() != nullptr) return;
  } catch (...) {  // NOLINT(bugprone-empty-catch): described below
  }
  Error error(
      handling.progress.firstWrite != 0 ? ErrorCode::OutcomeUnknown : ErrorCode::Unavailable,
      fmt::format("{} threw: {}", handling.describe(), describe(exception)));
  handling.fail(error);
  Supervisor(*this).fault(std::move(error), Blame::Actor);
}

void Cell::endTask(Handling& handling) {
  tasks_.oneEnded();
  gate().memory().giveBack(std::exchange(handling.weight, 0));
  if (HandlingPool& pool = shard_.handlingPool(); pool.wants(handling)) [[likely]] {
    shard_.counters().handling.add(-1);
    handling.clear();
    tasks_.takeTurnFrom(handling);
    pool.keep(handling);
  } else {
    if (handling.takesTurn()) shard_.counters().handling.add(-1);
    dispose(handling);
  }
  advance();
}

[[gnu::noinline]] void Cell::dispose(Handling& handling) {
  handling.retain();
  handling.destroyTask();
  handling.responderOwner = {};
  if (const auto early = std::move(handling.earlyAnswer)) answer(handling, std::move(*early));
  tasks_.takeTurnFrom(handling);
  if (handling.isShared()) {
    handling.release();
  } else {
    delete &handling;
  }
}

void Cell::respond(Handling& handling, Answer&& result) {
  if (handling.running() && defersAnswer(handling, result)) {
    handling.earlyAnswer = std::make_unique<Answer>(std::move(result));
  } else {
    answer(handling, std::move(result));
  }
}

std::uint64_t Cell::firstWriteOf(const Handling& handling) {
  // Any later handler may have done the work that a Responder stands for.
  const bool anyWrite = handling.hasResponder && gate().issued() > handling.ticketBefore;
  return anyWrite ? handling.ticketBefore + 1 : handling.progress.firstWrite;
}

void Cell::answer(Handling& handling, Answer&& result) {
  invariant(handling.request != nullptr, "a message is answered once");
  Envelope& request = *handling.request;
  request.answer = std::move(result);
  if (handling.failure != nullptr) request.answer = Answer(*handling.failure);
  if (!request.traits().isPlain) {
    conclude(handling, request);
  } else if (request.answer.error != nullptr || handling.progress.fixedVerdict != nullptr) {
    fitToWrites(request.answer, handling.progress);
  }
  handling.request = nullptr;
  request.answered = true;
  Gate& output = gate();
  if (output.isOpen()) return request.complete();
  request.firstWrite = firstWriteOf(handling);
  output.pass(request);
}

[[gnu::noinline]] void Cell::conclude(Handling& handling, Envelope& request) {
  const Error* error = request.answer.error.get();
  if (request.type != Envelope::Type::Delivery) {
    if (error == nullptr) return;
    return shard_.logger().warning(
        fmt::format("{} failed on a timer: {}", handling.describe(), toString(*error)));
  }
  // A plain actor makes no writes, and keeps its receipts in memory.
  request.answer.value = nullptr;
  const Conclusion conclusion = decide(Ended{.answer = classify(request.answer)});
  request.verdict = conclusion.verdict;
  if (conclusion.action == Conclusion::Action::Consume) {
    inbox().consume(handling.delivery);
    if (error != nullptr) inbox().remember(handling.delivery, conclusion.verdict, error->message);
  }
  inbox().close(handling.delivery);
}

void Cell::startTask(Handling::Role role, Task<Result<void>> task) {
  invariant(!Handling::takesTurn(role),
            "only the cell's own job starts a task that takes the turn");
  if (lifecycle_.hasEnded() || (role == Handling::Role::Background && lifecycle_.isEnding()))
    return;
  if (actor_ == nullptr) return extras().earlyTasks.push_back(std::move(task));
  Handling* responderOwner = PendingReply::carriedBy(TaskAccess::handle(task).address(), *target_);
  Handling& handling = begin(role);
  handling.responderOwner = HandlingRef(responderOwner);
  if (const Handling* starter = ownHandling()) handling.ahead = starter->ahead;
  handling.start(invocationOf<void>(std::move(task)));
}

void Cell::startTimer(std::string_view key, Duration delay, BodyPtr message) {
  if (!lifecycle_.isEnding()) extras().timers.start(*this, key, delay, std::move(message));
}

void Cell::cancelTimer(std::string_view key) {
  if (extras_ != nullptr) extras_->timers.cancel(key);
}

}  // namespace perdure::detail
