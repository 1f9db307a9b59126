#include "perdure/actor/detail/handling.hpp"

#include "perdure/actor/detail/cell.hpp"

namespace perdure::detail {
namespace {

Task<void> rethrowLater(std::exception_ptr exception) {
  std::rethrow_exception(exception);
  co_return;
}

}  // namespace

HandlingRef::HandlingRef(Handling* handling) : handling_(handling) {
  if (handling != nullptr) handling->retain();
}

void HandlingRef::LetGo::operator()(Handling* handling) const { handling->release(); }

[[gnu::noinline]] Invocation Handling::throwing(std::exception_ptr exception) {
  return invocationOf<void>(rethrowLater(std::move(exception)));
}

bool Handling::blocks(const Target& target) const {
  return cell != nullptr && takesTurn() && running() && target.hash() == cell->hash() &&
         target.router() == cell->target()->router() &&
         target.address() == cell->target()->address();
}

void Handling::start(Invocation invocation) {
  fiber_->invocation = invocation;
  fiber_->start(invocation.coroutine);
}

[[gnu::flatten]] void Handling::Root::finished() {
  auto& handling = static_cast<Handling&>(*scope());
  std::exception_ptr exception;
  Answer answer = [&] {
    try {
      return invocation.outcome(invocation.coroutine);
    } catch (...) {
      exception = std::current_exception();
      return Answer();
    }
  }();
  handling.cell->finished(handling, std::move(answer), exception);
}

void Handling::emit(Envelope& envelope) {
  if (failure != nullptr) {
    envelope.refuse(
        {ErrorCode::Unavailable, "not sent, as its sender failed: " + failure->message});
  } else if (cell != nullptr) {
    cell->gate().pass(envelope);
  } else {
    route(envelope);
  }
}

void Handling::respond(Answer answer) {
  if (cell != nullptr) return cell->respond(*this, std::move(answer));
  invariant(request != nullptr, "a Responder that outlives its incarnation still answers once");
  Envelope& envelope = *std::exchange(request, nullptr);
  if (failure != nullptr) answer = Answer(*failure);
  if (envelope.type == Envelope::Type::Delivery || envelope.type == Envelope::Type::KeyedAsk) {
    return envelope.refuse({ErrorCode::OutcomeUnknown, "its receiver stopped before it answered"});
  }
  envelope.answer = std::move(answer);
  if (envelope.answer.error != nullptr || progress.fixedVerdict != nullptr) {
    fitToWrites(envelope.answer, progress);
  }
  envelope.complete();
}

Task<void> Handling::catchUp() {
  if (cell != nullptr) co_await cell->awaitWrites();
  ahead = false;
}

void Handling::noteCutShort() {
  if (failure == nullptr && (cell == nullptr || cell->gate().failure() != nullptr)) {
    progress.cutShort = true;
  }
}

void Handling::dropResponder(std::string why) {
  noteCutShort();
  // Any later task may have done the work that the Responder stood for.
  const bool wrote = cell != nullptr ? cell->firstWriteOf(*this) != 0 : progress.firstWrite != 0;
  respond(Answer({wrote ? ErrorCode::OutcomeUnknown : ErrorCode::Unavailable, std::move(why)}));
}

[[gnu::noinline]] void fitToWrites(Answer& answer, const WriteProgress& progress) {
  if (const FixedVerdict* fixedVerdict = progress.fixedVerdict.get()) {
    const bool rejected = fixedVerdict->verdict == Verdict::Rejected;
    answer =
        Answer({rejected ? ErrorCode::Rejected : ErrorCode::OutcomeUnknown, fixedVerdict->reason});
    return;
  }
  invariant(answer.error != nullptr, "only an error or a fixed verdict changes an answer");
  Error& error = *answer.error;
  const bool noted = error.code == ErrorCode::Rejected && progress.effect == 0;
  if (progress.firstWrite == 0 || noted || mayHaveTakenEffect(error.code)) return;
  error = {ErrorCode::OutcomeUnknown, "the handler failed after a write: " + toString(error)};
}

[[gnu::noinline]] void Handling::fail(Error error) {
  if (failure == nullptr) failure = std::make_unique<Error>(std::move(error));
}

[[gnu::noinline]] std::string Handling::describe() const {
  if (cell == nullptr) return "a task of an actor that has ended";
  std::string text = cell->name();
  if (message != nullptr && !message->type()->name.empty()) {
    text.append(" handling ").append(message->type()->name);
  }
  return role == Role::Background ? text + " in the background" : text;
}

[[gnu::noinline]] void Handling::unused() {
  Cell* owner = cell;
  delete this;
  if (owner != nullptr) owner->advance();
}

}  // namespace perdure::detail
