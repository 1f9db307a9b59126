// What a delivery sender notes for an operator about a lane that does not move, and what it does
// when the operator steps in.
#include "perdure/persistence/detail/delivery_sender.hpp"
#include "perdure/persistence/detail/durable_cell.hpp"
#include "perdure/persistence/detail/durable_shard.hpp"
#include "perdure/persistence/detail/send_attempt.hpp"

namespace perdure::detail {

[[gnu::noinline]] RouteWatch& DeliverySender::watch(Route& route) {
  if (route.watch == nullptr) {
    DurableShard& shard = cell_.durableShard();
    route.watch = std::make_unique<RouteWatch>(route, shard.nextStretch());
    shard.watchedRoutes().pushBack(*route.watch);
  }
  return *route.watch;
}

[[gnu::noinline]] void DeliverySender::noteAnswer(Route& route, Outgoing& delivery,
                                                  const SendAttempt& attempt, bool vague) {
  delivery.answerWasVague = delivery.answerWasVague || vague;
  if (attempt.serial != delivery.serial) return;
  delivery.failedLast = attempt.verdict == Verdict::Failed;
  if (!delivery.failedLast) return;
  RouteWatch& troubles = watch(route);
  if (route.lane.queue().front() == &delivery) troubles.failing = delivery.id.sequence;
}

void DeliverySender::compensationFailed(Outgoing& rejected, std::string reason) {
  rejected.announced = false;
  RouteWatch::Failures& failures =
      watch(routeOf(*rejected.lane)).compensations[rejected.id.sequence];
  ++failures.count;
  failures.reason = std::move(reason);
}

[[gnu::noinline]] void DeliverySender::retire(Outgoing& rejected) {
  if (const auto& troubles = routeOf(*rejected.lane).watch) {
    troubles->compensations.erase(rejected.id.sequence);
  }
  settle(rejected);
}

void DeliverySender::giveUp(Outgoing& delivery, std::string_view reason, std::uint64_t ticket) {
  invariant(delivery.stage == Outgoing::Stage::Unsettled && delivery.unanswered == 0,
            "a delivery is given up only while no copy of it is in flight");
  decided(delivery, ticket);
  outbox_.setAside(delivery, Outgoing::Stage::Rejected, reason, false);
  announce(delivery);
}

void DeliverySender::retryNow(Lane& lane) {
  Route& route = routeOf(lane);
  for (Outgoing* each = lane.rejected().front(); each != nullptr;
       each = lane.rejected().after(*each)) {
    announce(*each);
  }
  route.resender_.reset();
  route.ListHook<Stalled>::unlink();
  lane.rewind();
  retryReleases(route);
}

}  // namespace perdure::detail
