#include "perdure/persistence/detail/durable_shard.hpp"

#include <xxhash.h>

#include <algorithm>

#include "perdure/actor/detail/kind.hpp"
#include "perdure/persistence/detail/durable_cell.hpp"
#include "perdure/persistence/detail/reader_monitor.hpp"
#include "perdure/persistence/detail/waker.hpp"

namespace perdure::detail {
namespace {

/// How often the metric of the oldest unsettled delivery, and each RouteWatch, is brought up to
/// date.
constexpr Duration ageInterval = std::chrono::seconds(1);

std::size_t shareOf(std::size_t limit, const Router& router) {
  return std::max<std::size_t>(1, limit / router.shardCount());
}

std::uint64_t hashOfStore(const Journal& journal) {
  const std::string_view id = journal.storeId();
  return XXH3_64bits_withSeed(id.data(), id.size(), journal.generation().nonce);
}

}  // namespace

Result<std::shared_ptr<Journal>> requireJournal(std::shared_ptr<Journal> journal) {
  if (journal != nullptr) return journal;
  return fail(ErrorCode::Invalid, "this needs a journal, and Options::journal is empty");
}

DurableShard::Permit::Permit(DurableShard& shard) : number(++shard.lastRecovery_), shard_(shard) {
  shard.recovering_.pushBack(*this);
  ++shard.waitingToRecover_;
}

Task<void> DurableShard::Permit::acquire() {
  while (shard_.freePermits_ == 0) {
    co_await shard_.permitWaiters_.waitIgnoringCancellation("its turn to recover");
  }
  --shard_.freePermits_;
  held_ = true;
  --shard_.waitingToRecover_;
  shard_.recoveryLoad_.served();
}

DurableShard::Permit::~Permit() {
  held_ ? ++shard_.freePermits_ : --shard_.waitingToRecover_;
  if (shard_.freePermits_ != 0) shard_.permitWaiters_.wakeOne();
}

DurableShard::DurableShard(std::shared_ptr<Router> owner, unsigned index, Scheduler& scheduler,
                           Logger& logger, std::shared_ptr<Journal> journal)
    : Shard(std::move(owner), index, scheduler, logger),
      journal_(std::move(journal)),
      generation_(journal_ != nullptr ? journal_->generation().number : 0),
      storeHash_(journal_ != nullptr ? hashOfStore(*journal_) : 0),
      batcher_(scheduler, journal_.get(), counters().batches, requestMemory()),
      unloader_(scheduler, limits().unloadAfter, shareOf(limits().loadedEntities, *router())),
      freePermits_(shareOf(limits().recoveries, *router())),
      recoveryLoad_(scheduler.now(), limits().overloadAfter),
      outboxMemory_(router()->memory(index).outboxes) {}

DurableShard::~DurableShard() {
  tasks_.reset();
  wakers_.clear();
  readerMonitor_.reset();
  abort();
}

void DurableShard::spawn(Task<Result<void>> task) {
  if (!tasks_) tasks_.emplace();
  tasks_->spawn(std::move(task));
}

Cell* DurableShard::makeCell(std::shared_ptr<const Kind> kind, TargetPtr target) {
  if (kind->state == nullptr) return new Cell(*this, std::move(kind), std::move(target));
  return new DurableCell(*this, std::move(kind), std::move(target));
}

bool DurableShard::shedsLoading(const Kind& kind) {
  if (kind.state == nullptr) return false;
  recoveryLoad_.arrived(scheduler().now(), waitingToRecover_);
  return recoveryLoad_.sheds(scheduler().now(), waitingToRecover_);
}

MemoryShare& DurableShard::outboxShare(Address destination) {
  const bool local = destination.peer().empty();
  auto& shares = local ? outboxesByKind_ : outboxesByPeer_;
  const std::string_view name = local ? destination.key().kind() : destination.peer();
  const auto known = shares.find(name);
  return known != shares.end() ? known->second
                               : shares.try_emplace(std::string(name), outboxMemory_).first->second;
}

Timestamp DurableShard::tickTime() {
  if (std::exchange(tickTimeAsOf_, scheduler().now()) != scheduler().now()) {
    tickTime_ = scheduler().platform().wallClock();
  }
  return tickTime_;
}

void DurableShard::keepUnwritten(const DurableCell& cell, std::vector<PartlyDone> records) {
  if (!records.empty()) unwritten_[&cell] = std::move(records);
}

std::vector<PartlyDone> DurableShard::takeUnwritten(const DurableCell& cell) {
  auto entry = unwritten_.extract(&cell);
  return entry ? std::move(entry.mapped()) : std::vector<PartlyDone>();
}

void DurableShard::rememberSchema(const Schema& schema) {
  if (std::exchange(lastSchema_, &schema) != &schema)
    schemas_.try_emplace(schema.fingerprint(), &schema);
}

Task<Result<const Schema*>> DurableShard::learnSchema(std::uint64_t fingerprint) {
  if (schemas_.contains(fingerprint)) co_return &schemaOf(fingerprint);
  PERDURE_TRY(const Schema* schema, co_await journal_->schema(fingerprint));
  schemas_.try_emplace(fingerprint, schema);
  co_return schema;
}

const Schema& DurableShard::schemaOf(std::uint64_t fingerprint) {
  if (lastSchema_ == nullptr || lastSchema_->fingerprint() != fingerprint) {
    lastSchema_ = schemas_.at(fingerprint);
  }
  return *lastSchema_;
}

void DurableShard::startWaking(const std::string& kind) {
  if (journal_ != nullptr && !closing()) wakers_[kind] = std::make_unique<Waker>(*this, kind);
}

void DurableShard::wakeLater(std::string_view kind, Timestamp due) {
  if (index() != 0) {
    return router()->port(0)->post([kind = std::string(kind), due] {
      if (Shard* first = here()) static_cast<DurableShard*>(first)->wakeLater(kind, due);
    });
  }
  if (const auto waker = wakers_.find(kind); waker != wakers_.end()) waker->second->wakeAt(due);
}

void DurableShard::wakeAnew() {
  for (const auto& [kind, waker] : wakers_) waker->rescan();
}

bool DurableShard::hasWokenSenders() const {
  return std::ranges::all_of(wakers_,
                             [](const auto& each) { return each.second->hasWokenSenders(); });
}

void DurableShard::startReaderMonitor() {
  if (journal_ != nullptr && !closing()) readerMonitor_ = std::make_unique<ReaderMonitor>(*this);
}

void DurableShard::evict(const Selection& selected, const Error& why) {
  batcher_.forget(selected);
  Shard::evict(selected, why);
}

void DurableShard::addRoute(Route& route) {
  routes_.pushBack(route);
  if (!ageTimer_.pending()) findOldestUnsettled();
}

std::vector<Unconfirmed> DurableShard::heldDeliveries(std::size_t limit) const {
  std::vector<Unconfirmed> held;
  for (const Route* route = routes_.front(); route != nullptr; route = routes_.after(*route)) {
    route->sender.listHeld(route->lane, held, limit);
  }
  return held;
}

void DurableShard::findOldestUnsettled() {
  const Timestamp watchedBefore = tickTime() - std::chrono::seconds(1);
  Timestamp oldest = never;
  for (Route* route = routes_.front(); route != nullptr; route = routes_.after(*route)) {
    const Lane& lane = route->lane;
    Timestamp oldestHere = never;
    for (const auto* first :
         {lane.queue().front(), lane.rejected().front(), lane.aside().front()}) {
      if (first != nullptr) oldestHere = std::min(oldestHere, first->created);
    }
    oldest = std::min(oldest, oldestHere);
    if (oldestHere == never) {
      route->watch.reset();
    } else if (oldestHere < watchedBefore || route->watch != nullptr) {
      RouteWatch& watch = route->sender.watch(*route);
      watch.queued.look(lane.queue().front(), scheduler().now());
      watch.rejected.look(lane.rejected().front(), scheduler().now());
    }
  }
  counters().oldestUnsettled.set(oldest != never ? oldest.time_since_epoch().count() : 0);
  if (!routes_.empty()) scheduler().startTimer(ageTimer_, ageInterval);
}

void DurableShard::nudge(const std::function<bool(Address)>& appeared) {
  ++nudges_;
  for (Route *route = stalled_.front(), *next = nullptr; route != nullptr; route = next) {
    next = stalled_.after(*route);
    if (appeared(route->target->address())) route->sender.nudge(*route);
  }
}

}  // namespace perdure::detail
