#include "perdure/remote/detail/inbound.hpp"

#include <fmt/format.h>

#include "perdure/actor/detail/keyed_body.hpp"
#include "perdure/actor/detail/shard.hpp"
#include "perdure/actor/detail/shedding.hpp"
#include "perdure/core/detail/probe.hpp"
#include "perdure/core/detail/propagate.hpp"

namespace perdure::detail {
namespace {

/// Past this backlog, an answer is cut down to a few words.
constexpr std::size_t answerBacklog = std::size_t{64} << 20U;
constexpr std::size_t longestError = std::size_t{64} << 10U;
constexpr std::size_t shortestError = 160;

Envelope::Type envelopeTypeOf(Item item) {
  switch (item) {
    case Item::Tell:
      return Envelope::Type::Tell;
    case Item::Send:
      return Envelope::Type::Send;
    case Item::Ask:
      return Envelope::Type::Ask;
    case Item::KeyedAsk:
      return Envelope::Type::KeyedAsk;
    case Item::Deliver:
      return Envelope::Type::Delivery;
    case Item::Release:
      return Envelope::Type::Release;
    case Item::Stop:
      return Envelope::Type::Stop;
    case Item::Join:
      return Envelope::Type::Join;
    default:
      malformed("what is relayed is not a request");
  }
}

Token tokenFrom(WireReader& in) { return {in.fixed<std::uint64_t>(), in.fixed<std::uint64_t>()}; }

}  // namespace

/// As a Job it runs twice: on its actor's shard to arrive, and on shard 0 to be answered.
class Inbound::Request final : public TrackedEnvelope {
 public:
  using TrackedEnvelope::TrackedEnvelope;

  void completed() override {
    Router& router = *target->router();
    const Shard* here = Shard::here();
    invariant(!returning_, "a peer's request is completed once");
    returning_ = true;
    if (here != nullptr && here->index() == 0 && here->router().get() == &router) return run();
    // Once posted, the envelope may take the last reference to the router with it.
    const std::shared_ptr<Port> home = router.port(0);
    Scheduler::send(home, *this);
  }

  void run() override {
    if (!returning_) return TrackedEnvelope::run();
    if (owner != nullptr) owner->answer(*this);
    delete this;
  }

  void drop() override {
    if (!returning_) return TrackedEnvelope::drop();
    invariant(owner == nullptr, "a connection has outlived its scheduler");
    delete this;
  }

  /// Null once it is answered or abandoned. Touched on shard 0 only.
  Inbound* owner = nullptr;
  std::uint32_t slot = 0;
  std::uint32_t bytes = 0;

 private:
  bool returning_ = false;
};

void Inbound::readDestination(WireReader& in) {
  const ActorKey key(in.delimited());
  if (!key.valid()) malformed("a destination is not an actor's name");
  to_ = Target::make(router_, {}, key.kind(), key.name());
  exposed_ = false;
  allowed_ = nullptr;
}

void Inbound::readToken(WireReader& in) { token_ = tokenFrom(in); }

void Inbound::readOrigin(WireReader& in) {
  origin_ = {in.fixed<std::uint64_t>(), in.varint(UINT64_MAX - 1)};
}

std::size_t Inbound::readSlot(WireReader& in) {
  if (!to_) malformed("a request comes before any destination");
  // The peer cannot have read the answers in the backlog, so it cannot reuse their slots yet.
  if (++sinceDrained_ > maxOpenRequests)
    malformed("requests keep coming, but answers are not read");
  const std::uint64_t slot = in.varint();
  if (slot == slots_.size() && slot < maxOpenRequests) slots_.push_back(nullptr);
  if (slot >= slots_.size() || slots_[slot] != nullptr || openBytes_ >= maxOpenBytes) {
    malformed("a request is outside the window");
  }
  return slot;
}

Transmission Inbound::readTransmission(Item item, WireReader& in) const {
  Transmission transmission;
  if (item == Item::KeyedAsk) transmission.id.token = tokenFrom(in);  // until `open` takes it
  if (item != Item::Deliver && item != Item::Release) return transmission;
  transmission.id = {in.varint(), token_};
  transmission.origin = origin_;
  if (item == Item::Release) return transmission;
  if (transmission.id.sequence == 0) malformed("a delivery has no number");
  transmission.predecessor = {in.varint(), token_};
  if (in.varint(1) == 1) transmission.predecessor.token = tokenFrom(in);
  return transmission;
}

Result<void> Inbound::checkExposed(const Body* message) {
  exposed_ = exposed_ || exposure_.allows(to_->key());
  if (!exposed_) {
    return fail(ErrorCode::NotFound,
                fmt::format("the peer has not exposed \"{}\"", toString(to_->key())));
  }
  if (message == nullptr || message->schema() == allowed_) return {};
  if (!exposure_.allows(to_->key(), message->schema()->name())) {
    return fail(ErrorCode::NotFound, fmt::format("the peer has not exposed {} of \"{}\"",
                                                 message->schema()->name(), toString(to_->key())));
  }
  allowed_ = message->schema();
  return {};
}

void Inbound::readRequest(Item item, WireReader& in, const BodyReader& bodies) {
  const std::size_t slot = readSlot(in);
  const Transmission transmission = readTransmission(item, in);
  const Payload payload = item == Item::Release ? Payload() : bodies.readPayload(in);

  Result<BodyPtr> body = item == Item::Release ? BodyPtr() : bodies.bodyOf(payload);
  if (auto exposed = checkExposed(body ? body->get() : nullptr); !exposed) {
    return writeFailure(slot, Verdict::Failed, exposed.error());
  }
  if (!body) return writeFailure(slot, Verdict::Failed, body.error());
  route(open(item, slot, transmission, std::move(*body), payload.bytes.size()));
}

void Inbound::readRelayed(WireReader& in, const BodyReader& bodies, bool fromMember) {
  Epochs epochs;
  epochs.destination = in.varint();
  epochs.senderPartition = static_cast<std::uint32_t>(in.varint(UINT32_MAX));
  epochs.sender = in.varint();
  const std::string_view origin = in.delimited();
  const auto item = static_cast<Item>(in.varint(UINT8_MAX));
  const bool hasBody = traitsOf(envelopeTypeOf(item)).takesRoom;
  const std::size_t slot = readSlot(in);
  const Transmission transmission = readTransmission(item, in);
  const Payload payload = hasBody ? bodies.readPayload(in) : Payload();

  if (!fromMember) {
    probe<"remote: a node that is not known as a member relays a request">();
    return writeBounce(slot);
  }
  Result<BodyPtr> body = hasBody ? bodies.bodyOf(payload, origin) : BodyPtr();
  if (!body) return writeFailure(slot, Verdict::Failed, body.error());
  Request& request = open(item, slot, transmission, std::move(*body), payload.bytes.size());
  request.relay = Envelope::Relay::Sent;
  request.epochs = epochs;
  route(request);
}

// Each mailbox has its share of the memory, but one peer could fill many.
void Inbound::route(Request& request) {
  constexpr std::size_t bytesPerRequest = 256;
  const std::size_t held =
      openBytes_ - request.bytes + (open_ - 1) * bytesPerRequest + writer_.connection().backlog();
  if (!mayBeRefusedForMemory(request) ||
      router_->memory(0).requests.hasRoomFor(held / router_->shardCount()))
    return router_->route(request);
  probe<"overload: a peer has used its share of the memory">();
  refuseForMemory(request, router_->counters(0));
}

Inbound::Request& Inbound::open(Item item, std::size_t slot, const Transmission& transmission,
                                BodyPtr body, std::size_t bytes) {
  if (item == Item::KeyedAsk) {
    const auto& message = static_cast<const EncodedBody&>(*body);
    body = std::make_unique<KeyedBody>(transmission.id.token, message.written, message.bytes.view(),
                                       message.origin.view());
  }
  auto* request = new Request(envelopeTypeOf(item), to_, std::move(body), transmission);
  request->owner = this;
  request->slot = static_cast<std::uint32_t>(slot);
  request->bytes = static_cast<std::uint32_t>(bytes);
  slots_[slot] = request;
  ++open_;
  openBytes_ += request->bytes;
  return *request;
}

// A cancelled request is answered at once, so that an actor that keeps it does not keep the slot.
void Inbound::readCancel(WireReader& in) {
  const std::uint64_t slot = in.varint();
  if (slot >= slots_.size() || slots_[slot] == nullptr) {
    probe<"remote: a cancellation crosses its answer">();
    return;
  }
  slots_[slot]->abandoned.store(true, std::memory_order_relaxed);
  detach(*slots_[slot]);
  writeFailure(slot, Verdict::Failed, {ErrorCode::Cancelled, ""});
}

void Inbound::abandonAll() {
  for (Request* request : slots_) {
    if (request == nullptr) continue;
    request->abandoned.store(true, std::memory_order_relaxed);
    detach(*request);
  }
  invariant(openBytes_ == 0, "only requests that hold a slot count against a peer's window");
}

void Inbound::detach(Request& request) {
  invariant(slots_[request.slot] == &request, "a request gives up only the slot that it holds");
  request.owner = nullptr;
  slots_[request.slot] = nullptr;
  --open_;
  openBytes_ -= request.bytes;
}

void Inbound::answer(Request& request) {
  detach(request);
  if (request.relay == Envelope::Relay::Unsent) return writeBounce(request.slot);
  const auto& [error, value] = request.answer;
  if (error != nullptr) return writeFailure(request.slot, request.verdict, *error);
  const bool asked =
      request.type == Envelope::Type::Ask || request.type == Envelope::Type::KeyedAsk;
  if (value == nullptr || !asked) {
    writer_.start(Item::Done)
        .number(request.slot)
        .number(static_cast<std::uint8_t>(request.verdict));
  } else if (const auto written = writeReply(request.slot, *value); !written) {
    writeFailure(request.slot, Verdict::Failed,
                 {ErrorCode::OutcomeUnknown,
                  "the message was handled, but its reply is lost: " + written.error().message});
  }
}

Result<void> Inbound::writeReply(std::size_t slot, const Body& value) {
  if (writer_.connection().backlog() > answerBacklog) {
    return fail(ErrorCode::OutcomeUnknown,
                fmt::format("{} MiB of replies wait to be sent; ask for less at a time",
                            answerBacklog >> 20U));
  }
  PERDURE_GET(const Payload payload, writer_.prepare(value));
  writer_.start(Item::Reply).number(slot).number(payload.type).bytes(payload.bytes);
  return {};
}

void Inbound::writeBounce(std::size_t slot) { writer_.start(Item::Bounce).number(slot); }

void Inbound::writeFailure(std::size_t slot, Verdict verdict, const Error& error) {
  const bool backedUp = writer_.connection().backlog() > answerBacklog;
  writer_.start(Item::Failure)
      .number(slot)
      .number(static_cast<std::uint8_t>(verdict))
      .number(static_cast<std::uint8_t>(error.code))
      .bytes(std::string_view(error.message).substr(0, backedUp ? shortestError : longestError));
}

}  // namespace perdure::detail
