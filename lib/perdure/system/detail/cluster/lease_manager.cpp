#include "perdure/system/detail/cluster/lease_manager.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/core/detail/logger.hpp"
#include "perdure/core/detail/probe.hpp"
#include "perdure/runtime/sleep.hpp"
#include "perdure/system/detail/cluster/plan.hpp"

namespace perdure::detail {
namespace {

using State = PartitionMap::State;

/// What the store calls a node without a name. It is not a valid name, so it clashes with none. All
/// such nodes share it, so each replaces the last.
constexpr std::string_view nameOfUnnamed = "(unnamed)";
constexpr int heartbeatsPerLease = 6;
/// The part of a lease, 1/10, that a node leaves unused in case the store's clock runs faster.
constexpr int clockMarginDivisor = 10;

// Tuning. A move takes several heartbeats of both nodes. So after a change the pause between
// heartbeats starts short, and grows back to the usual one. Shorter pauses make a move quicker and
// load the database more. The benchmark `postgres` measures the time to fail over.
constexpr Duration shortestPause = std::chrono::milliseconds(2);
constexpr int pauseGrowth = 4;
/// How often a process looks whether the one that it replaces has left.
constexpr Duration pauseForName = std::chrono::milliseconds(20);

}  // namespace

LeaseManager::LeaseManager(Settings settings, std::shared_ptr<Journal> journal, Observer& observer,
                           Logger& logger)
    : Fiber(nullptr),
      settings_(std::move(settings)),
      name_(settings_.name.empty() ? nameOfUnnamed : settings_.name),
      journal_(std::move(journal)),
      observer_(observer),
      logger_(logger),
      wanted_(journal_->leases()->partitionCount()),
      locals_(wanted_.size()),
      task_(keepRenewing()) {
  view_.partitions.resize(locals_.size());
}

Task<Result<void>> LeaseManager::join() {
  // The first heartbeat that registers the node shows its share, and one more takes that.
  Result<void> joined = co_await heartbeat();
  if (joined && !registered_) {
    probe<"cluster: a node waits for the earlier process of its name">();
    logger_.info(fmt::format(
        "waiting for the earlier process of node {} to hand over, or for its lease to run out",
        name_));
  }
  while (joined && !registered_) {
    co_await sleep(pauseForName);
    joined = co_await heartbeat();
  }
  if (joined) joined = co_await heartbeat();
  if (!joined) {
    if (joined.error().code == ErrorCode::Fenced) co_await depart();
    co_return joined;
  }
  running_ = true;
  start(TaskAccess::handle(task_));
  co_return {};
}

Task<void> LeaseManager::keepRenewing() {
  const auto isServed = [](const LocalPartition& local) { return local.state != State::Unserved; };
  std::optional<Error> expulsion;
  while (!leaving_ && !expulsion && (!replaced_ || std::ranges::any_of(locals_, isServed))) {
    scheduler_.startTimer(nextHeartbeat_, pause_);
    co_await wakeUp_.wait("its next heartbeat");
    if (leaving_) break;
    broughtForward_ = false;
    pause_ = std::min(pauseGrowth * pause_, settings_.lease / heartbeatsPerLease);
    const Result<void> renewed = co_await heartbeat();
    if (renewed) {
      lastFailure_.clear();
      continue;
    }
    probe<"cluster: a heartbeat fails">();
    const Error& error = renewed.error();
    if (error.code == ErrorCode::Fenced || error.code == ErrorCode::Stopped) {
      expulsion = error;
    } else if (std::exchange(lastFailure_, error.message) != error.message) {
      logger_.warning("cannot renew this node's lease: " + error.message);
    }
  }
  if (replaced_) expulsion = replacedError();
  if (expulsion) {
    probe<"cluster: a node is expelled">();
    validUntil_ = {};
    observer_.expelled(*expulsion);
  }
  co_await depart();
}

Task<void> LeaseManager::depart() {
  leaving_ = true;
  for (LocalPartition& local : locals_) local.state = State::Unserved;
  publish();
  while (std::ranges::any_of(locals_, &LocalPartition::occupied)) {
    co_await wakeUp_.waitIgnoringCancellation("its shards to give up their actors");
  }
  // If this fails, the lease runs out instead.
  [[maybe_unused]] const Result<void> left = co_await journal_->leases()->leave();
}

Error LeaseManager::replacedError() const {
  if (!settings_.name.empty()) return nameTaken(name_);
  return {ErrorCode::Fenced,
          "another process has taken over this journal: to share it, give each node a `name` and a "
          "`listen` address"};
}

void LeaseManager::heartbeatSoon() {
  pause_ = shortestPause;
  if (!std::exchange(broughtForward_, true) && nextHeartbeat_.pending()) {
    scheduler_.startTimer(nextHeartbeat_, pause_);
  }
}

Heartbeat LeaseManager::nextRequest() const {
  // A retiring node lists no address, so the others plan without it.
  Heartbeat request{name_,           incarnation_, retiring_ ? "" : settings_.address,
                    settings_.lease, {},           {}};
  for (std::uint32_t index = 0; index < locals_.size(); ++index) {
    if (locals_[index].occupied()) continue;
    invariant(locals_[index].state == State::Unserved,
              "a partition is released or taken only while no shard is told to serve it");
    // A partition that is held but not served is released even if it is wanted. Taking it again
    // gives it a new epoch, which fences the writes that its destroyed actors left in flight.
    if (holds(index)) request.release.push_back(index);
    const bool free = holds(index) || view_.partitions[index].owner.empty();
    if (free && wanted_[index]) request.take.push_back(index);
  }
  return request;
}

Task<Result<void>> LeaseManager::heartbeat() {
  const Duration askedAt = now();
  auto asking = journal_->leases()->heartbeat(nextRequest());
  Result<LeaseView> view = co_await asking;
  if (view) co_return applyView(std::move(*view), askedAt);
  if (view.error().code == ErrorCode::Fenced) co_return fail(replacedError());
  co_return fail(std::move(view).error());
}

Result<void> LeaseManager::applyView(LeaseView view, Duration askedAt) {
  const LeaseView::Node* self = view.find(name_, incarnation_);
  std::vector<LeaseView::Node> others = view.nodes;
  const bool listed =
      std::erase_if(others, [&](const auto& node) { return node.name == name_; }) > 0;
  if (self == nullptr) {
    // A new process is not listed while an earlier one has its name. The earlier one's lease can
    // end during a heartbeat, so one view that lists neither is no error yet.
    if (!registered_ && (std::exchange(sawPredecessor_, listed) || listed)) return {};
    return fail(ErrorCode::TimedOut, "it ran out before the journal answered");
  }
  registered_ = true;
  replaced_ = replaced_ || self->replaced;
  if (settings_.name.empty() && !others.empty()) {
    return fail(ErrorCode::Fenced,
                fmt::format("the node {} uses this journal: to share it, give this one a `name` "
                            "and a `listen` address",
                            others.front().name));
  }
  // A renewal that comes after the lease lapsed revives no actor, even if no timer has run yet.
  if (hasLapsed(now())) dropOverdue();
  // Counted from the request, since the store may have renewed the lease at any time after it.
  validUntil_ = askedAt + settings_.lease - settings_.lease / clockMarginDivisor;

  const bool membersChanged = view.nodes != view_.nodes;
  const bool moved = view.partitions != view_.partitions;
  view_ = std::move(view);
  if (membersChanged) observer_.membersChanged(std::move(others));
  chooseWanted();
  const bool gained = updateStates();
  publish();
  if (membersChanged || moved) heartbeatSoon();
  if (moved || gained) observer_.moved(gained);
  return {};
}

void LeaseManager::chooseWanted() {
  const std::vector<std::string_view> owners = planOwners(view_);
  const bool hasTakers = canHandOver();
  for (std::size_t index = 0; index < owners.size(); ++index) {
    // A retiring node that nobody can relieve serves what it has until it leaves.
    const bool kept = !hasTakers && locals_[index].state == State::Serving;
    wanted_[index] = !replaced_ && (retiring_ ? kept : owners[index] == name_);
  }
}

bool LeaseManager::updateStates() {
  const Duration time = now();
  std::size_t gained = 0;
  std::size_t lost = 0;
  for (std::size_t index = 0; index < locals_.size(); ++index) {
    LocalPartition& local = locals_[index];
    const std::uint64_t epoch = view_.partitions[index].epoch;
    // Epochs are compared for equality, not order. They only rise within one history of the store,
    // but a database that is rolled back shows lower ones.
    if (local.state != State::Unserved && (!holds(index) || epoch != local.servedEpoch)) {
      probe<"cluster: a served partition turns out to be taken">();
      local.state = State::Unserved;
      ++lost;
    } else if (local.state == State::Serving && !wanted_[index]) {
      probe<"cluster: a hand-over begins">();
      local.state = State::HandingOver;
      local.handOverBy = time + settings_.lease / 2;
    } else if (!local.occupied() && holds(index) && wanted_[index] && epoch != local.servedEpoch &&
               time < validUntil_) {
      local = {State::Serving, epoch, settings_.shards, {}};
      ++gained;
    }
  }
  if (lost != 0) {
    logger_.warning(fmt::format("{} partitions were taken from this node", lost));
  }
  return gained != 0;
}

// A node without a name has no messages of other nodes to keep in order, so it keeps its actors
// loaded through an outage. Their messages wait meanwhile. Afterwards, an epoch that has not
// changed shows that the actors are still current.
bool LeaseManager::hasLapsed(Duration time) const {
  return time >= validUntil_ && !settings_.name.empty();
}

void LeaseManager::dropOverdue() {
  const Duration time = now();
  const bool lapsed = hasLapsed(time);
  std::size_t dropped = 0;
  for (LocalPartition& local : locals_) {
    const bool late = local.state == State::HandingOver && time >= local.handOverBy;
    if (lapsed || late)
      dropped += std::exchange(local.state, State::Unserved) != State::Unserved ? 1 : 0;
  }
  if (dropped != 0) {
    if (lapsed) probe<"cluster: a lease lapses with partitions served">();
    if (!lapsed) probe<"cluster: a hand-over runs out of time">();
    logger_.warning(fmt::format(
        "dropping the actors of {} partitions: {}", dropped,
        lapsed ? "this node's lease was not renewed" : "they did not stop within half a lease"));
  }
  publish();
}

void LeaseManager::watchDeadlines() {
  Duration next = Duration::max();
  for (const LocalPartition& local : locals_) {
    if (local.state != State::Unserved && !settings_.name.empty())
      next = std::min(next, validUntil_);
    if (local.state == State::HandingOver) next = std::min(next, local.handOverBy);
  }
  if (next == Duration::max()) return deadline_.cancelTimer();
  scheduler_.startTimer(deadline_, std::max(next - now(), Duration::zero()));
}

void LeaseManager::publish() {
  auto partitionMap = std::make_shared<PartitionMap>();
  partitionMap->validUntil = validUntil_;
  partitionMap->partitions.reserve(locals_.size());
  for (std::size_t index = 0; index < locals_.size(); ++index) {
    const LeaseView::Partition& partition = view_.partitions[index];
    invariant(locals_[index].state == State::Unserved ||
                  (holds(index) && partition.epoch == locals_[index].servedEpoch),
              "a node serves a partition only while it holds it, in the epoch in which it began");
    partitionMap->partitions.push_back(
        {holds(index) ? std::string() : partition.owner, partition.epoch, locals_[index].state});
  }
  watchDeadlines();
  observer_.mapChanged(std::move(partitionMap));
}

void LeaseManager::vacated(std::uint32_t partition) {
  invariant(&Scheduler::here() == &scheduler_, "the lease manager is used on its own scheduler");
  LocalPartition& local = locals_[partition];
  invariant(local.occupied(), "each shard vacates a partition once for each time it was served");
  invariant(local.state != State::Serving, "a shard vacates a partition only when it is told to");
  if (--local.occupyingShards != 0) return;
  if (local.state == State::HandingOver) probe<"cluster: a hand-over ends in good order">();
  local.state = State::Unserved;
  if (leaving_) return wake();
  heartbeatSoon();
}

void LeaseManager::retire() {
  retiring_ = true;
  std::fill(wanted_.begin(), wanted_.end(), false);
  heartbeatSoon();
}

bool LeaseManager::canHandOver() const {
  return running_ && std::ranges::any_of(view_.nodes, [&](const LeaseView::Node& node) {
           return node.name != name_ && !node.address.empty();
         });
}

bool LeaseManager::holdsAny() const {
  return std::ranges::count(view_.partitions, name_, &LeaseView::Partition::owner) != 0;
}

void LeaseManager::leave() {
  leaving_ = true;
  wake();
}

}  // namespace perdure::detail
