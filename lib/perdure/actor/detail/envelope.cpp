#include "perdure/actor/detail/envelope.hpp"

#include <optional>

#include "perdure/actor/detail/handling.hpp"
#include "perdure/actor/detail/router.hpp"
#include "perdure/actor/detail/shard.hpp"

namespace perdure::detail {
namespace {

/// The `tell` that this thread is in.
struct Telling {
  const TellEnvelope* letter = nullptr;
  std::unique_ptr<Error> refusal;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local Telling* telling = nullptr;

}  // namespace

[[gnu::noinline]] void Envelope::refuse(Error error) {
  answer = Answer(std::move(error));
  verdict = Verdict::Failed;
  complete();
}

[[gnu::flatten]] void Envelope::run() {
  Shard* shard = Shard::here();
  if (shard == nullptr) return drop();
  if (inTransit) [[unlikely]] {
    inTransit = false;
    shard->router()->arrived(shard->index(), weight);
  }
  shard->arrive(*this);
}

void Envelope::drop() { refuse(systemStopped()); }

TellEnvelope::TellEnvelope(TargetPtr to, BodyPtr message)
    : Envelope(Type::Tell, std::move(to), std::move(message)),
      name_(body->type() != nullptr ? body->type()->name : body->schema()->name()) {}

[[gnu::flatten]] Result<void> TellEnvelope::tell(const TargetPtr& to, BodyPtr message) {
  if (const Error* defect = defectOf(to)) return fail(*defect);
  auto* letter = new TellEnvelope(to, std::move(message));
  Telling call{letter, nullptr};
  Telling* outer = std::exchange(telling, &call);
  post(*letter);
  telling = outer;
  if (call.refusal) return fail(std::move(*call.refusal));
  return {};
}

[[gnu::flatten]] void TellEnvelope::completed() {
  if (answer.error != nullptr) reportFailure();
  delete this;
}

[[gnu::noinline]] void TellEnvelope::reportFailure() {
  if (telling != nullptr && telling->letter == this) {
    telling->refusal = std::move(answer.error);
  } else if (Router* router = target->router().get()) {
    router->deadLetter({toString(target->address()), std::string(name_), *answer.error});
  }
}

void route(Envelope& envelope) {
  invariant(!envelope.isComplete(), "an envelope is not passed on once it is complete");
  if (Router* router = envelope.target->router().get()) return router->route(envelope);
  envelope.refuse({ErrorCode::Invalid, "the reference to " + toString(envelope.target->address()) +
                                           " was decoded outside any system"});
}

void post(Envelope& envelope) {
  if (Handling* handling = Handling::current()) return handling->emit(envelope);
  route(envelope);
}

}  // namespace perdure::detail
