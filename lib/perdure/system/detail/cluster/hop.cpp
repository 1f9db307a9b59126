#include "perdure/system/detail/cluster/hop.hpp"

#include "perdure/system/detail/cluster/dispatcher.hpp"

namespace perdure::detail {

Hop::Hop(Envelope& envelope) : Parcel(envelope.type, {}, nullptr, {}), original_(envelope) {
  if (type != Type::Delivery && type != Type::Release) return;
  transmission = static_cast<const Parcel&>(envelope).transmission;
  epochs = static_cast<const Parcel&>(envelope).epochs;
}

void Hop::send(std::string_view node, std::uint64_t epoch) {
  const Target& actor = *original_.target;
  target = Target::make(actor.router(), node, actor.key().kind(), actor.key().name());
  if (body == nullptr) body = std::move(original_.body);
  epochs.destination = epoch;
  answer = {};
  relay = Relay::Unsent;
  homeward_ = false;
  route(*this);
}

bool Hop::isLost() const {
  return relay == Relay::Sent ||
         (relay == Relay::Unsent && answer.error->code == ErrorCode::Unavailable);
}

bool Hop::mayRepeat() const {
  // A delivery's own sender resends it: repeated here, it could come after its release.
  if (type == Type::Delivery || !isLost() || original_.abandoned) return false;
  return relay == Relay::Unsent || type == Type::Join || type == Type::Release;
}

Envelope& Hop::unwrap() {
  const std::unique_ptr<Hop> self(this);
  if (body != nullptr) original_.body = std::move(body);
  return original_;
}

void Hop::finish() {
  original_.answer = std::move(answer);
  original_.verdict = verdict;
  unwrap().complete();
}

void Hop::giveUp(Error error) { unwrap().refuse(std::move(error)); }

void Hop::complete() {
  homeward_ = true;
  Router& router = *original_.target->router();
  const std::shared_ptr<Port> home = router.port(router.shardOf(*original_.target));
  Scheduler::send(home, *this);
}

void Hop::run() {
  if (!homeward_) return Parcel::run();
  const Shard* shard = Shard::here();
  if (shard == nullptr) return finish();
  static_cast<Dispatcher*>(shard->placement())->returned(*this);
}

void Hop::drop() { homeward_ ? finish() : Parcel::drop(); }

}  // namespace perdure::detail
