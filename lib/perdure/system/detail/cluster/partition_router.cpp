#include "perdure/system/detail/cluster/partition_router.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "perdure/actor/detail/supervisor.hpp"

namespace perdure::detail {
namespace {

using Duty = PartitionMap::Duty;

constexpr Duration reviewEvery = std::chrono::milliseconds(50);
/// How long a partition's messages wait for those that its last owner may yet bounce.
constexpr Duration stragglerPatience = std::chrono::seconds(1);

bool isRelayed(const Envelope& envelope) { return envelope.relay != Envelope::Relay::None; }

/// The code tells a delivery sender that a nudge may have crossed it.
Error moving(const Envelope& envelope) {
  return {ErrorCode::Fenced,
          toString(envelope.target->key()) + ", or the sender, is moving to another node"};
}

}  // namespace

PartitionRouter::PartitionRouter(Shard& shard, std::uint32_t partitions,
                                 const ClusterOptions& options,
                                 std::function<void(std::uint32_t)> vacated)
    : shard_(shard),
      patience_(options.waitForOwner),
      startingUntil_(now() + options.lease),
      vacated_(std::move(vacated)),
      partitionMap_(std::make_shared<PartitionMap>(
          PartitionMap{std::vector<PartitionMap::Partition>(partitions), {}})),
      lanes_(partitions) {
  shard_.setPlacement(this);
}

PartitionRouter::~PartitionRouter() {
  shard_.close();  // or what a dead-letter hook sends would load actors that belong elsewhere
  shard_.setPlacement(nullptr);
  for (Lane& lane : lanes_) {
    lane.returned.splice(lane.waiting);
    while (RelayEnvelope* relayed = lane.returned.popFront()) relayed->giveUp(systemStopped());
  }
}

Epochs PartitionRouter::epochsFrom(const Target& sender) const {
  const std::uint32_t index = indexOf(sender);
  return {index, lanes_[index].servedEpoch, 0};
}

void PartitionRouter::place(Envelope& envelope) {
  const std::uint32_t index = indexOf(*envelope.target);
  Lane& lane = lanes_[index];
  if (envelope.type == Envelope::Type::Wake) {
    // Whoever serves the partition next wakes its actors itself.
    return lane.phase == Phase::Open ? shard_.accept(envelope) : envelope.complete();
  }
  const bool delivery = envelope.type == Envelope::Type::Delivery;
  if (envelope.traits().isTracked) {
    // A release is safe however late it comes, but what it tells of its sender must be known before
    // it drops a receipt.
    if (isStale(static_cast<const TrackedEnvelope&>(envelope)) && delivery) return bounce(envelope);
  }
  const Step step = stepFor(envelope, index);
  if (step == Step::Accept) return shard_.accept(envelope);
  if (step == Step::Relay) return relay(*new RelayEnvelope(envelope), index);
  // A delivery that waited could be overtaken by its release.
  if (step == Step::Bounce || delivery) return bounce(envelope);
  if (held_ >= maxHeld) {
    return envelope.refuse(
        {ErrorCode::Full, fmt::format("{} messages wait for actors that are moving", held_)});
  }
  hold(*new RelayEnvelope(envelope), lane.waiting);
}

bool PartitionRouter::isStale(const TrackedEnvelope& tracked) {
  const Epochs& epochs = tracked.epochs;
  if (epochs.sender == 0) return false;
  if (epochs.senderPartition >= lanes_.size()) return true;
  std::uint64_t& heard = lanes_[epochs.senderPartition].heardEpoch;
  heard = std::max({heard, epochs.sender, partitionMap_->partitions[epochs.senderPartition].epoch});
  return epochs.sender < heard;
}

PartitionRouter::Step PartitionRouter::stepFor(const Envelope& envelope,
                                               std::uint32_t index) const {
  const Lane& lane = lanes_[index];
  const PartitionMap::Partition& partition = partitionMap_->partitions[index];
  // The clock is read here, as a node that was paused may get to a message before any timer.
  const bool current = shard_.scheduler().platform().sinceBoot() < partitionMap_->validUntil;
  if (isRelayed(envelope)) {
    const std::uint64_t epoch = static_cast<const TrackedEnvelope&>(envelope).epochs.destination;
    if (epoch > partition.epoch) return Step::Hold;  // its sender has heard the news first
    if (epoch != lane.servedEpoch || !current || shard_.closing()) return Step::Bounce;
    if (lane.phase == Phase::Draining) return Step::Hold;
    return lane.phase == Phase::Open && !awaitsHosting(envelope) ? Step::Accept : Step::Bounce;
  }
  if (!current || (lane.holding && envelope.type != Envelope::Type::Delivery)) return Step::Hold;
  if (lane.phase == Phase::Open) return Step::Accept;
  return lane.phase == Phase::Closed && !partition.owner.empty() ? Step::Relay : Step::Hold;
}

bool PartitionRouter::awaitsHosting(const Envelope& envelope) const {
  return now() < startingUntil_ && shard_.router()->kindOf(envelope.target->key()) == nullptr;
}

void PartitionRouter::bounce(Envelope& envelope) {
  if (isRelayed(envelope)) envelope.relay = Envelope::Relay::Unsent;
  envelope.refuse(moving(envelope));
}

void PartitionRouter::relay(RelayEnvelope& relayed, std::uint32_t index) {
  lanes_[index].flying.pushBack(relayed);
  if (relayed.type != Envelope::Type::Join) shard_.counters().relaying.add();
  reviewLater();
  relayed.send(partitionMap_->partitions[index].owner, partitionMap_->partitions[index].epoch);
}

void PartitionRouter::hold(RelayEnvelope& relayed, List<RelayEnvelope, RelayEnvelope>& list) {
  if (!isRelayed(relayed.original())) lanes_[indexOf(*relayed.original().target)].holding = true;
  if (!relayed.deadline) relayed.deadline = now() + patience_;
  list.pushBack(relayed);
  ++held_;
  if (relayed.type != Envelope::Type::Join) shard_.counters().relaying.add();
  reviewLater();
}

void PartitionRouter::returned(RelayEnvelope& relayed) {
  const std::uint32_t index = indexOf(*relayed.original().target);
  Lane& lane = lanes_[index];
  relayed.ListHook<RelayEnvelope>::unlink();
  if (relayed.type != Envelope::Type::Join) shard_.counters().relaying.add(-1);
  const bool moved = relayed.epochs.destination != partitionMap_->partitions[index].epoch;
  if (relayed.mayRepeat()) {
    awaitFlying(lane);
    hold(relayed, lane.returned);
  } else if (relayed.type == Envelope::Type::Delivery && relayed.isLost()) {
    relayed.giveUp({ErrorCode::Fenced, relayed.answer.error->message});
  } else {
    relayed.finish();
  }
  if (moved && lane.holding && lane.flying.empty()) flush(index);
}

void PartitionRouter::awaitFlying(Lane& lane) {
  if (!std::exchange(lane.holding, true)) lane.patientUntil = now() + stragglerPatience;
}

void PartitionRouter::follow(PartitionMapPtr partitionMap) {
  const PartitionMapPtr old = std::exchange(partitionMap_, std::move(partitionMap));
  std::vector<bool> leaving(lanes_.size());
  for (std::size_t index = 0; index < lanes_.size(); ++index) {
    Lane& lane = lanes_[index];
    const PartitionMap::Partition& partition = partitionMap_->partitions[index];
    if (partition.epoch != old->partitions[index].epoch && !lane.flying.empty()) awaitFlying(lane);
    if (lane.phase == Phase::Closed && partition.duty == Duty::Serve) {
      lane.phase = Phase::Open;
      lane.servedEpoch = partition.epoch;
    } else if (lane.phase == Phase::Open && partition.duty != Duty::Serve) {
      lane.phase = Phase::Draining;
      leaving[index] = true;
    }
  }
  if (std::ranges::find(leaving, true) != leaving.end()) drain(leaving);

  std::vector<bool> lost(lanes_.size());
  for (std::size_t index = 0; index < lanes_.size(); ++index) {
    lost[index] = lanes_[index].actors != 0 && partitionMap_->partitions[index].duty == Duty::None;
  }
  if (std::ranges::find(lost, true) != lost.end()) {
    shard_.evict([&](const Target& target) -> bool { return lost[indexOf(target)]; },
                 {ErrorCode::Unavailable, "its node lost the actor's partition"});
  }
  for (std::uint32_t index = 0; index < lanes_.size(); ++index) flush(index);
}

void PartitionRouter::drain(const std::vector<bool>& leaving) {
  const auto selected = [&](const Target& target) -> bool { return leaving[indexOf(target)]; };
  List<Envelope> unhandled;
  for (Cell* cell : shard_.select(selected)) {
    ++lanes_[indexOf(*cell->target())].actors;
    Supervisor(*cell).dismiss(unhandled);
  }
  while (Envelope* envelope = unhandled.popFront()) {
    if (envelope->type == Envelope::Type::Wake) {
      envelope->complete();
    } else if (envelope->type == Envelope::Type::Delivery) {
      bounce(*envelope);
    } else {
      hold(*new RelayEnvelope(*envelope), lanes_[indexOf(*envelope->target)].returned);
    }
  }
  for (std::uint32_t index = 0; index < lanes_.size(); ++index) {
    if (leaving[index]) closeIfEmpty(index);
  }
}

void PartitionRouter::unloaded(const Target& target) {
  const std::uint32_t index = indexOf(target);
  if (lanes_[index].phase != Phase::Draining) return;
  --lanes_[index].actors;
  closeIfEmpty(index);
  if (lanes_[index].phase == Phase::Closed) flush(index);
}

void PartitionRouter::closeIfEmpty(std::uint32_t index) {
  if (lanes_[index].actors != 0) return;
  lanes_[index].phase = Phase::Closed;
  vacated_(index);
}

void PartitionRouter::flush(std::uint32_t index) {
  Lane& lane = lanes_[index];
  if (lane.flying.empty() || now() >= lane.patientUntil) lane.holding = false;
  flush(index, lane.returned);
  flush(index, lane.waiting);
}

void PartitionRouter::flush(std::uint32_t index, List<RelayEnvelope, RelayEnvelope>& list) {
  List<RelayEnvelope, RelayEnvelope> all;
  all.splice(list);
  while (RelayEnvelope* relayed = all.popFront()) {
    --held_;
    if (relayed->type != Envelope::Type::Join) shard_.counters().relaying.add(-1);
    const Envelope& envelope = relayed->original();
    const Step step = stepFor(envelope, index);
    const bool late = relayed->type != Envelope::Type::Join && now() >= *relayed->deadline;
    if (envelope.abandoned.load(std::memory_order_relaxed)) {
      relayed->giveUp({ErrorCode::Unavailable, "its sender stopped waiting"});
    } else if (step == Step::Accept) {
      shard_.accept(relayed->unwrap());
    } else if (step == Step::Bounce || (late && isRelayed(envelope))) {
      bounce(relayed->unwrap());
    } else if (late) {
      relayed->giveUp(
          {ErrorCode::Unavailable,
           fmt::format("no node took a message for {} within {:g} s: {}",
                       toString(envelope.target->key()),
                       std::chrono::duration<double>(patience_).count(),
                       relayed->answer.error != nullptr ? relayed->answer.error->message
                                                        : "its partition has no owner")});
    } else if (step == Step::Relay) {
      relay(*relayed, index);
    } else {
      hold(*relayed, list);
    }
  }
}

void PartitionRouter::withdrawAbandoned(Lane& lane) {
  const RelayEnvelope* last = nullptr;
  for (RelayEnvelope* relayed = lane.flying.front(); relayed != nullptr;
       relayed = lane.flying.after(*relayed)) {
    if (!relayed->original().abandoned.load(std::memory_order_relaxed)) continue;
    if (!relayed->abandoned.exchange(true, std::memory_order_relaxed)) last = relayed;
  }
  if (last != nullptr) route(*new Envelope(Envelope::Type::Withdrawal, last->target));
}

void PartitionRouter::review() {
  for (std::uint32_t index = 0; index < lanes_.size(); ++index) {
    withdrawAbandoned(lanes_[index]);
    flush(index);
    if (!lanes_[index].flying.empty()) reviewLater();
  }
}

void PartitionRouter::reviewLater() {
  if (!reviewer_.pending()) shard_.scheduler().startTimer(reviewer_, reviewEvery);
}

}  // namespace perdure::detail
