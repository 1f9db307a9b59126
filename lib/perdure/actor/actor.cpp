#include "perdure/actor/actor.hpp"

#include "perdure/actor/detail/cell.hpp"
#include "perdure/actor/detail/shard.hpp"

namespace perdure::detail {
namespace {

Cell& cellUnderConstruction() {
  const Handling* handling = Handling::current();
  invariant(handling != nullptr && handling->cell != nullptr && !handling->cell->hasActor(),
            "an actor is made by System::spawn or System::host, not constructed directly");
  return *handling->cell;
}

}  // namespace

ActorBase::ActorBase() : cell_(cellUnderConstruction()) {}
ActorBase::~ActorBase() = default;

Task<Result<void>> ActorBase::onStart() { co_return {}; }
Task<void> ActorBase::onStop() { co_return; }

std::string_view ActorBase::id() const { return cell_.target()->key().name(); }
System& ActorBase::system() const { return cell_.shard().router()->system(); }
Timestamp ActorBase::now() const { return cell_.shard().scheduler().platform().wallClock(); }
std::uint64_t ActorBase::random() { return cell_.shard().scheduler().random().next(); }

std::optional<DeliveryId> ActorBase::deliveryId() const {
  const Handling* handling = cell_.ownHandling();
  if (handling == nullptr || handling->delivery.sequence == 0) return std::nullopt;
  return publicId(handling->delivery);
}

void ActorBase::background(Task<Result<void>> task) {
  requireOwnCaptures(task, "background");
  cell_.startTask(Handling::Role::Background, std::move(task));
}

void ActorBase::cancelTimer(std::string_view key) { cell_.cancelTimer(key); }

TargetPtr ActorAccess::self(const ActorBase& actor) { return actor.cell_.target(); }

TargetPtr ActorAccess::sibling(const ActorBase& actor, std::string_view name) {
  const Target& self = *actor.cell_.target();
  return Target::make(self.router(), {}, self.key().kind(), name);
}

void ActorAccess::startTimer(ActorBase& actor, std::string_view key, Duration delay,
                             BodyPtr message) {
  actor.cell_.startTimer(key, delay, std::move(message));
}

}  // namespace perdure::detail
