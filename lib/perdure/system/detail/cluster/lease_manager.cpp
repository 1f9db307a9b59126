#include "perdure/system/detail/cluster/lease_manager.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "perdure/core/detail/logger.hpp"
#include "perdure/runtime/sleep.hpp"
#include "perdure/system/detail/cluster/plan.hpp"

namespace perdure::detail {
namespace {

using Duty = PartitionMap::Duty;

/// No option can spell it. All nodes without a name share it, so each replaces the last.
constexpr std::string_view loneName = "(unnamed)";
constexpr int beatsPerLease = 6;
/// After a change the pause between heartbeats starts at this, and grows by the factor.
constexpr Duration shortestPause = std::chrono::milliseconds(2);
constexpr int pauseGrowth = 4;
/// How often a process looks whether the one that it replaces has left.
constexpr Duration pauseForName = std::chrono::milliseconds(20);

}  // namespace

LeaseManager::LeaseManager(Settings settings, std::shared_ptr<Journal> journal, Observer& observer,
                           Logger& logger)
    : Fiber(nullptr),
      settings_(std::move(settings)),
      name_(settings_.name.empty() ? loneName : settings_.name),
      journal_(std::move(journal)),
      observer_(observer),
      logger_(logger),
      wanted_(journal_->leases()->partitionCount()),
      holdings_(wanted_.size()),
      task_(keep()) {
  view_.partitions.resize(holdings_.size());
}

Task<Result<void>> LeaseManager::join() {
  Result<void> joined = co_await beat();  // to look
  if (joined && !named_) {
    logger_.info(fmt::format(
        "waiting for the earlier process of node {} to hand over, or for its lease to run out",
        name_));
  }
  while (joined && !named_) {
    co_await sleep(pauseForName);
    joined = co_await beat();
  }
  if (joined) joined = co_await beat();  // and to take
  if (!joined) {
    if (joined.error().code == ErrorCode::Fenced) co_await depart();
    co_return joined;
  }
  running_ = true;
  start(TaskAccess::handle(task_));
  co_return {};
}

Task<void> LeaseManager::keep() {
  const auto onDuty = [](const Holding& holding) { return holding.duty != Duty::None; };
  std::optional<Error> expulsion;
  while (!leaving_ && !expulsion && (!replaced_ || std::ranges::any_of(holdings_, onDuty))) {
    scheduler_.startTimer(nextBeat_, pause_);
    co_await due_.wait("its next heartbeat");
    if (leaving_) break;
    hurried_ = false;
    pause_ = std::min(pauseGrowth * pause_, settings_.lease / beatsPerLease);
    const Result<void> renewed = co_await beat();
    if (renewed) {
      lastFailure_.clear();
      continue;
    }
    const Error& error = renewed.error();
    if (error.code == ErrorCode::Fenced || error.code == ErrorCode::Stopped) {
      expulsion = error;
    } else if (std::exchange(lastFailure_, error.message) != error.message) {
      logger_.warning("cannot renew this node's lease: " + error.message);
    }
  }
  if (replaced_) expulsion = replacedError();
  if (expulsion) {
    validUntil_ = {};
    observer_.expelled(*expulsion);
  }
  co_await depart();
}

Task<void> LeaseManager::depart() {
  leaving_ = true;
  for (Holding& holding : holdings_) holding.duty = Duty::None;
  publish();
  while (std::ranges::any_of(holdings_, &Holding::occupied)) {
    co_await due_.waitIgnoringCancellation("its shards to give up their actors");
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

void LeaseManager::hurry() {
  pause_ = shortestPause;
  if (!std::exchange(hurried_, true) && nextBeat_.pending()) {
    scheduler_.startTimer(nextBeat_, pause_);
  }
}

Heartbeat LeaseManager::request() const {
  Heartbeat heartbeat{name_,           incarnation_, retiring_ ? "" : settings_.address,
                      settings_.lease, {},           {}};
  for (std::uint32_t index = 0; index < holdings_.size(); ++index) {
    if (holdings_[index].occupied()) continue;
    // One that is held and not served gets a new epoch, which fences the last one's writes.
    if (holds(index)) heartbeat.release.push_back(index);
    const bool free = holds(index) || view_.partitions[index].owner.empty();
    if (free && wanted_[index]) heartbeat.take.push_back(index);
  }
  return heartbeat;
}

Task<Result<void>> LeaseManager::beat() {
  const Duration askedAt = now();
  auto asking = journal_->leases()->heartbeat(request());
  Result<LeaseView> view = co_await asking;
  if (view) co_return follow(std::move(*view), askedAt);
  if (view.error().code == ErrorCode::Fenced) co_return fail(replacedError());
  co_return fail(std::move(view).error());
}

Result<void> LeaseManager::follow(LeaseView view, Duration askedAt) {
  const LeaseView::Node* self = view.find(name_, incarnation_);
  std::vector<LeaseView::Node> others = view.nodes;
  const bool listed =
      std::erase_if(others, [&](const auto& node) { return node.name == name_; }) > 0;
  if (self == nullptr) {
    // The earlier process's lease can end within a heartbeat, whose view then shows neither.
    if (!named_ && (std::exchange(sawPredecessor_, listed) || listed)) return {};
    return fail(ErrorCode::TimedOut, "it ran out before the journal answered");
  }
  named_ = true;
  replaced_ = replaced_ || self->replaced;
  if (settings_.name.empty() && !others.empty()) {
    return fail(ErrorCode::Fenced,
                fmt::format("the node {} uses this journal: to share it, give this one a `name` "
                            "and a `listen` address",
                            others.front().name));
  }
  if (hasLapsed(now())) dropOverdue();
  // A tenth of the lease is left for clocks that differ in speed.
  validUntil_ = askedAt + settings_.lease - settings_.lease / 10;

  const bool membersChanged = view.nodes != view_.nodes;
  const bool moved = view.partitions != view_.partitions;
  view_ = std::move(view);
  if (membersChanged) observer_.membersChanged(std::move(others));
  plan();
  const bool gained = assignDuties();
  publish();
  if (membersChanged || moved) hurry();
  if (moved || gained) observer_.moved(gained);
  return {};
}

void LeaseManager::plan() {
  const std::vector<std::string_view> owners = planOwners(view_);
  const bool heirs = hasHeirs();
  for (std::size_t index = 0; index < owners.size(); ++index) {
    const bool kept = !heirs && holdings_[index].duty == Duty::Serve;
    wanted_[index] = !replaced_ && (retiring_ ? kept : owners[index] == name_);
  }
}

bool LeaseManager::assignDuties() {
  const Duration time = now();
  std::size_t gained = 0;
  std::size_t lost = 0;
  for (std::size_t index = 0; index < holdings_.size(); ++index) {
    Holding& holding = holdings_[index];
    const std::uint64_t epoch = view_.partitions[index].epoch;
    if (holding.duty != Duty::None && (!holds(index) || epoch != holding.epoch)) {
      holding.duty = Duty::None;
      ++lost;
    } else if (holding.duty == Duty::Serve && !wanted_[index]) {
      holding.duty = Duty::HandOver;
      holding.handOverBy = time + settings_.lease / 2;
    } else if (!holding.occupied() && holds(index) && wanted_[index] && epoch != holding.epoch &&
               time < validUntil_) {
      holding = {Duty::Serve, epoch, settings_.shards, {}};
      ++gained;
    }
  }
  if (lost != 0) {
    logger_.warning(fmt::format("{} partitions were taken from this node", lost));
  }
  return gained != 0;
}

/// A node without a name has no messages of other nodes to keep in order, so it sits out an outage
/// with its actors loaded. Their messages wait, and the epochs then tell whether they are current.
bool LeaseManager::hasLapsed(Duration time) const {
  return time >= validUntil_ && !settings_.name.empty();
}

void LeaseManager::dropOverdue() {
  const Duration time = now();
  const bool lapsed = hasLapsed(time);
  std::size_t dropped = 0;
  for (Holding& holding : holdings_) {
    const bool late = holding.duty == Duty::HandOver && time >= holding.handOverBy;
    if (lapsed || late) dropped += std::exchange(holding.duty, Duty::None) != Duty::None ? 1 : 0;
  }
  if (dropped != 0) {
    logger_.warning(fmt::format(
        "dropping the actors of {} partitions: {}", dropped,
        lapsed ? "this node's lease was not renewed" : "they did not stop within half a lease"));
  }
  publish();
}

void LeaseManager::watchDeadlines() {
  Duration next = Duration::max();
  for (const Holding& holding : holdings_) {
    if (holding.duty != Duty::None && !settings_.name.empty()) next = std::min(next, validUntil_);
    if (holding.duty == Duty::HandOver) next = std::min(next, holding.handOverBy);
  }
  if (next == Duration::max()) return deadline_.cancelTimer();
  scheduler_.startTimer(deadline_, std::max(next - now(), Duration::zero()));
}

void LeaseManager::publish() {
  auto partitionMap = std::make_shared<PartitionMap>();
  partitionMap->validUntil = validUntil_;
  partitionMap->partitions.reserve(holdings_.size());
  for (std::size_t index = 0; index < holdings_.size(); ++index) {
    const LeaseView::Partition& partition = view_.partitions[index];
    partitionMap->partitions.push_back(
        {holds(index) ? std::string() : partition.owner, partition.epoch, holdings_[index].duty});
  }
  watchDeadlines();
  observer_.mapChanged(std::move(partitionMap));
}

void LeaseManager::vacated(std::uint32_t partition) {
  Holding& holding = holdings_[partition];
  if (--holding.shards != 0) return;
  holding.duty = Duty::None;
  if (leaving_) return wake();
  hurry();
}

void LeaseManager::retire() {
  retiring_ = true;
  std::fill(wanted_.begin(), wanted_.end(), false);
  hurry();
}

bool LeaseManager::hasHeirs() const {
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
