#include "perdure/persistence/detail/delivery_sender.hpp"

#include <algorithm>

#include "perdure/core/detail/probe.hpp"
#include "perdure/delivery/detail/ledger.hpp"
#include "perdure/persistence/detail/durable_cell.hpp"
#include "perdure/persistence/detail/durable_shard.hpp"
#include "perdure/persistence/detail/ledger_manager.hpp"
#include "perdure/persistence/detail/send_attempt.hpp"
#include "perdure/runtime/sleep.hpp"

namespace perdure::detail {
namespace {

/// For how long a sender stays loaded for a release that does not get through.
constexpr Duration releasePatience = std::chrono::minutes(1);

}  // namespace

DeliverySender::DeliverySender(DurableCell& cell, Outbox& outbox) : cell_(cell), outbox_(outbox) {}

DeliverySender::~DeliverySender() {
  if (active_ == nullptr) return;
  halt();
  active_->returnAddress->orphan();
  cell_.shard().counters().unsettled.add(-static_cast<std::int64_t>(active_->counted));
  cell_.shard().counters().held.add(-static_cast<std::int64_t>(active_->countedHeld));
}

DeliverySender::Active& DeliverySender::active() {
  return active_ != nullptr ? *active_ : activate();
}

[[gnu::noinline]] DeliverySender::Active& DeliverySender::activate() {
  PersistenceOptions chosen = cell_.options();
  // A year is for ever here, and leaves room for doubling and jitter.
  constexpr Duration shortest = std::chrono::milliseconds(1);
  constexpr Duration longest = std::chrono::years(1);
  chosen.redeliverAfter = std::clamp(chosen.redeliverAfter, shortest, longest);
  chosen.maxRedeliverAfter = std::clamp(chosen.maxRedeliverAfter, chosen.redeliverAfter, longest);
  chosen.window = std::max<std::size_t>(chosen.window, 1);
  auto made = std::make_unique<Active>(*this);
  made->options = chosen;
  made->returnAddress = new ReturnAddress(*this, cell_.shard().scheduler().port());
  active_ = std::move(made);
  return *active_;
}

bool DeliverySender::halted() const { return active_->returnAddress->sender == nullptr; }

const PersistenceOptions& DeliverySender::options() { return active().options; }
WaitList& DeliverySender::settlements() { return active().settlements; }

void DeliverySender::resume() {
  const auto& lanes = outbox_.lanes();
  for (Lane* lane = lanes.front(); lane != nullptr; lane = lanes.after(*lane)) {
    touch(routeOf(*lane));
    lane->forEach([&](Outgoing& each) {
      doubtIfRestored(each);
      if (each.isHeld() || !each.isQueued()) announce(each);
    });
  }
}

void DeliverySender::finish() {
  if (active_ == nullptr || halted()) return;
  // Nothing more is sent, and the gate holds each release until its abandonment is durable.
  for (const auto& abandonment : std::exchange(active_->abandonments, {})) {
    if (Outgoing* delivery = outbox_.find(abandonment.id)) remove(*delivery);
  }
  while (Route* route = active_->needingWork.popFront()) sendReleases(*route);
}

void DeliverySender::halt() {
  if (active_ == nullptr || halted()) return;
  active_->returnAddress->sender = nullptr;
  active_->job.unlink();
  const auto& lanes = outbox_.lanes();
  for (Lane* lane = lanes.front(); lane != nullptr; lane = lanes.after(*lane))
    lane->attachment.reset();
}

Route& DeliverySender::routeOf(Lane& lane, const TargetPtr& destination) {
  if (lane.attachment == nullptr) attachRoute(lane, destination);
  return static_cast<Route&>(*lane.attachment);
}

[[gnu::noinline]] void DeliverySender::attachRoute(Lane& lane, const TargetPtr& destination) {
  const std::shared_ptr<Router>& router = cell_.shard().router();
  const bool reusable = destination && destination->router() == router;
  auto route = std::make_unique<Route>(
      *this, lane, reusable ? destination : Target::make(router, lane.destination()),
      cell_.durableShard().outboxShare(lane.destination()));
  cell_.durableShard().addRoute(*route);
  lane.attachment = std::move(route);
}

void DeliverySender::touch(Route& route) {
  if (!route.ListHook<NeedsWork>::linked()) active().needingWork.pushBack(route);
  cell_.shard().scheduler().atEndOfTick(active_->job);
}

void DeliverySender::added(Outgoing& delivery, const TargetPtr& destination) {
  cell_.shard().scheduler().atEndOfTick(active().job);
  Route& route = routeOf(*delivery.lane, destination);
  route.count();
  awaitWrite(route, delivery.ticket);
}

void DeliverySender::awaitWrite(Route& route, std::uint64_t ticket) {
  if (route.ListHook<AwaitsWrite>::linked()) return;
  // Waiting for a later write than need be keeps the list sorted at no cost.
  const Route* last = active_->awaitingWrites.back();
  route.awaitedTicket_ = last != nullptr ? std::max(ticket, last->awaitedTicket_) : ticket;
  active_->awaitingWrites.pushBack(route);
}

[[gnu::flatten]] void DeliverySender::settle(Outgoing& delivery) {
  active().settled.push_back(delivery.id.sequence);
  remove(delivery);
}

void DeliverySender::abandon(Outgoing& delivery, std::uint64_t ticket) {
  if (delivery.isPartlyDone()) return settle(delivery);
  if (delivery.stage != Outgoing::Stage::Unsettled) return;
  outbox_.abandon(delivery);
  active().settled.push_back(delivery.id.sequence);
  active_->abandonments.push_back({ticket, delivery.id});
  active_->settlements.wakeAll();
}

void DeliverySender::writesLanded() {
  if (active_ == nullptr || halted()) return;
  const Gate& gate = cell_.gate();
  auto& awaiting = active_->awaitingWrites;
  while (!awaiting.empty() && gate.isDurable(awaiting.front()->awaitedTicket_)) {
    touch(*awaiting.popFront());
  }
  auto& abandonments = active_->abandonments;
  auto each = abandonments.begin();
  for (; each != abandonments.end() && gate.isDurable(each->ticket); ++each) {
    if (Outgoing* delivery = outbox_.find(each->id)) remove(*delivery);
  }
  abandonments.erase(abandonments.begin(), each);
}

void DeliverySender::remove(Outgoing& delivery) {
  touch(routeOf(*delivery.lane));
  outbox_.remove(delivery);
}

[[gnu::noinline]] void DeliverySender::writeSettledNow(Ledger& ledger, std::string& frames) {
  ledger.writeSettled(active_->settled, frames);
  active_->settled.clear();
}

void DeliverySender::work() {
  Active& state = *active_;
  if (!state.settled.empty()) cell_.writeLedger();
  bool laneEnded = false;
  while (Route* route = state.needingWork.popFront()) {
    route->count();
    transmit(*route);
    sendReleases(*route);
    superviseResending(*route);
    laneEnded = outbox_.eraseIfEmpty(route->lane) || laneEnded;
  }
  Counters& counters = cell_.shard().counters();
  const std::size_t before = std::exchange(state.counted, outbox_.size());
  const std::size_t heldBefore = std::exchange(state.countedHeld, outbox_.held());
  counters.unsettled.add(static_cast<std::int64_t>(state.counted - before));
  counters.held.add(static_cast<std::int64_t>(state.countedHeld - heldBefore));
  state.settlements.wakeAll();
  if (state.counted == 0 && (before != 0 || laneEnded)) cell_.advance();
}

Origin DeliverySender::originOn(const Route& route) const {
  const Placement* placement = cell_.shard().placement();
  // The lane's address decides, and not its target. A lane that names this very node as its peer
  // has a local target here, but its transmissions came over a connection before the sender moved
  // here.
  if (placement == nullptr || route.lane.destination().peer().empty()) return {};
  const Epochs epochs = placement->epochsFrom(*cell_.target());
  return {cell_.durableShard().storeHash() + epochs.senderPartition, epochs.sender};
}

DeliverySender::SendAttempt& DeliverySender::attempt(Envelope::Type type, const Route& route,
                                                     BodyPtr message, const Transmission& header) {
  auto* made = new SendAttempt(type, route, std::move(message), header, *active_->returnAddress);
  made->nudgesBefore = cell_.durableShard().nudges();
  if (const Placement* placement = cell_.shard().placement()) {
    made->epochs = placement->epochsFrom(*cell_.target());
  }
  return *made;
}

[[gnu::flatten]] void DeliverySender::transmit(Route& route) {
  DurableShard& shard = cell_.durableShard();
  const Origin origin = originOn(route);
  while (Outgoing* delivery = route.lane.next(active_->options.window)) {
    if (!cell_.gate().isDurable(delivery->ticket)) {
      awaitWrite(route, delivery->ticket);
      break;
    }
    route.lane.prefetchAfter(*delivery);
    if (delivery->serial != 0) shard.counters().resends.add();
    SendAttempt& made = attempt(
        Envelope::Type::Delivery, route,
        std::make_unique<EncodedBody>(shard.schemaOf(delivery->type), delivery->payload.view()),
        route.lane.transmit());
    made.serial = delivery->serial;
    made.transmission.origin = origin;
    detail::route(made);
  }
}

void DeliverySender::superviseResending(Route& route) {
  const Lane& lane = route.lane;
  const Outgoing* oldest = lane.queue().front();
  const bool underWay = (oldest != nullptr && (oldest->serial != 0 || lane.stopped())) ||
                        !lane.rejected().empty() || failedRelease(lane) != nullptr;
  if (underWay && !route.resender_) route.resender_.emplace(resend(route));
  const auto& tokens = lane.tokens();
  bool releasing = false;
  for (const LaneToken* each = tokens.front(); each != nullptr; each = tokens.after(*each)) {
    releasing = releasing || each->release == LaneToken::Release::InFlight;
  }
  // A release that is being tried again keeps its back-off.
  if (underWay || oldest != nullptr || (releasing && route.releasesFailedFor_ != Duration()))
    return;
  route.resender_.reset();
  route.backedOff_ = false;
  route.releasesFailedFor_ = {};
}

Task<void> DeliverySender::resend(Route& route) {
  const PersistenceOptions& chosen = active_->options;
  Lane& lane = route.lane;
  for (Duration pause = chosen.redeliverAfter;;) {
    route.progressed_ = false;
    const Duration jittered = cell_.shard().scheduler().random().jitter(pause);
    route.resendAt_ = cell_.shard().scheduler().now() + jittered;
    co_await sleep(jittered);

    for (Outgoing* each = lane.rejected().front(); each != nullptr;
         each = lane.rejected().after(*each)) {
      announce(*each);
    }
    if (LaneToken* token = failedRelease(lane)) {
      route.releasesFailedFor_ += pause;
      if (route.releasesFailedFor_ >= releasePatience && !route.releaseCameEarly_) {
        cell_.ledgerManager().postponeReleases(*token);
      }
      retryReleases(route);
    }
    if (route.progressed_ && !lane.stopped()) continue;
    for (Outgoing* each = lane.queue().front(); each != nullptr && each->sent;
         each = lane.queue().after(*each)) {
      if (std::cmp_greater_equal(each->attempts, chosen.warnAfterAttempts)) announce(*each);
    }
    probe<"delivery: a lane resends after a timeout">();
    if (const Outgoing* oldest = lane.queue().front(); oldest != nullptr && oldest->sent) {
      watch(route).failing = oldest->id.sequence;
    }
    route.ListHook<Stalled>::unlink();
    lane.rewind();
    touch(route);
    pause = std::min(2 * pause, chosen.maxRedeliverAfter);
    route.backedOff_ = true;
  }
}

void DeliverySender::nudge(Route& route) {
  route.ListHook<Stalled>::unlink();
  if (route.lane.stopped()) route.lane.rewind();
  retryReleases(route);
}

bool DeliverySender::mayHaveAppeared(const SendAttempt& attempt, const Error& error) const {
  const bool absent = error.code == ErrorCode::NotFound || error.code == ErrorCode::Stopped ||
                      error.code == ErrorCode::Fenced;
  return attempt.nudgesBefore != cell_.durableShard().nudges() &&
         (absent || attempt.target->isRemote());
}

void DeliverySender::returned(SendAttempt& attempt) {
  attempt.type == Envelope::Type::Delivery ? answered(attempt) : releaseAnswered(attempt);
}

void DeliverySender::answered(SendAttempt& attempt) {
  Outgoing* delivery = outbox_.find(attempt.transmission.id);
  if (delivery == nullptr || !delivery->isQueued()) return;
  Route& route = routeOf(*delivery->lane);
  const Verdict verdict = attempt.verdict;
  invariant(attempt.answer.error != nullptr ||
                (verdict != Verdict::Rejected && verdict != Verdict::PartlyDone),
            "a rejection and a partly done delivery come with their reason");
  const bool abandoned = delivery->stage == Outgoing::Stage::Abandoned;
  if (verdict == Verdict::Confirmed || verdict == Verdict::Rejected ||
      verdict == Verdict::PartlyDone) {
    route.progressed_ = true;
    if (std::exchange(route.backedOff_, false)) route.resender_.reset();
  }
  if (verdict == Verdict::Confirmed) return abandoned ? remove(*delivery) : settle(*delivery);
  if (verdict == Verdict::PartlyDone && !abandoned) {
    return cell_.ledgerManager().hold(*delivery, attempt.answer.error->message);
  }

  // Fenced is also what a transmission gets that was lost between two nodes of a journal.
  const Error* failure = verdict == Verdict::Failed ? attempt.answer.error.get() : nullptr;
  const bool reached =
      failure == nullptr || mayHaveTakenEffect(failure->code) || failure->code == ErrorCode::Fenced;
  if (reached) delivery->token->reached = true;
  noteAnswer(route, *delivery, attempt, reached && verdict != Verdict::Deferred);
  const bool appeared = attempt.answer.error && mayHaveAppeared(attempt, *attempt.answer.error);
  std::optional<Error> error;
  if (attempt.answer.error != nullptr) error = std::move(*attempt.answer.error);
  const bool wasStopped = route.lane.stopped();
  outbox_.answered(*delivery, attempt.serial, verdict, std::move(error));
  if (delivery->stage == Outgoing::Stage::Rejected) announce(*delivery);
  if (route.lane.stopped() && !wasStopped) {
    if (appeared) {
      probe<"delivery: its destination appears while an error is on its way">();
      return nudge(route);
    }
    cell_.durableShard().addStalled(route);
  }
  touch(route);
}

}  // namespace perdure::detail
