#include "perdure/system/detail/cluster/relay_envelope.hpp"

#include "perdure/core/detail/invariant.hpp"
#include "perdure/system/detail/cluster/partition_router.hpp"

namespace perdure::detail {

RelayEnvelope::RelayEnvelope(Envelope& envelope)
    : TrackedEnvelope(envelope.type, {}, nullptr, {}), original_(envelope) {
  if (!traits().isTracked) return;
  transmission = static_cast<const TrackedEnvelope&>(envelope).transmission;
  epochs = static_cast<const TrackedEnvelope&>(envelope).epochs;
}

void RelayEnvelope::send(std::string_view node, std::uint64_t epoch) {
  invariant(stage_ == Stage::WithRouter, "a relayed envelope is sent again only once it is back");
  const Target& actor = *original_.target;
  target = Target::make(actor.router(), node, actor.key().kind(), actor.key().name());
  if (body == nullptr) body = std::move(original_.body);
  epochs.destination = epoch;
  answer = {};
  relay = Relay::Unsent;
  stage_ = Stage::Sent;
  reopen();
  route(*this);
}

bool RelayEnvelope::isLost() const {
  return relay == Relay::Sent ||
         (relay == Relay::Unsent && answer.error->code == ErrorCode::Unavailable);
}

bool RelayEnvelope::mayRepeat() const {
  // A delivery's own sender resends it. Repeated from here, it could arrive after its release.
  if (type == Type::Delivery || !isLost() || original_.abandoned) return false;
  // One that was sent may have been handled, and only these two do no harm if they are repeated.
  return relay == Relay::Unsent || type == Type::Join || type == Type::Release;
}

Envelope& RelayEnvelope::unwrap() {
  invariant(stage_ != Stage::Sent, "an envelope is not ended while its stand-in is under way");
  const std::unique_ptr<RelayEnvelope> self(this);
  if (body != nullptr) original_.body = std::move(body);
  return original_;
}

void RelayEnvelope::finish() {
  original_.answer = std::move(answer);
  original_.verdict = verdict;
  unwrap().complete();
}

void RelayEnvelope::giveUp(Error error) { unwrap().refuse(std::move(error)); }

void RelayEnvelope::completed() {
  invariant(stage_ == Stage::Sent, "a relayed envelope is completed once for each journey");
  stage_ = Stage::Returning;
  Router& router = *original_.target->router();
  const std::shared_ptr<Port> home = router.port(router.shardOf(*original_.target));
  Scheduler::send(home, *this);
}

void RelayEnvelope::run() {
  if (stage_ != Stage::Returning) return TrackedEnvelope::run();
  const Shard* shard = Shard::here();
  if (shard == nullptr) return finish();
  stage_ = Stage::WithRouter;
  static_cast<PartitionRouter*>(shard->placement())->returned(*this);
}

void RelayEnvelope::drop() { stage_ == Stage::Returning ? finish() : TrackedEnvelope::drop(); }

}  // namespace perdure::detail
