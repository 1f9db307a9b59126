#include "perdure/actor/detail/shard.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "perdure/actor/detail/cell.hpp"
#include "perdure/actor/detail/kind.hpp"
#include "perdure/actor/detail/shedding.hpp"
#include "perdure/actor/detail/supervisor.hpp"
#include "perdure/core/detail/logger.hpp"
#include "perdure/core/detail/probe.hpp"

namespace perdure::detail {
namespace {

/// An idle actor that frees its queues must make them again for its next message. The 10,000 actors
/// of `persist-many` keep theirs, and the many more of `idle-memory` do not.
std::size_t mostActorsThatKeepQueues(const Limits& limits) {
  constexpr std::size_t most = 16'384;
  return std::min(most, limits.loadedEntities / 4);
}

/// With more, asks gather in Arrivals.
constexpr std::size_t mostActorsInCache = 512;

}  // namespace

Shard::Shard(std::shared_ptr<Router> router, unsigned index, Scheduler& scheduler, Logger& logger)
    : router_(std::move(router)),
      index_(index),
      only_(router_->shardCount() == 1),
      scheduler_(scheduler),
      logger_(logger),
      counters_(router_->counters(index)),
      mailboxRules_{router_->limits().mailbox, counters_, router_->memory(index).requests,
                    scheduler},
      savesMemoryAbove_(mostActorsThatKeepQueues(router_->limits())),
      gathersAsksAbove_(std::min(mostActorsInCache, savesMemoryAbove_)) {
  router_->port(index) = scheduler.port();
  scheduler.setTenant(this);
  scheduler.setOverloadAfter(limits().overloadAfter);
  scheduler.watchForStalls(limits().stall, [this](const Scope* scope, Duration took) {
    counters_.stalls.add();
    logger_.warning(fmt::format(
        "{} kept its thread for {} ms, and every other actor there waited: use offload()",
        scope != nullptr ? scope->describe() : "a task", took / std::chrono::milliseconds(1)));
  });
}

Shard::~Shard() {
  invariant(cells_.size() == 0, "a shard is aborted before it is destroyed");
  scheduler_.setTenant(nullptr);
  TargetPtr::dropSpares();
  scheduler_.watchForStalls(Duration::max(), nullptr);
}

void Shard::arrive(Envelope& envelope) {
  const Target& target = *envelope.target;
  if (target.isRemote()) {
    if (uplink_ != nullptr) return uplink_->send(envelope);
    return envelope.refuse({ErrorCode::NotFound, fmt::format("Options::peers has no peer \"{}\"",
                                                             target.address().peer())});
  }
  if (placement_ != nullptr) return placement_->place(envelope);
  if (cells_.size() > gathersAsksAbove_ && envelope.traits().mayBeShed && !closing_)
    return arrivals_.add(envelope);
  if (!arrivals_.empty()) arrivals_.run();
  accept(envelope);
}

Cell* Shard::find(const Target& target) const {
  return cells_.find(target.hash(), [&](const Cell& each) {
    return each.target().get() == &target || each.target()->hasAddressOf(target);
  });
}

void Shard::accept(Envelope& envelope) {
  const Target& target = *envelope.target;
  if (closing_ && envelope.type != Envelope::Type::Join) return envelope.refuse(systemStopped());
  Cell* cell = find(target);
  // A spawned actor that failed is kept, to say why, until its name is spawned again.
  if (cell != nullptr && cell->lifecycle().hasFailed() && !cell->isEntity() &&
      router_->kindOf(target.key())) {
    remove(*std::exchange(cell, nullptr));
  }
  if (cell == nullptr) cell = load(envelope);
  if (cell != nullptr) cell->arrive(envelope);
}

[[gnu::noinline]] Cell* Shard::load(Envelope& envelope) {
  const ActorKey key = envelope.target->key();
  std::shared_ptr<const Kind> kind = closing_ ? nullptr : router_->kindOf(key);
  const bool aboutItsEnd = envelope.traits().concernsEnd;
  // Neither a stop nor a release of receipts that are not stored is a reason to load an entity.
  const bool idleEntity =
      kind != nullptr && !key.kind().empty() &&
      (aboutItsEnd || (envelope.type == Envelope::Type::Release && !kind->state));
  if (idleEntity || (kind == nullptr && aboutItsEnd)) {
    envelope.complete();
  } else if (kind == nullptr && key.kind().empty()) {
    envelope.refuse({ErrorCode::Stopped,
                     fmt::format("\"{}\" has stopped, or has not been spawned", key.name())});
  } else if (kind == nullptr) {
    envelope.refuse(
        {ErrorCode::NotFound, fmt::format("the kind \"{}\" is not hosted", key.kind())});
  } else if (mayBeRefusedForMemory(envelope) && !requestMemory().hasRoomFor(0)) {
    refuseForMemory(envelope, counters_);
  } else if (envelope.traits().mayBeShed && shedsLoading(*kind)) {
    probe<"overload: an ask is shed, since too many actors wait to load">();
    shed(envelope, counters_, "is not loaded, and others are asked for faster than they load");
  } else {
    invariant(current.scheduler == &scheduler_, "only a shard's own thread loads its actors");
    invariant(envelope.target->router() == router_ && router_->shardOf(*envelope.target) == index_,
              "an actor is loaded only on the shard that its name hashes to");
    Cell* cell = makeCell(std::move(kind), envelope.target);
    cells_.insert(*cell);
    counters_.loaded.add();
    scheduler_.schedule(*cell);
    return cell;
  }
  return nullptr;
}

[[gnu::noinline]] void Shard::remove(Cell& cell) {
  invariant(find(*cell.target()) == &cell, "a shard has one cell for each loaded actor");
  cells_.erase(cell);
  counters_.loaded.add(-1);
  faults_.unloaded(*cell.target());
  if (placement_ != nullptr) placement_->unloaded(*cell.target());
  delete &cell;
}

std::vector<Cell*> Shard::select(const Selection& selected) const {
  std::vector<Cell*> cells;
  cells_.forEach([&](Cell& cell) {
    if (selected(*cell.target())) cells.push_back(&cell);
  });
  return cells;
}

void Shard::evict(const Selection& selected, const Error& why) {
  for (Cell* cell : select(selected)) {
    Supervisor(*cell).abort(why);
    remove(*cell);
  }
}

std::vector<std::string> Shard::loadedNames(std::string_view kind) const {
  std::vector<std::string> names;
  cells_.forEach([&](const Cell& cell) {
    const ActorKey key = cell.target()->key();
    if (key.kind() == kind) names.emplace_back(key.name());
  });
  return names;
}

void Shard::close() {
  arrivals_.run();
  closing_ = true;
  cells_.forEach([](Cell& cell) { Supervisor(cell).close(); });
}

void Shard::abort() {
  closing_ = true;
  arrivals_.run();
  cells_.forEach([](Cell& cell) { Supervisor(cell).abort(systemStopped()); });
  cells_.deleteAll();
  counters_.loaded.set(0);
}

}  // namespace perdure::detail
