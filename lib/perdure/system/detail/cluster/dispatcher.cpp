#include "perdure/system/detail/cluster/dispatcher.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "perdure/actor/detail/cell.hpp"

namespace perdure::detail {
namespace {

using Duty = Chart::Duty;

constexpr Duration reviewEvery = std::chrono::milliseconds(50);
/// How long a partition's messages wait for those that its last owner may yet bounce.
constexpr Duration stragglerPatience = std::chrono::seconds(1);

bool isRelayed(const Envelope& envelope) { return envelope.relay != Envelope::Relay::None; }

/// The code tells a courier that a nudge may have crossed it.
Error moving(const Envelope& envelope) {
  return {ErrorCode::Fenced,
          toString(envelope.target->key()) + ", or the sender, is moving to another node"};
}

}  // namespace

Dispatcher::Dispatcher(Shard& shard, std::uint32_t partitions, const ClusterOptions& options,
                       std::function<void(std::uint32_t)> vacated)
    : shard_(shard),
      patience_(options.waitForOwner),
      startingUntil_(now() + options.lease),
      vacated_(std::move(vacated)),
      chart_(std::make_shared<Chart>(Chart{std::vector<Chart::Partition>(partitions), {}})),
      lanes_(partitions) {
  shard_.setPlacement(this);
}

Dispatcher::~Dispatcher() {
  shard_.close();  // or what a dead-letter hook sends would load actors that belong elsewhere
  shard_.setPlacement(nullptr);
  for (Lane& lane : lanes_) {
    lane.returned.splice(lane.waiting);
    while (Hop* hop = lane.returned.popFront()) hop->giveUp(systemStopped());
  }
}

Epochs Dispatcher::epochsFrom(const Target& sender) const {
  const std::uint32_t index = indexOf(sender);
  return {index, lanes_[index].servedEpoch, 0};
}

void Dispatcher::place(Envelope& envelope) {
  const std::uint32_t index = indexOf(*envelope.target);
  Lane& lane = lanes_[index];
  if (envelope.type == Envelope::Type::Wake) {
    // Whoever serves the partition next wakes its actors itself.
    return lane.phase == Phase::Open ? shard_.accept(envelope) : envelope.complete();
  }
  const bool delivery = envelope.type == Envelope::Type::Delivery;
  if (delivery || envelope.type == Envelope::Type::Release) {
    // A release is safe however late it comes, but what it tells of its sender must be known before
    // it drops a receipt.
    if (isStale(static_cast<const Parcel&>(envelope)) && delivery) return bounce(envelope);
  }
  const Step step = stepFor(envelope, index);
  if (step == Step::Accept) return shard_.accept(envelope);
  if (step == Step::Relay) return relay(*new Hop(envelope), index);
  // A delivery that waited could be overtaken by its release.
  if (step == Step::Bounce || delivery) return bounce(envelope);
  if (held_ >= maxHeld) {
    return envelope.refuse(
        {ErrorCode::Full, fmt::format("{} messages wait for actors that are moving", held_)});
  }
  hold(*new Hop(envelope), lane.waiting);
}

bool Dispatcher::isStale(const Parcel& parcel) {
  const Epochs& epochs = parcel.epochs;
  if (epochs.sender == 0) return false;
  if (epochs.senderPartition >= lanes_.size()) return true;
  std::uint64_t& heard = lanes_[epochs.senderPartition].heardEpoch;
  heard = std::max({heard, epochs.sender, chart_->partitions[epochs.senderPartition].epoch});
  return epochs.sender < heard;
}

Dispatcher::Step Dispatcher::stepFor(const Envelope& envelope, std::uint32_t index) const {
  const Lane& lane = lanes_[index];
  const Chart::Partition& partition = chart_->partitions[index];
  // The clock is read here, as a node that was paused may get to a message before any timer.
  const bool current = shard_.scheduler().platform().sinceBoot() < chart_->validUntil;
  if (isRelayed(envelope)) {
    const std::uint64_t epoch = static_cast<const Parcel&>(envelope).epochs.destination;
    if (epoch > partition.epoch) return Step::Hold;  // its sender has heard the news first
    if (epoch != lane.servedEpoch || !current || shard_.closing()) return Step::Bounce;
    if (lane.phase == Phase::Draining) return Step::Hold;
    return lane.phase == Phase::Open && !awaitsHosting(envelope) ? Step::Accept : Step::Bounce;
  }
  if (!current || (lane.holding && envelope.type != Envelope::Type::Delivery)) return Step::Hold;
  if (lane.phase == Phase::Open) return Step::Accept;
  return lane.phase == Phase::Closed && !partition.owner.empty() ? Step::Relay : Step::Hold;
}

bool Dispatcher::awaitsHosting(const Envelope& envelope) const {
  return now() < startingUntil_ && shard_.router()->kindOf(envelope.target->key()) == nullptr;
}

void Dispatcher::bounce(Envelope& envelope) {
  if (isRelayed(envelope)) envelope.relay = Envelope::Relay::Unsent;
  envelope.refuse(moving(envelope));
}

void Dispatcher::relay(Hop& hop, std::uint32_t index) {
  lanes_[index].flying.pushBack(hop);
  if (hop.type != Envelope::Type::Join) shard_.counters().relaying.add();
  reviewLater();
  hop.send(chart_->partitions[index].owner, chart_->partitions[index].epoch);
}

void Dispatcher::hold(Hop& hop, List<Hop, Hop>& list) {
  if (!isRelayed(hop.original())) lanes_[indexOf(*hop.original().target)].holding = true;
  if (!hop.deadline) hop.deadline = now() + patience_;
  list.pushBack(hop);
  ++held_;
  if (hop.type != Envelope::Type::Join) shard_.counters().relaying.add();
  reviewLater();
}

void Dispatcher::returned(Hop& hop) {
  const std::uint32_t index = indexOf(*hop.original().target);
  Lane& lane = lanes_[index];
  hop.Link<Hop>::unlink();
  if (hop.type != Envelope::Type::Join) shard_.counters().relaying.add(-1);
  const bool moved = hop.epochs.destination != chart_->partitions[index].epoch;
  if (hop.mayRepeat()) {
    awaitFlying(lane);
    hold(hop, lane.returned);
  } else if (hop.type == Envelope::Type::Delivery && hop.isLost()) {
    hop.giveUp({ErrorCode::Fenced, hop.answer.error->message});
  } else {
    hop.finish();
  }
  if (moved && lane.holding && lane.flying.empty()) flush(index);
}

void Dispatcher::awaitFlying(Lane& lane) {
  if (!std::exchange(lane.holding, true)) lane.patientUntil = now() + stragglerPatience;
}

void Dispatcher::follow(ChartPtr chart) {
  const ChartPtr old = std::exchange(chart_, std::move(chart));
  std::vector<bool> leaving(lanes_.size());
  for (std::size_t index = 0; index < lanes_.size(); ++index) {
    Lane& lane = lanes_[index];
    const Chart::Partition& partition = chart_->partitions[index];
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
    lost[index] = lanes_[index].actors != 0 && chart_->partitions[index].duty == Duty::None;
  }
  if (std::ranges::find(lost, true) != lost.end()) {
    shard_.evict([&](const Target& target) -> bool { return lost[indexOf(target)]; },
                 {ErrorCode::Unavailable, "its node lost the actor's partition"});
  }
  for (std::uint32_t index = 0; index < lanes_.size(); ++index) flush(index);
}

void Dispatcher::drain(const std::vector<bool>& leaving) {
  const auto selected = [&](const Target& target) -> bool { return leaving[indexOf(target)]; };
  List<Envelope> unhandled;
  for (Cell* cell : shard_.select(selected)) {
    ++lanes_[indexOf(*cell->target())].actors;
    cell->dismiss(unhandled);
  }
  while (Envelope* envelope = unhandled.popFront()) {
    if (envelope->type == Envelope::Type::Wake) {
      envelope->complete();
    } else if (envelope->type == Envelope::Type::Delivery) {
      bounce(*envelope);
    } else {
      hold(*new Hop(*envelope), lanes_[indexOf(*envelope->target)].returned);
    }
  }
  for (std::uint32_t index = 0; index < lanes_.size(); ++index) {
    if (leaving[index]) closeIfEmpty(index);
  }
}

void Dispatcher::unloaded(const Target& target) {
  const std::uint32_t index = indexOf(target);
  if (lanes_[index].phase != Phase::Draining) return;
  --lanes_[index].actors;
  closeIfEmpty(index);
  if (lanes_[index].phase == Phase::Closed) flush(index);
}

void Dispatcher::closeIfEmpty(std::uint32_t index) {
  if (lanes_[index].actors != 0) return;
  lanes_[index].phase = Phase::Closed;
  vacated_(index);
}

void Dispatcher::flush(std::uint32_t index) {
  Lane& lane = lanes_[index];
  if (lane.flying.empty() || now() >= lane.patientUntil) lane.holding = false;
  flush(index, lane.returned);
  flush(index, lane.waiting);
}

void Dispatcher::flush(std::uint32_t index, List<Hop, Hop>& list) {
  List<Hop, Hop> all;
  all.splice(list);
  while (Hop* hop = all.popFront()) {
    --held_;
    if (hop->type != Envelope::Type::Join) shard_.counters().relaying.add(-1);
    const Envelope& envelope = hop->original();
    const Step step = stepFor(envelope, index);
    const bool late = hop->type != Envelope::Type::Join && now() >= *hop->deadline;
    if (envelope.abandoned.load(std::memory_order_relaxed)) {
      hop->giveUp({ErrorCode::Unavailable, "its sender stopped waiting"});
    } else if (step == Step::Accept) {
      shard_.accept(hop->unwrap());
    } else if (step == Step::Bounce || (late && isRelayed(envelope))) {
      bounce(hop->unwrap());
    } else if (late) {
      hop->giveUp({ErrorCode::Unavailable,
                   fmt::format("no node took a message for {} within {:g} s: {}",
                               toString(envelope.target->key()),
                               std::chrono::duration<double>(patience_).count(),
                               hop->answer.error != nullptr ? hop->answer.error->message
                                                            : "its partition has no owner")});
    } else if (step == Step::Relay) {
      relay(*hop, index);
    } else {
      hold(*hop, list);
    }
  }
}

void Dispatcher::withdrawAbandoned(Lane& lane) {
  const Hop* last = nullptr;
  for (Hop* hop = lane.flying.front(); hop != nullptr; hop = lane.flying.after(*hop)) {
    if (!hop->original().abandoned.load(std::memory_order_relaxed)) continue;
    if (!hop->abandoned.exchange(true, std::memory_order_relaxed)) last = hop;
  }
  if (last != nullptr) route(*new Envelope(Envelope::Type::Withdrawal, last->target));
}

void Dispatcher::review() {
  for (std::uint32_t index = 0; index < lanes_.size(); ++index) {
    withdrawAbandoned(lanes_[index]);
    flush(index);
    if (!lanes_[index].flying.empty()) reviewLater();
  }
}

void Dispatcher::reviewLater() {
  if (!reviewer_.pending()) shard_.scheduler().startTimer(reviewer_, reviewEvery);
}

}  // namespace perdure::detail
