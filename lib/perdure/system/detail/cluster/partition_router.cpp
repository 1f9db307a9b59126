#include "perdure/system/detail/cluster/partition_router.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "perdure/actor/detail/shedding.hpp"
#include "perdure/actor/detail/supervisor.hpp"
#include "perdure/core/detail/invariant.hpp"
#include "perdure/core/detail/probe.hpp"

namespace perdure::detail {
namespace {

using State = PartitionMap::State;

/// Tuning: how soon a bounced message is tried again if no new map comes first. Less shortens a
/// failover, which the benchmark `postgres` measures, and walks the held envelopes more often.
constexpr Duration reviewEvery = std::chrono::milliseconds(50);
/// How long a partition's messages wait for those that its last owner may yet bounce.
constexpr Duration longestWaitForBounces = std::chrono::seconds(1);

bool isFromOtherNode(const Envelope& envelope) { return envelope.relay != Envelope::Relay::None; }

/// Fenced tells a DeliverySender that the actor may have a node again already, and that the nudge
/// which said so may have come before this refusal.
Error movingError(const Envelope& envelope) {
  return {ErrorCode::Fenced,
          toString(envelope.target->key()) + ", or the sender, is moving to another node"};
}

}  // namespace

PartitionRouter::PartitionRouter(Shard& shard, std::uint32_t partitions,
                                 const ClusterOptions& options,
                                 std::function<void(std::uint32_t)> vacated)
    : shard_(shard),
      waitForOwner_(options.waitForOwner),
      startingUntil_(now() + options.lease),
      vacated_(std::move(vacated)),
      partitionMap_(std::make_shared<PartitionMap>(
          PartitionMap{std::vector<PartitionMap::Partition>(partitions), {}})),
      locals_(partitions) {
  shard_.setPlacement(this);
}

PartitionRouter::~PartitionRouter() {
  shard_.close();  // or what a dead-letter hook sends would load actors that belong elsewhere
  shard_.setPlacement(nullptr);
  for (ShardPartition& local : locals_) {
    local.returned.splice(local.waiting);
    while (RelayEnvelope* relayed = local.returned.popFront()) relayed->giveUp(systemStopped());
  }
}

Epochs PartitionRouter::epochsFrom(const Target& sender) const {
  const std::uint32_t index = indexOf(sender);
  return {index, locals_[index].servedEpoch, 0};
}

bool PartitionRouter::serves(std::uint64_t hash) const {
  return locals_[hash % locals_.size()].admission == Admission::Open &&
         shard_.scheduler().platform().sinceBoot() < partitionMap_->validUntil;
}

void PartitionRouter::place(Envelope& envelope) {
  const std::uint32_t index = indexOf(*envelope.target);
  ShardPartition& local = locals_[index];
  if (envelope.type == Envelope::Type::Wake) {
    // Whoever serves the partition next wakes its actors itself.
    return local.admission == Admission::Open ? shard_.accept(envelope) : envelope.complete();
  }
  const bool delivery = envelope.type == Envelope::Type::Delivery;
  if (envelope.traits().isTracked) {
    // A release is safe however late it comes. But its sender's epoch must be noted before it drops
    // a receipt, so that a delivery from an earlier epoch is refused from then on.
    if (isStale(static_cast<const TrackedEnvelope&>(envelope)) && delivery) {
      probe<"cluster: a delivery from an ended epoch of its sender is fenced">();
      return bounce(envelope);
    }
  }
  const Action action = actionFor(envelope, index);
  if (action == Action::Accept) return shard_.accept(envelope);
  if (action == Action::Relay) return relay(*new RelayEnvelope(envelope), index);
  // A delivery that waited could be overtaken by its release.
  if (action == Action::Bounce || delivery) return bounce(envelope);
  if (!heldMemory_.hasRoom() && envelope.traits().takesRoom) {
    probe<"cluster: too many messages are held">();
    return refuseForMemory(envelope, shard_.counters());
  }
  hold(*new RelayEnvelope(envelope), local.waiting);
}

bool PartitionRouter::isStale(const TrackedEnvelope& tracked) {
  const Epochs& epochs = tracked.epochs;
  if (epochs.sender == 0) return false;
  if (epochs.senderPartition >= locals_.size()) return true;
  std::uint64_t& newest = locals_[epochs.senderPartition].newestSenderEpoch;
  newest =
      std::max({newest, epochs.sender, partitionMap_->partitions[epochs.senderPartition].epoch});
  return epochs.sender < newest;
}

PartitionRouter::Action PartitionRouter::actionFor(const Envelope& envelope,
                                                   std::uint32_t index) const {
  const ShardPartition& local = locals_[index];
  const PartitionMap::Partition& partition = partitionMap_->partitions[index];
  // The clock is read here, as a node that was paused may get to a message before any timer.
  const bool mapIsValid = shard_.scheduler().platform().sinceBoot() < partitionMap_->validUntil;
  if (isFromOtherNode(envelope)) {
    const std::uint64_t epoch = static_cast<const TrackedEnvelope&>(envelope).epochs.destination;
    if (epoch > partition.epoch) {
      // The sending node has a newer map than this one, which may be about to serve the partition.
      probe<"cluster: a message arrives ahead of the map that it was sent by">();
      return Action::Hold;
    }
    if (epoch != local.servedEpoch || !mapIsValid || shard_.closing()) return Action::Bounce;
    if (local.admission == Admission::Draining) return Action::Hold;
    return local.admission == Admission::Open && !awaitsHosting(envelope) ? Action::Accept
                                                                          : Action::Bounce;
  }
  if (!mapIsValid || (local.ordering && envelope.type != Envelope::Type::Delivery))
    return Action::Hold;
  if (local.admission == Admission::Open) return Action::Accept;
  return local.admission == Admission::Closed && !partition.owner.empty() ? Action::Relay
                                                                          : Action::Hold;
}

bool PartitionRouter::awaitsHosting(const Envelope& envelope) const {
  return now() < startingUntil_ && shard_.router()->kindOf(envelope.target->key()) == nullptr;
}

void PartitionRouter::bounce(Envelope& envelope) {
  if (isFromOtherNode(envelope)) {
    probe<"cluster: a message is bounced to the node that relayed it">();
    envelope.relay = Envelope::Relay::Unsent;
  }
  envelope.refuse(movingError(envelope));
}

void PartitionRouter::relay(RelayEnvelope& relayed, std::uint32_t index) {
  invariant(!isFromOtherNode(relayed.original()), "what another node relayed is never relayed on");
  invariant(locals_[index].admission == Admission::Closed,
            "a message is relayed only when this shard has no actor of its partition");
  locals_[index].inFlight.pushBack(relayed);
  if (relayed.type != Envelope::Type::Join) shard_.counters().relaying.add();
  reviewLater();
  relayed.send(partitionMap_->partitions[index].owner, partitionMap_->partitions[index].epoch);
}

void PartitionRouter::hold(RelayEnvelope& relayed, List<RelayEnvelope, RelayEnvelope>& list) {
  invariant(relayed.type != Envelope::Type::Delivery,
            "a delivery is never held, since its release could overtake it");
  if (!isFromOtherNode(relayed.original()))
    locals_[indexOf(*relayed.original().target)].ordering = true;
  if (!relayed.deadline) relayed.deadline = now() + waitForOwner_;
  list.pushBack(relayed);
  ++held_;
  // Its message is in the original until it has been sent once.
  relayed.weight = std::max(relayed.footprint(), relayed.original().footprint());
  heldMemory_.take(relayed.weight);
  if (relayed.type != Envelope::Type::Join) shard_.counters().relaying.add();
  reviewLater();
}

void PartitionRouter::returned(RelayEnvelope& relayed) {
  const std::uint32_t index = indexOf(*relayed.original().target);
  ShardPartition& local = locals_[index];
  relayed.ListHook<RelayEnvelope>::unlink();
  if (relayed.type != Envelope::Type::Join) shard_.counters().relaying.add(-1);
  const bool moved = relayed.epochs.destination != partitionMap_->partitions[index].epoch;
  if (relayed.mayRepeat()) {
    probe<"cluster: a relayed message comes back and is held">();
    awaitBounces(local);
    hold(relayed, local.returned);
  } else if (relayed.type == Envelope::Type::Delivery && relayed.isLost()) {
    probe<"cluster: a relayed delivery comes back and is left to its sender">();
    relayed.giveUp({ErrorCode::Fenced, relayed.answer.error->message});
  } else {
    relayed.finish();
  }
  if (moved && local.ordering && local.inFlight.empty()) retryHeld(index);
}

void PartitionRouter::awaitBounces(ShardPartition& local) {
  if (!std::exchange(local.ordering, true)) local.awaitBouncesUntil = now() + longestWaitForBounces;
}

void PartitionRouter::applyMap(PartitionMapPtr partitionMap) {
  const PartitionMapPtr old = std::exchange(partitionMap_, std::move(partitionMap));
  std::vector<bool> leaving(locals_.size());
  for (std::size_t index = 0; index < locals_.size(); ++index) {
    ShardPartition& local = locals_[index];
    const PartitionMap::Partition& partition = partitionMap_->partitions[index];
    if (partition.epoch != old->partitions[index].epoch && !local.inFlight.empty()) {
      probe<"cluster: a partition moves with messages in flight to it">();
      awaitBounces(local);
    }
    if (partition.state == State::Serving) {
      invariant(local.admission != Admission::Draining,
                "a partition is served anew only after every shard has vacated it");
      invariant((local.admission == Admission::Open) == (partition.epoch == local.servedEpoch),
                "a partition is served for one unbroken period in each epoch");
    }
    if (local.admission == Admission::Closed && partition.state == State::Serving) {
      local.admission = Admission::Open;
      local.servedEpoch = partition.epoch;
    } else if (local.admission == Admission::Open && partition.state != State::Serving) {
      local.admission = Admission::Draining;
      leaving[index] = true;
    }
  }
  if (std::ranges::find(leaving, true) != leaving.end()) drain(leaving);

  // The actors of a partition that is not being handed over get no time to stop.
  std::vector<bool> lost(locals_.size());
  for (std::size_t index = 0; index < locals_.size(); ++index) {
    lost[index] =
        locals_[index].actorsLeft != 0 && partitionMap_->partitions[index].state == State::Unserved;
  }
  if (std::ranges::find(lost, true) != lost.end()) {
    probe<"cluster: the actors of a lost partition are destroyed">();
    shard_.evict([&](const Target& target) -> bool { return lost[indexOf(target)]; },
                 {ErrorCode::Unavailable, "its node lost the actor's partition"});
  }
  for (std::uint32_t index = 0; index < locals_.size(); ++index) retryHeld(index);
}

void PartitionRouter::drain(const std::vector<bool>& leaving) {
  const auto selected = [&](const Target& target) -> bool { return leaving[indexOf(target)]; };
  List<Envelope> unhandled;
  for (Cell* cell : shard_.select(selected)) {
    ++locals_[indexOf(*cell->target())].actorsLeft;
    Supervisor(*cell).dismiss(unhandled);
  }
  while (Envelope* envelope = unhandled.popFront()) {
    if (envelope->type == Envelope::Type::Wake) {
      envelope->complete();
    } else if (envelope->type == Envelope::Type::Delivery) {
      bounce(*envelope);
    } else {
      probe<"cluster: a queued message follows its actor">();
      hold(*new RelayEnvelope(*envelope), locals_[indexOf(*envelope->target)].returned);
    }
  }
  for (std::uint32_t index = 0; index < locals_.size(); ++index) {
    if (leaving[index]) closeIfEmpty(index);
  }
}

void PartitionRouter::unloaded(const Target& target) {
  const std::uint32_t index = indexOf(target);
  invariant(locals_[index].admission != Admission::Closed,
            "a shard has no actor of a partition that it has vacated");
  if (locals_[index].admission != Admission::Draining) return;
  invariant(locals_[index].actorsLeft != 0, "no actor is loaded into a partition that drains");
  --locals_[index].actorsLeft;
  closeIfEmpty(index);
  if (locals_[index].admission == Admission::Closed) retryHeld(index);
}

void PartitionRouter::closeIfEmpty(std::uint32_t index) {
  if (locals_[index].actorsLeft != 0) return;
  const auto inPartition = [&](const Target& target) { return indexOf(target) == index; };
  audit([&] { return shard_.select(inPartition).empty(); },
        "a partition is reported as vacated only when all its actors are gone");
  locals_[index].admission = Admission::Closed;
  vacated_(index);
}

void PartitionRouter::retryHeld(std::uint32_t index) {
  ShardPartition& local = locals_[index];
  // Cleared for the retry. The first envelope that is held again sets it, so none overtakes that.
  if (local.inFlight.empty() || now() >= local.awaitBouncesUntil) local.ordering = false;
  retryHeld(index, local.returned);
  retryHeld(index, local.waiting);
}

void PartitionRouter::retryHeld(std::uint32_t index, List<RelayEnvelope, RelayEnvelope>& list) {
  List<RelayEnvelope, RelayEnvelope> all;
  all.splice(list);
  while (RelayEnvelope* relayed = all.popFront()) {
    --held_;
    heldMemory_.giveBack(relayed->weight);
    if (relayed->type != Envelope::Type::Join) shard_.counters().relaying.add(-1);
    const Envelope& envelope = relayed->original();
    const Action action = actionFor(envelope, index);
    const bool late = relayed->type != Envelope::Type::Join && now() >= *relayed->deadline;
    if (envelope.abandoned.load(std::memory_order_relaxed)) {
      probe<"cluster: a held message is abandoned">();
      relayed->giveUp({ErrorCode::Unavailable, "its sender stopped waiting"});
    } else if (action == Action::Accept) {
      shard_.accept(relayed->unwrap());
    } else if (action == Action::Bounce || (late && isFromOtherNode(envelope))) {
      bounce(relayed->unwrap());
    } else if (late) {
      probe<"cluster: no node takes a held message in time">();
      relayed->giveUp(
          {ErrorCode::Unavailable,
           fmt::format("no node took a message for {} within {:g} s: {}",
                       toString(envelope.target->key()),
                       std::chrono::duration<double>(waitForOwner_).count(),
                       relayed->answer.error != nullptr ? relayed->answer.error->message
                                                        : "its partition has no owner")});
    } else if (action == Action::Relay) {
      relay(*relayed, index);
    } else {
      hold(*relayed, list);
    }
  }
}

void PartitionRouter::withdrawAbandoned(ShardPartition& local) {
  const RelayEnvelope* last = nullptr;
  for (RelayEnvelope* relayed = local.inFlight.front(); relayed != nullptr;
       relayed = local.inFlight.after(*relayed)) {
    if (!relayed->original().abandoned.load(std::memory_order_relaxed)) continue;
    if (!relayed->abandoned.exchange(true, std::memory_order_relaxed)) last = relayed;
  }
  if (last == nullptr) return;
  probe<"cluster: a relayed request is withdrawn">();
  route(*new Envelope(Envelope::Type::Withdrawal, last->target));
}

void PartitionRouter::review() {
  audit([&] { return countHeld() == held_; }, "the count of held envelopes agrees with the lists");
  for (std::uint32_t index = 0; index < locals_.size(); ++index) {
    withdrawAbandoned(locals_[index]);
    retryHeld(index);
    if (!locals_[index].inFlight.empty()) reviewLater();
  }
}

void PartitionRouter::reviewLater() {
  if (!reviewTimer_.pending()) shard_.scheduler().startTimer(reviewTimer_, reviewEvery);
}

std::size_t PartitionRouter::countHeld() const {
  std::size_t count = 0;
  for (const ShardPartition& local : locals_) {
    for (const auto* list : {&local.returned, &local.waiting}) {
      for (const auto* each = list->front(); each != nullptr; each = list->after(*each)) ++count;
    }
  }
  return count;
}

}  // namespace perdure::detail
