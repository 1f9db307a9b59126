#include "perdure/persistence/detail/courier.hpp"

#include <algorithm>
#include <atomic>

#include "perdure/delivery/detail/ledger.hpp"
#include "perdure/persistence/detail/bookkeeper.hpp"
#include "perdure/persistence/detail/durable_cell.hpp"
#include "perdure/persistence/detail/durable_shard.hpp"
#include "perdure/runtime/sleep.hpp"

namespace perdure::detail {

/// Where answers come back to, from any thread and at any time. It lasts until its courier and all
/// dispatches are gone. Those that come back while the courier lives need no locked instruction.
class Courier::Anchor : public Pooled {
 public:
  Anchor(Courier& owner, std::shared_ptr<Port> home) : courier(&owner), port(std::move(home)) {}

  /// These three are for the courier's thread.
  void dispatched() { ++away_; }
  void returned() { orphaned_ ? dropped() : void(--away_); }
  void orphan() {
    orphaned_ = true;
    count(away_);
  }
  void dropped() { count(-1); }

  /// Null once it has halted.
  Courier* courier;
  const std::shared_ptr<Port> port;

 private:
  // Until `orphan`, the balance only falls from zero.
  void count(std::int64_t change) {
    if (balance_.fetch_add(change, std::memory_order_acq_rel) + change == 0) delete this;
  }

  std::int64_t away_ = 0;
  std::atomic<std::int64_t> balance_ = 0;
  bool orphaned_ = false;
};

/// One transmission, which comes back with its verdict without passing the sender's mailbox.
class Courier::Dispatch final : public Parcel {
 public:
  Dispatch(const Route& route, BodyPtr message, const Transmission& header, Anchor& home)
      : Parcel(Type::Delivery, route.target, std::move(message), header), home_(&home) {
    home.dispatched();
  }
  ~Dispatch() override {
    if (home_ != nullptr) home_->dropped();
  }

  void complete() override {
    returning_ = true;
    Scheduler::send(home_->port, *this);
  }
  void run() override {
    if (!returning_) return Parcel::run();
    const std::unique_ptr<Dispatch> self(this);
    if (home_->courier != nullptr) home_->courier->answered(*this);
    std::exchange(home_, nullptr)->returned();
  }
  void drop() override { delete this; }

  std::uint32_t serial = 0;
  std::uint32_t nudgesBefore = 0;

 private:
  Anchor* home_;
  bool returning_ = false;
};

Courier::Courier(DurableCell& cell, Outbox& outbox) : cell_(cell), outbox_(outbox) {}

Courier::~Courier() {
  if (active_ == nullptr) return;
  halt();
  active_->anchor->orphan();
  cell_.shard().counters().unsettled.add(-static_cast<std::int64_t>(active_->counted));
}

Courier::Active& Courier::active() {
  if (active_ != nullptr) return *active_;
  PersistenceOptions chosen = cell_.options();
  // A year is for ever here, and leaves room for doubling and jitter.
  constexpr Duration shortest = std::chrono::milliseconds(1);
  constexpr Duration longest = std::chrono::years(1);
  chosen.redeliverAfter = std::clamp(chosen.redeliverAfter, shortest, longest);
  chosen.maxRedeliverAfter = std::clamp(chosen.maxRedeliverAfter, chosen.redeliverAfter, longest);
  chosen.window = std::max<std::size_t>(chosen.window, 1);
  auto made = std::make_unique<Active>(*this);
  made->options = chosen;
  made->anchor = new Anchor(*this, cell_.shard().scheduler().port());
  active_ = std::move(made);
  return *active_;
}

bool Courier::halted() const { return active_->anchor->courier == nullptr; }

const PersistenceOptions& Courier::options() { return active().options; }
WaitList& Courier::settlements() { return active().settlements; }

void Courier::resume() {
  const auto& lanes = outbox_.lanes();
  for (Lane* lane = lanes.front(); lane != nullptr; lane = lanes.after(*lane))
    touch(routeOf(*lane));
}

void Courier::finish() {
  if (active_ == nullptr || halted()) return;
  // Nothing more is sent, and the gate holds each release until its abandonment is durable.
  for (const auto& abandonment : std::exchange(active_->abandonments, {})) {
    if (Outgoing* delivery = outbox_.find(abandonment.id)) remove(*delivery);
  }
  while (Route* route = active_->needingWork.popFront()) sendReleases(*route);
}

void Courier::halt() {
  if (active_ == nullptr || halted()) return;
  active_->anchor->courier = nullptr;
  active_->job.unlink();
  const auto& lanes = outbox_.lanes();
  for (Lane* lane = lanes.front(); lane != nullptr; lane = lanes.after(*lane))
    lane->attachment.reset();
}

Route& Courier::routeOf(Lane& lane, const TargetPtr& destination) {
  if (lane.attachment == nullptr) {
    const std::shared_ptr<Router>& router = cell_.shard().router();
    const bool reusable = destination && destination->router() == router;
    auto route = std::make_unique<Route>(
        *this, lane, reusable ? destination : Target::make(router, lane.destination()));
    cell_.home().addRoute(*route);
    lane.attachment = std::move(route);
  }
  return static_cast<Route&>(*lane.attachment);
}

void Courier::touch(Route& route) {
  if (!route.Link<NeedsWork>::linked()) active().needingWork.pushBack(route);
  cell_.shard().scheduler().atEndOfTick(active_->job);
}

void Courier::added(Outgoing& delivery, const TargetPtr& destination) {
  cell_.shard().scheduler().atEndOfTick(active().job);
  awaitWrite(routeOf(*delivery.lane, destination), delivery.ticket);
}

void Courier::awaitWrite(Route& route, std::uint64_t ticket) {
  if (route.Link<AwaitsWrite>::linked()) return;
  // Waiting for a later write than need be keeps the list sorted at no cost.
  const Route* last = active_->awaitingWrites.back();
  route.awaitedTicket_ = last != nullptr ? std::max(ticket, last->awaitedTicket_) : ticket;
  active_->awaitingWrites.pushBack(route);
}

void Courier::abandon(const RawId& id, std::uint64_t ticket) {
  Outgoing* delivery = outbox_.find(id);
  if (delivery == nullptr || delivery->stage != Outgoing::Stage::Unsettled) return;
  outbox_.abandon(*delivery);
  active().settled.push_back(id.sequence);
  active_->abandonments.push_back({ticket, id});
  active_->settlements.wakeAll();
}

void Courier::writesLanded() {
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

void Courier::remove(Outgoing& delivery) {
  touch(routeOf(*delivery.lane));
  outbox_.remove(delivery);
}

void Courier::writeSettledNow(Ledger& ledger, std::string& frames) {
  ledger.writeSettled(active_->settled, frames);
  active_->settled.clear();
}

void Courier::work() {
  Active& state = *active_;
  if (!state.settled.empty()) cell_.writeBooks();
  while (Route* route = state.needingWork.popFront()) {
    transmit(*route);
    sendReleases(*route);
  }
  const std::size_t before = std::exchange(state.counted, outbox_.size());
  cell_.shard().counters().unsettled.add(static_cast<std::int64_t>(state.counted - before));
  state.settlements.wakeAll();
  if (before != 0 && state.counted == 0) cell_.advance();
}

void Courier::sendReleases(Route& route) {
  outbox_.takeReleases(route.lane, [&](const RawId& upTo) { release(route, upTo); });
}

void Courier::release(const Route& route, const RawId& upTo) {
  const Placement* placement = cell_.shard().placement();
  // A peer knows nothing of epochs, and an earlier incarnation may have left a transmission on its
  // way there from another node. Only the receipt can show that one to be a duplicate.
  const bool toPeer = !route.lane.destination().peer().empty();
  if (placement != nullptr && toPeer && !cell_.books().ownsToken(upTo.token)) return;
  auto* parcel = new Parcel(Envelope::Type::Release, route.target, nullptr, {upTo, {}});
  if (placement != nullptr) parcel->epochs = placement->epochsFrom(*cell_.target());
  // The gate holds it until the settlements that it speaks of are durable.
  cell_.gate().pass(*parcel);
}

void Courier::transmit(Route& route) {
  DurableShard& shard = cell_.home();
  while (Outgoing* delivery = route.lane.next(active_->options.window)) {
    if (!cell_.gate().isDurable(delivery->ticket)) {
      awaitWrite(route, delivery->ticket);
      break;
    }
    route.lane.prefetchAfter(*delivery);
    if (delivery->serial != 0) shard.counters().resends.add();
    auto* dispatch = new Dispatch(
        route,
        std::make_unique<EncodedBody>(shard.schemaOf(delivery->type), delivery->payload.view()),
        route.lane.transmit(), *active_->anchor);
    dispatch->serial = delivery->serial;
    dispatch->nudgesBefore = shard.nudges();
    if (const Placement* placement = shard.placement()) {
      dispatch->epochs = placement->epochsFrom(*cell_.target());
    }
    detail::route(*dispatch);
  }
  const Outgoing* oldest = route.lane.queue().front();
  const bool underWay = (oldest != nullptr && (oldest->serial != 0 || route.lane.stopped())) ||
                        !route.lane.rejected().empty();
  if (underWay && !route.resender_) route.resender_.emplace(resend(route));
}

Task<void> Courier::resend(Route& route) {
  const PersistenceOptions& chosen = active_->options;
  Lane& lane = route.lane;
  for (Duration pause = chosen.redeliverAfter;;) {
    route.progressed_ = false;
    co_await sleep(cell_.shard().scheduler().random().jitter(pause));

    for (Outgoing* each = lane.rejected().front(); each != nullptr;
         each = lane.rejected().after(*each)) {
      announce(*each);
    }
    if (route.progressed_ && !lane.stopped()) continue;
    for (Outgoing* each = lane.queue().front(); each != nullptr && each->sent;
         each = lane.queue().after(*each)) {
      if (std::cmp_greater_equal(each->attempts, chosen.warnAfterAttempts)) announce(*each);
    }
    route.Link<Stalled>::unlink();
    lane.rewind();
    touch(route);
    pause = std::min(2 * pause, chosen.maxRedeliverAfter);
    route.backedOff_ = true;
  }
}

void Courier::nudge(Route& route) {
  route.Link<Stalled>::unlink();
  route.lane.rewind();
  touch(route);
}

void Courier::answered(Dispatch& dispatch) {
  Outgoing* delivery = outbox_.find(dispatch.transmission.id);
  if (delivery == nullptr || delivery->stage == Outgoing::Stage::Rejected) return;
  Route& route = routeOf(*delivery->lane);
  if (dispatch.verdict == Verdict::Confirmed || dispatch.verdict == Verdict::Rejected) {
    route.progressed_ = true;
    if (std::exchange(route.backedOff_, false)) route.resender_.reset();
  }
  if (dispatch.verdict == Verdict::Confirmed) {
    if (delivery->stage == Outgoing::Stage::Unsettled)
      active_->settled.push_back(delivery->id.sequence);
    return remove(*delivery);
  }

  std::optional<Error> error;
  if (dispatch.answer.error != nullptr) error = std::move(*dispatch.answer.error);
  const bool absent =
      error && (error->code == ErrorCode::NotFound || error->code == ErrorCode::Stopped ||
                error->code == ErrorCode::Fenced);
  const bool wasStopped = route.lane.stopped();
  outbox_.answered(*delivery, dispatch.serial, dispatch.verdict, std::move(error));
  if (delivery->stage == Outgoing::Stage::Rejected) announce(*delivery);
  if (route.lane.stopped() && !wasStopped) {
    // The destination may have appeared while this answer was on its way.
    const bool nudged = dispatch.nudgesBefore != cell_.home().nudges();
    if (nudged && (absent || route.target->isRemote())) return nudge(route);
    cell_.home().addStalled(route);
  }
  touch(route);
}

void Courier::announce(Outgoing& delivery) {
  if (delivery.stage == Outgoing::Stage::Abandoned || std::exchange(delivery.announced, true))
    return;
  cell_.remind(*new Hook(cell_.target(), delivery.id, delivery.stage == Outgoing::Stage::Rejected));
}

std::optional<Unconfirmed> Courier::describe(const Hook& hook) const {
  const Outgoing* delivery = outbox_.find(hook.id);
  const auto stage = hook.rejected ? Outgoing::Stage::Rejected : Outgoing::Stage::Unsettled;
  if (delivery == nullptr || delivery->stage != stage) return std::nullopt;
  Unconfirmed copy;
  copy.id_ = publicId(delivery->id);
  copy.destination_ = toString(delivery->lane->destination());
  copy.attempts_ = static_cast<int>(delivery->attempts);
  if (delivery->lastError != nullptr) copy.lastError_ = *delivery->lastError;
  copy.schema_ = &cell_.home().schemaOf(delivery->type);
  copy.payload_ = delivery->payload.view();
  return copy;
}

void Courier::retire(const Hook& hook) {
  Outgoing* delivery = hook.rejected ? outbox_.find(hook.id) : nullptr;
  if (delivery == nullptr) return;
  active_->settled.push_back(hook.id.sequence);
  remove(*delivery);
}

void Courier::retry(const Hook& hook) {
  Outgoing* delivery = hook.rejected ? outbox_.find(hook.id) : nullptr;
  if (delivery != nullptr) delivery->announced = false;
}

}  // namespace perdure::detail
