#include "perdure/remote/detail/outbound.hpp"

#include <fmt/format.h>

#include "perdure/actor/detail/keyed_body.hpp"
#include "perdure/actor/detail/shedding.hpp"
#include "perdure/core/detail/probe.hpp"
#include "perdure/core/detail/propagate.hpp"

namespace perdure::detail {
namespace {

/// A destination may hold this fraction of the room that is left.
constexpr std::size_t windowShare = 8;
/// Past this many unsent bytes, requests wait in their flows, where a new one need not queue behind
/// a bulky one. Less makes for smaller writes (`remote-deliver`).
constexpr std::size_t requestBacklog = std::size_t{1} << 20U;
/// How many requests a flow sends before the next flow's turn. More share one To item, and keep the
/// other flows waiting for longer (`remote-deliver`).
constexpr int requestsPerTurn = 64;
/// A sweep for abandoned requests looks at every request. Up to this many it runs at once. Beyond,
/// it waits for so long for each, which bounds its share of the thread but delays the cancellation.
constexpr std::size_t mostSweptAtOnce = 256;
constexpr std::chrono::microseconds sweepDelayPerRequest(1);

bool isAbandoned(const Envelope& envelope) {
  return envelope.abandoned.load(std::memory_order_relaxed);
}

/// Nobody waits for these, and nobody resends them.
bool isNotice(const Envelope& envelope) { return envelope.type == Envelope::Type::Tell; }

bool concernsStore(const Envelope& envelope) {
  return envelope.relay == Envelope::Relay::None && envelope.traits().isTracked;
}

Error withdrawn() { return {ErrorCode::Unavailable, "its sender stopped waiting"}; }

Item itemFor(Envelope::Type type) {
  switch (type) {
    case Envelope::Type::Tell:
      return Item::Tell;
    case Envelope::Type::Send:
      return Item::Send;
    case Envelope::Type::Ask:
      return Item::Ask;
    case Envelope::Type::KeyedAsk:
      return Item::KeyedAsk;
    case Envelope::Type::Delivery:
      return Item::Deliver;
    case Envelope::Type::Stop:
      return Item::Stop;
    case Envelope::Type::Join:
      return Item::Join;
    case Envelope::Type::Release:
      return Item::Release;
    default:
      brokenInvariant("each type of envelope that leaves its node has an Item");
  }
}

}  // namespace

Error notReached(std::string_view peer, const Error& why) {
  return {why.code, fmt::format("cannot reach {}: {}", peer, why.message)};
}

void RefusalQueue::add(Envelope& envelope, Error error) {
  envelope.answer = Answer(std::move(error));
  envelope.verdict = Verdict::Failed;
  refused_.pushBack(envelope);
  scheduler_.schedule(*this);
}

void RefusalQueue::run() {
  while (Envelope* envelope = refused_.popFront()) envelope->complete();
}

/// Exists while something to its destination waits or is in flight.
struct Outbound::Flow final : ListHook<>, Pooled {
  explicit Flow(TargetPtr to) : target(std::move(to)) {}
  std::uint64_t hash() const { return target->hash(); }

  Flow* nextInBucket = nullptr;
  TargetPtr target;
  List<Envelope> queue;
  std::size_t waiting = 0;
  std::size_t waitingBytes = 0;
  std::size_t open = 0;
  std::size_t openBytes = 0;
};

Outbound::~Outbound() {
  invariant(flows_.size() == 0 && awaitingStoreCheck_.empty(), "requests to a peer were forgotten");
}

bool Outbound::isBusy() const {
  return hasWaiting() || openNotices_ != 0 ||
         (writer_ != nullptr && writer_->connection().sending());
}

Outbound::Flow& Outbound::flowTo(const TargetPtr& target) {
  Flow* flow = flows_.find(target->hash(), [&](const Flow& each) {
    return each.target.get() == target.get() || each.target->key() == target->key();
  });
  if (flow == nullptr) {
    flow = new Flow(target);
    flows_.insert(*flow);
  }
  return *flow;
}

/// Moves the flow to `ready_`, to `blocked_` or to neither, and deletes it if it holds nothing.
void Outbound::refile(Flow& flow) {
  if (flow.waiting != 0) {
    (flow.open == 0 || hasRoom(flow) ? ready_ : blocked_).pushBack(flow);
  } else if (flow.open != 0) {
    flow.unlink();
  } else {
    invariant(flow.queue.empty() && flow.openBytes == 0, "a flow is deleted only when it is empty");
    flows_.erase(flow);
    delete &flow;
  }
}

bool Outbound::hasRoom() const {
  return writer_ != nullptr && writer_->connection().backlog() < requestBacklog &&
         slots_.size() - freeSlots_.size() < maxOpenRequests && openBytes_ < maxOpenBytes;
}

bool Outbound::hasRoom(const Flow& flow) const {
  return windowShare * flow.open + slots_.size() - freeSlots_.size() < maxOpenRequests &&
         windowShare * flow.openBytes + openBytes_ < maxOpenBytes;
}

void Outbound::enqueue(Flow& flow, Envelope& envelope) {
  flow.queue.pushBack(envelope);
  flow.waitingBytes += envelope.weigh();
  memory_.take(envelope.weight);
  ++waiting_;
  if (++flow.waiting == 1) refile(flow);
}

Envelope& Outbound::dequeue(Flow& flow, Envelope& envelope) {
  envelope.unlink();
  flow.waitingBytes -= envelope.weight;
  memory_.giveBack(envelope.weight);
  --flow.waiting;
  --waiting_;
  return envelope;
}

void Outbound::send(Envelope& envelope) {
  Flow& flow = flowTo(envelope.target);
  Result<void> taken;
  if (flow.waiting == 0 && hasRoom() && hasRoom(flow)) {
    taken = transmit(flow, envelope);
  } else if (memory_.hasRoom(flow.waitingBytes) || !mayBeRefusedForMemory(envelope)) {
    enqueue(flow, envelope);
  } else {
    probe<"remote: too many requests wait for a peer">();
    Shard::here()->counters().shed.add();
    taken = fail(overBudget(envelope.type, *envelope.target));
  }
  if (!taken || flow.open == 0) refile(flow);
  if (!taken) envelope.refuse(std::move(taken).error());
}

void Outbound::pump() {
  while (!ready_.empty() && hasRoom()) {
    Flow& flow = *ready_.front();
    for (int sent = 0; sent < requestsPerTurn && flow.waiting != 0 && hasRoom() && hasRoom(flow);
         ++sent) {
      Envelope& envelope = dequeue(flow, *flow.queue.front());
      if (auto taken = transmit(flow, envelope); !taken) refusals_.add(envelope, taken.error());
    }
    refile(flow);
  }
}

Result<void> Outbound::transmit(Flow& flow, Envelope& envelope) {
  if (isAbandoned(envelope)) return fail(withdrawn());
  if (concernsStore(envelope)) {
    if (!admitted_) {
      awaitingStoreCheck_.pushBack(envelope);
      checkStore_(peer_);
      return {};
    }
    invariant(awaitingStoreCheck_.empty(),
              "no delivery or release overtakes one that waited for the check of the peer's store");
  }
  const bool relayed = envelope.relay != Envelope::Relay::None;
  if (relayed && !relays_) return fail(ErrorCode::Unavailable, peer_ + " has another journal");
  Payload payload;
  if (envelope.traits().takesRoom) {
    PERDURE_GET(payload, writer_->prepare(*envelope.body));
  }
  if (freeSlots_.empty()) {
    freeSlots_.push_back(static_cast<std::uint32_t>(slots_.size()));
    slots_.emplace_back();
  }
  const std::uint32_t slot = freeSlots_.back();
  freeSlots_.pop_back();
  invariant(slots_[slot].envelope == nullptr, "a slot is used again only after its answer");
  slots_[slot] = {&envelope, &flow, static_cast<std::uint32_t>(payload.bytes.size())};
  ++flow.open;
  flow.openBytes += payload.bytes.size();
  openBytes_ += payload.bytes.size();
  openNotices_ += isNotice(envelope) ? 1 : 0;
  writeRequest(envelope, slot, payload);
  if (relayed) {
    envelope.relay = Envelope::Relay::Sent;  // and keeps its body, in case it is bounced
  } else {
    envelope.body = nullptr;
  }
  return {};
}

void Outbound::writeRequest(const Envelope& envelope, std::uint32_t slot, const Payload& payload) {
  if (to_.get() != envelope.target.get()) {
    const ActorKey key = envelope.target->key();
    if (!to_ || to_->key() != key) writer_->start(Item::To).bytes(key.bytes());
    to_ = envelope.target;
  }
  const Item item = itemFor(envelope.type);
  if (item != Item::Deliver && item != Item::Release) {
    FrameWriter& out = startRequest(envelope, item).number(slot);
    if (item == Item::KeyedAsk) {
      for (const std::uint64_t word : KeyedBody::of(envelope).key) out.fixed(word);
    }
    if (envelope.traits().takesRoom) out.number(payload.type).bytes(payload.bytes);
    return;
  }
  const auto& [id, predecessor, origin] =
      static_cast<const TrackedEnvelope&>(envelope).transmission;
  if (std::exchange(origin_, origin) != origin) {
    writer_->start(Item::Origin).fixed(origin.partition).number(origin.epoch);
  }
  if (!token_ || !sameToken(*token_, id.token)) {
    token_ = id.token;
    writer_->start(Item::Token).fixed(id.token[0]).fixed(id.token[1]);
  }
  FrameWriter& out = startRequest(envelope, item).number(slot).number(id.sequence);
  if (item == Item::Release) return;
  const bool earlierLife = predecessor.sequence != 0 && !sameToken(predecessor.token, id.token);
  out.number(predecessor.sequence).number(earlierLife ? 1 : 0);
  if (earlierLife) out.fixed(predecessor.token[0]).fixed(predecessor.token[1]);
  out.number(payload.type).bytes(payload.bytes);
}

FrameWriter& Outbound::startRequest(const Envelope& envelope, Item item) {
  if (envelope.relay == Envelope::Relay::None) return writer_->start(item);
  const Epochs& epochs = static_cast<const TrackedEnvelope&>(envelope).epochs;
  const Body* body = envelope.body.get();
  const bool encoded = body != nullptr && body->type() == nullptr;
  return writer_->start(Item::Relay)
      .number(epochs.destination)
      .number(epochs.senderPartition)
      .number(epochs.sender)
      .bytes(encoded ? static_cast<const EncodedBody*>(body)->origin.view() : "")
      .number(static_cast<std::uint8_t>(item));
}

Envelope& Outbound::freeSlot(std::size_t slot) {
  const Slot held = std::exchange(slots_[slot], {});
  invariant(held.envelope != nullptr, "a slot is answered once");
  invariant(held.flow->open != 0 && held.flow->openBytes >= held.bytes,
            "a flow counts each request that holds a slot");
  freeSlots_.push_back(static_cast<std::uint32_t>(slot));
  --held.flow->open;
  held.flow->openBytes -= held.bytes;
  openBytes_ -= held.bytes;
  openNotices_ -= isNotice(*held.envelope) ? 1 : 0;
  refile(*held.flow);
  return *held.envelope;
}

std::size_t Outbound::readSlot(WireReader& in) const {
  const std::uint64_t slot = in.varint();
  if (slot >= slots_.size() || slots_[slot].envelope == nullptr) {
    malformed("there is an answer to no request");
  }
  return slot;
}

void Outbound::readBounce(WireReader& in) {
  const std::size_t slot = readSlot(in);
  if (slots_[slot].envelope->relay == Envelope::Relay::None) {
    malformed("a request is bounced that was not relayed");
  }
  Envelope& envelope = freeSlot(slot);
  probe<"remote: a relayed request is bounced">();
  envelope.relay = Envelope::Relay::Unsent;
  envelope.refuse({ErrorCode::Unavailable, fmt::format("{} does not serve {} now", peer_,
                                                       toString(envelope.target->key()))});
}

void Outbound::readAnswer(Item item, WireReader& in, const BodyReader& bodies) {
  const std::size_t slot = readSlot(in);
  const bool relayed = slots_[slot].envelope->relay != Envelope::Relay::None;
  Verdict verdict = Verdict::Failed;
  Answer answer;
  if (item == Item::Reply) {
    const Payload payload = bodies.readPayload(in);
    auto body = relayed ? bodies.bodyOf(payload, {}) : bodies.bodyOf(payload);
    if (body) {
      answer.value = std::move(*body);
    } else {
      answer =
          Answer({ErrorCode::OutcomeUnknown,
                  "the message was handled, but its reply is unreadable: " + body.error().message});
    }
  } else {
    verdict = static_cast<Verdict>(in.varint(static_cast<std::uint8_t>(Verdict::PartlyDone)));
  }
  if (item == Item::Failure) {
    // A newer peer may have more codes. OutcomeUnknown stands for those, as it promises nothing.
    const std::uint64_t code = in.varint();
    const bool known = code <= static_cast<std::uint64_t>(ErrorCode::Invalid);
    answer = Answer({known ? static_cast<ErrorCode>(code) : ErrorCode::OutcomeUnknown,
                     std::string(in.delimited())});
  }
  const bool needsError =
      verdict == Verdict::Failed || verdict == Verdict::Rejected || verdict == Verdict::PartlyDone;
  if (slots_[slot].envelope->type == Envelope::Type::Delivery &&
      needsError != (item == Item::Failure)) {
    malformed("the answer to a delivery contradicts itself");
  }
  Envelope& envelope = freeSlot(slot);
  if (envelope.type == Envelope::Type::Tell && answer.error != nullptr) {
    return refusals_.add(envelope, std::move(*answer.error));
  }
  if (relayed) envelope.relay = Envelope::Relay::Answered;
  envelope.verdict = verdict;
  envelope.answer = std::move(answer);
  envelope.complete();
}

void Outbound::lookForAbandoned() {
  const std::size_t requests = slots_.size() + waiting_;
  if (requests <= mostSweptAtOnce) return sweep();
  if (!sweeper_.pending()) {
    Scheduler::here().startTimer(sweeper_,
                                 static_cast<std::int64_t>(requests) * sweepDelayPerRequest);
  }
}

void Outbound::auditCounts() const {
  audit(
      [this] {
        std::size_t waiting = 0;
        std::size_t open = 0;
        std::size_t openBytes = 0;
        bool filed = true;
        flows_.forEach([&](const Flow& flow) {
          waiting += flow.waiting;
          open += flow.open;
          openBytes += flow.openBytes;
          filed = filed && (flow.waiting == 0 || flow.linked());
        });
        return filed && waiting == waiting_ && open == slots_.size() - freeSlots_.size() &&
               openBytes == openBytes_;
      },
      "the flows to a peer add up to its totals, and each that has a queue is ready or blocked");
}

void Outbound::sweep() {
  auditCounts();
  for (std::size_t number = 0; number < slots_.size(); ++number) {
    Slot& slot = slots_[number];
    if (slot.envelope == nullptr || slot.cancelled || !isAbandoned(*slot.envelope)) continue;
    probe<"remote: a request in flight is cancelled">();
    slot.cancelled = true;
    writer_->start(Item::Cancel).number(number);
  }
  List<Flow> flows;
  flows.splice(ready_);
  flows.splice(blocked_);
  while (Flow* flow = flows.popFront()) {
    for (Envelope *each = flow->queue.front(), *next = nullptr; each != nullptr; each = next) {
      next = flow->queue.after(*each);
      if (isAbandoned(*each)) refusals_.add(dequeue(*flow, *each), withdrawn());
    }
    refile(*flow);
  }
  pump();
}

void Outbound::attach(ItemWriter& writer, bool relays) {
  invariant(writer_ == nullptr && slots_.empty() && !admitted_,
            "a connection has ended for its requests before its successor carries any");
  relays_ = relays;
  writer_ = &writer;
  if (!awaitingStoreCheck_.empty()) checkStore_(peer_);
  pump();
}

void Outbound::admitDeliveries() {
  invariant(writer_ != nullptr, "deliveries are admitted only to the connection that was checked");
  admitted_ = true;
  // These go back to the fronts of their flows, where they came from, so that no release overtakes
  // a delivery.
  while (Envelope* envelope = awaitingStoreCheck_.back()) {
    Flow& flow = flowTo(envelope->target);
    enqueue(flow, *envelope);
    flow.queue.pushFront(*envelope);
  }
  pump();
}

void Outbound::refuseDeliveries(const Error& why) {
  while (Envelope* envelope = awaitingStoreCheck_.popFront()) refusals_.add(*envelope, why);
}

void Outbound::detach(const Error& why) {
  auditCounts();
  if (slots_.size() != freeSlots_.size()) {
    probe<"remote: a connection ends with requests in flight">();
  }
  writer_ = nullptr;
  const Error lost(ErrorCode::OutcomeUnknown,
                   fmt::format("the connection to {} was lost before it answered, so the message "
                               "may have taken effect: {}",
                               peer_, why.message));
  for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
    if (slots_[slot].envelope != nullptr) refusals_.add(freeSlot(slot), lost);
  }
  invariant(openBytes_ == 0 && openNotices_ == 0, "nothing is in flight without a connection");
  slots_ = std::vector<Slot>();
  freeSlots_ = std::vector<std::uint32_t>();
  to_ = {};
  token_.reset();
  origin_ = {};
  admitted_ = false;
}

void Outbound::refuseWaiting(const Error& why) {
  const Error error = notReached(peer_, why);
  refuseDeliveries(error);
  ready_.splice(blocked_);
  while (Flow* flow = ready_.popFront()) {
    while (Envelope* envelope = flow->queue.front())
      refusals_.add(dequeue(*flow, *envelope), error);
    refile(*flow);
  }
}

}  // namespace perdure::detail
