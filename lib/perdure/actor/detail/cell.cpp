#include "perdure/actor/detail/cell.hpp"

#include <fmt/format.h>

#include "perdure/actor/detail/cell_extras.hpp"
#include "perdure/actor/detail/failure.hpp"
#include "perdure/actor/detail/kind.hpp"
#include "perdure/actor/detail/shard.hpp"
#include "perdure/core/detail/logger.hpp"

namespace perdure::detail {
namespace {

/// With this many handlers and outputs waiting for a write, the next message waits for it too.
constexpr std::uint32_t maxAwaitingWrites = 100'000;

bool anyoneWaits(const List<Envelope>& joiners) {
  for (const Envelope* each = joiners.front(); each != nullptr; each = joiners.after(*each)) {
    if (!each->abandoned.load(std::memory_order_relaxed)) return true;
  }
  return false;
}

/// Looks at two others for each that it adds, so that those who gave up cannot pile up.
[[gnu::noinline]] void addJoiner(List<Envelope>& joiners, Envelope& joiner) {
  for (int count = 0; count < 2 && !joiners.empty(); ++count) {
    Envelope& other = *joiners.popFront();
    if (other.abandoned.load(std::memory_order_relaxed)) {
      other.refuse({ErrorCode::Cancelled, "its sender stopped waiting"});
    } else {
      joiners.pushBack(other);
    }
  }
  joiners.pushBack(joiner);
}

void prefetchWriters(const List<WriteWait>& writers) {
  writers.prefetchFront([](const WriteWait& each) { prefetch(&each, sizeof each); },
                        [](const WriteWait& each) { prefetch(each.handling, sizeof(Handling)); },
                        [](const WriteWait& each) { each.handling->prefetchParts(); });
}

[[gnu::noinline]] Error failureOf(const std::exception_ptr& exception) {
  try {
    std::rethrow_exception(exception);
  } catch (const KnownFailure& known) {
    return known.error();
  } catch (...) {
    return {ErrorCode::Unavailable, describe(exception)};
  }
}

[[gnu::noinline]] Answer answerFor(Verdict verdict, std::string_view reason) {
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

[[gnu::cold, gnu::noinline]] void logEnd(const Handling& handling, const Answer& result,
                                         bool threw) {
  const char* success = threw ? "threw" : "done";
  handling.cell->shard().logger().debug(
      fmt::format("{}: {}", handling.describe(), result.error ? toString(*result.error) : success));
}

}  // namespace

Cell::Cell(Shard& shard, std::shared_ptr<const Kind> kind, TargetPtr target)
    : shard_(shard), kind_(std::move(kind)), target_(std::move(target)) {}

Cell::~Cell() = default;

[[gnu::noinline]] Cell::Extras& Cell::extras() {
  if (extras_ == nullptr) extras_ = std::make_unique<Extras>(*this);
  return *extras_;
}

[[gnu::noinline]] Cell::Desk& Cell::openDesk() {
  desk_ = std::make_unique<Desk>(tickets_);
  return *desk_;
}

inline bool Cell::mayGiveDeskBack() const {
  return shard_.isCrowded() && desk_ != nullptr && handlings_.empty() && desk_->isClear();
}

bool Cell::isIdle() const {
  return phase_ == Phase::Running && handlings_.empty() &&
         (desk_ == nullptr || (desk_->mailbox.empty() && desk_->gate.empty())) &&
         (extras_ == nullptr || (extras_->timers.empty() && !anyoneWaits(extras_->joiners)));
}

void Cell::arrive(Envelope& envelope) {
  if (phase_ == Phase::Failed) return envelope.refuse(*extras_->fault);
  if (envelope.type == Envelope::Type::Join) return addJoiner(extras().joiners, envelope);
  Desk& busy = desk();
  busy.mailbox.push(envelope, shard_.mailboxRules());
  if (turn_ == nullptr && busy.holds == 0) shard_.scheduler().schedule(*this);
}

void Cell::remind(Envelope& note) {
  if (closing_) return note.complete();  // or a handler could keep its mailbox from emptying
  desk().mailbox.pushNote(note);
  advance();
}

void Cell::advance() {
  if (turn_ != nullptr) return;
  const bool ready = desk_ != nullptr && (desk_->readyWriter() != nullptr ||
                                          (desk_->holds == 0 && !desk_->mailbox.empty()));
  if (ready || phase_ != Phase::Running || closing_ || mayGiveDeskBack()) {
    shard_.scheduler().schedule(*this);
  } else if (handlings_.empty()) {
    becameIdle();
  }
}

[[gnu::flatten]] void Cell::run() {
  if (turn_ != nullptr) return;
  Desk& busy = desk();
  if (WriteWait* writer = busy.readyWriter()) {
    writer->unlink();
    prefetchWriters(busy.writers);
    --busy.yielded;
    busy.holds -= writer->holdsMessages ? 1 : 0;
    turn_ = writer->handling;
    writer->wakeNow();
  } else if (phase_ != Phase::Running) {
    live();
  } else if (busy.holds == 0) {
    takeMessage(busy);
  }
}

[[gnu::flatten]] void Cell::yieldTurn(WriteWait& wait) {
  Desk& busy = desk();
  wait.joinQueue(busy.writers);
  ++busy.yielded;
  busy.holds += wait.holdsMessages ? 1 : 0;
  turn_ = nullptr;
  advance();
}

[[gnu::flatten]] void Cell::wakeWaiters() {
  Desk& busy = desk();
  while (!busy.waiters.empty() && busy.gate.isDecided(busy.waiters.front()->ticket)) {
    busy.waiters.popFront()->wake();
  }
  advance();
}

void Cell::prefetchStep(unsigned step) const {
  const Handling* handling = handlings_.front();
  if (step == 0) {
    prefetch(desk_.get(), sizeof(Desk));
    prefetch(target_.get(), usualTargetSize);
    prefetch(actor_.get(), sizeof(ActorBase) + 32);
    prefetch(handling, sizeof(Handling));
  } else if (step == 1 && handling != nullptr) {
    handling->prefetchParts();
    shard_.prefetchBucket(hash());
  } else if (handling != nullptr && handling->request != nullptr) {
    handling->request->prefetchSender(step - 2);
  }
}

void Cell::takeMessage(Desk& busy) {
  if (!busy.mailbox.empty()) {
    if (busy.gate.size() + busy.yielded >= maxAwaitingWrites || !mayTakeMessage()) return;
    Envelope& envelope = *busy.mailbox.pop(shard_.mailboxRules());
    const bool plain = envelope.type <= Envelope::Type::Ask;
    if (plain) return handle(envelope);  // which advances when the turn is free again
    take(envelope);
  } else if (closing_) {
    return beginStop();
  } else if (mayGiveDeskBack()) {
    // Only here, at the top of a job, can no caller be using it.
    tickets_ = busy.gate.issued();
    desk_.reset();
  }
  advance();
}

[[gnu::noinline]] void Cell::take(Envelope& envelope) {
  switch (envelope.type) {
    case Envelope::Type::Delivery:
      return takeDelivery(static_cast<TrackedEnvelope&>(envelope));
    case Envelope::Type::Release:
      return release(static_cast<TrackedEnvelope&>(envelope));
    case Envelope::Type::Stop:
      beginStop();
      [[fallthrough]];
    case Envelope::Type::Wake:
      return envelope.complete();
    case Envelope::Type::Timer:
      static_cast<ActorTimer&>(envelope).forget();
      [[fallthrough]];
    default:
      return handle(envelope);
  }
}

Inbox& Cell::inbox() {
  if (extras().inbox == nullptr) extras_->inbox = std::make_unique<Inbox>(Inbox::Memory::Fleeting);
  return *extras_->inbox;
}

Error Cell::releaseTooEarly() {
  return {ErrorCode::Unavailable, "a delivery that the release covers is still being handled"};
}

void Cell::release(TrackedEnvelope& tracked) {
  const Transmission& header = tracked.transmission;
  if (header.origin.epoch != 0) inbox().fence(header.origin);
  const bool taken = inbox().release(header.id) != Inbox::Released::NotYet;
  taken ? tracked.complete() : tracked.refuse(releaseTooEarly());
}

[[gnu::flatten]] void Cell::takeDelivery(TrackedEnvelope& tracked) {
  const Inbox::Judgement judgement = inbox().judge(tracked.transmission);
  if (!judgement.verdict) return handle(tracked, tracked.transmission.id);
  tracked.verdict = *judgement.verdict;
  if (tracked.verdict != Verdict::Deferred) shard_.counters().duplicates.add();
  answerUnhandled(tracked, answerFor(tracked.verdict, judgement.reason));
}

[[gnu::noinline]] void Cell::answerUnhandled(Envelope& envelope, Answer&& answer) {
  envelope.answer = std::move(answer);
  envelope.answered = true;
  gate().pass(envelope);
}

Handling& Cell::begin(Handling::Role role) {
  Handling& handling = role == Handling::Role::Message ? shard_.spareHandlings().take(*this)
                                                       : *new Handling(*this, role);
  handling.ticketBefore = gate().issued();
  handlings_.pushBack(handling);
  ++running_;
  if (Handling::takesTurn(role)) {
    turn_ = &handling;
    shard_.counters().handling.add();
  }
  return handling;
}

Handling& Cell::beginMessage(Envelope& request) {
  Handling& handling = begin(Handling::Role::Message);
  handling.request = &request;
  return handling;
}

void Cell::handle(Envelope& envelope, const RawId& delivery) {
  Handling& handling = beginMessage(envelope);
  handling.delivery = delivery;
  const Handler* handler = kind_->handlerFor(*envelope.body);
  if (handler == nullptr || envelope.body->type() == nullptr) [[unlikely]] {
    handler = decode(handling);
    if (handler == nullptr) return;
  }
  handling.message = std::move(envelope.body);
  handling.startNow([&] { return handler->invoke(*actor_, *handling.message, handling); });
}

[[gnu::noinline]] const Handler* Cell::decode(Handling& handling) {
  BodyPtr& body = handling.request->body;
  auto decoded = kind_->decode(std::move(body));
  const Handler* handler = decoded ? kind_->handlerFor(**decoded) : nullptr;
  if (handler != nullptr) {
    body = std::move(*decoded);
    return handler;
  }
  Error error = decoded ? Error(ErrorCode::Invalid, "its type is not in its protocol")
                        : std::move(decoded).error();
  error.message = fmt::format("{} cannot handle the message: {}", name(), error.message);
  if (handling.delivery.sequence != 0) {
    shard_.counters().unreadable.add();
    shard_.logger().error(error.message + "; it is kept, and tried again after a back-off");
  }
  finished(handling, Answer(std::move(error)), nullptr);
  return nullptr;
}

void Cell::finished(Handling& handling, Answer&& result, const std::exception_ptr& exception) {
  if (handling.role != Handling::Role::Message) {
    if (exception) result = Answer(failureOf(exception));
    lifeTaskEnded(handling, result);
    return endTask(handling);
  }
  shard_.counters().handled.add();
  if (shard_.logger().enabled(LogLevel::Debug)) logEnd(handling, result, exception != nullptr);
  if (exception) {
    failTask(handling, exception);
  } else if (extras_ != nullptr && phase_ == Phase::Running) {
    extras_->restarts = extras_->blamedRestarts = 0;
  }
  if (!handling.hasResponder) answer(handling, std::move(result));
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
  fault(std::move(error), Blame::Actor);
}

void Cell::endTask(Handling& handling) {
  --running_;
  if (handling.takesTurn()) shard_.counters().handling.add(-1);
  if (SpareHandlings& spares = shard_.spareHandlings(); handling.isReusable() && spares.hasRoom())
      [[likely]] {
    handling.clear();
    if (turn_ == &handling) turn_ = nullptr;
    handling.unlink();
    spares.keep(handling);
  } else {
    dispose(handling);
  }
  advance();
}

[[gnu::noinline]] void Cell::dispose(Handling& handling) {
  handling.retain();
  handling.destroyTask();
  handling.principal = {};
  if (const auto early = std::move(handling.earlyAnswer)) answer(handling, std::move(*early));
  if (turn_ == &handling) turn_ = nullptr;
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
  Envelope& request = *handling.request;
  request.answer = handling.failure != nullptr ? Answer(*handling.failure) : std::move(result);
  if (request.type >= Envelope::Type::Delivery) {
    conclude(handling, request);
  } else if (request.answer.error != nullptr || handling.progress.ruling != nullptr) {
    fitToWrites(request.answer, handling.progress);
  }
  handling.request = nullptr;
  request.firstWrite = firstWriteOf(handling);
  request.answered = true;
  gate().pass(request);
}

[[gnu::noinline]] void Cell::conclude(Handling& handling, Envelope& request) {
  const Error* error = request.answer.error.get();
  if (request.type != Envelope::Type::Delivery) {
    if (error == nullptr) return;
    return shard_.logger().warning(
        fmt::format("{} failed on a timer: {}", handling.describe(), toString(*error)));
  }
  request.answer.value = nullptr;
  if (error == nullptr || error->code == ErrorCode::Rejected) {
    inbox().consume(handling.delivery);
    if (error != nullptr) inbox().remember(handling.delivery, Verdict::Rejected, error->message);
    request.verdict = error == nullptr ? Verdict::Confirmed : Verdict::Rejected;
  }
  inbox().close(handling.delivery);
}

void Cell::runBeside(Handling::Role role, Task<Result<void>> task) {
  if (phase_ >= Phase::Resting || (role == Handling::Role::Background && isEnding())) return;
  if (actor_ == nullptr) return extras().earlyTasks.push_back(std::move(task));
  Handling* principal = PendingReply::carriedBy(TaskAccess::handle(task).address(), *target_);
  Handling& handling = begin(role);
  handling.principal = HandlingRef(principal);
  handling.start(invocationOf<void>(std::move(task)));
}

void Cell::startTimer(std::string_view key, Duration delay, BodyPtr message) {
  if (isEnding()) return;
  const std::string kept(key);  // it may point into the message that is cancelled
  cancelTimer(kept);
  auto* timer = new ActorTimer(*this, extras().timers, kept, std::move(message));
  shard_.scheduler().startTimer(*timer, delay);
}

void Cell::cancelTimer(std::string_view key) {
  if (extras_ == nullptr) return;
  const auto place = extras_->timers.find(key);
  if (place != extras_->timers.end()) delete place->second;
}

}  // namespace perdure::detail
