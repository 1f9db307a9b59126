#include "perdure/system/detail/inspection/shard_access.hpp"

#include <fmt/format.h>

#include <optional>

#include "perdure/actor/detail/kind.hpp"
#include "perdure/actor/detail/supervisor.hpp"
#include "perdure/persistence/detail/durable_cell.hpp"
#include "perdure/persistence/detail/state_type.hpp"
#include "perdure/runtime/clock.hpp"
#include "perdure/runtime/sleep.hpp"

namespace perdure::detail::inspection {
namespace {

/// No event tells of every way in which an actor can fail to start, so those are looked for.
constexpr Duration lookEvery = std::chrono::milliseconds(10);

Task<Result<Head>> headOf(DurableShard& shard, TargetPtr actor) {
  if (!shard.sharedJournal()) co_return Head();
  co_return co_await shard.journal().head(std::string(actor->key().bytes()));
}

Task<Result<void>> checkStored(DurableShard& shard, TargetPtr actor) {
  PERDURE_TRY(const Head head, co_await readHead(shard, actor, actionPatience));
  if (!hasStored(head)) co_return hasNotStored(*actor);
  co_return {};
}

/// Loads the actor, or restarts it if it is loaded.
void startAnew(DurableShard& shard, const TargetPtr& actor) {
  Cell* cell = shard.find(*actor);
  if (cell != nullptr && (cell->isEntity() || !cell->lifecycle().hasFailed())) {
    return Supervisor(*cell).restart();
  }
  // It is refused if the program has spawned the name again, and that does as well.
  if (cell != nullptr) (void)shard.router()->addSpawned(actor->key(), cell->kind());
  shard.accept(*new Envelope(Envelope::Type::Wake, actor));
}

/// Tells when to stop waiting for an actor to start.
class StartWatch {
 public:
  StartWatch(DurableShard& shard, const Target& actor, Duration patience)
      : shard_(shard), actor_(actor), deadline_(monotonicNow() + patience) {}

  Result<void> check() const {
    PERDURE_DO(checkServed(shard_, actor_));
    const FaultLog::Streak* streak = shard_.faults().find(actor_);
    if (streak != nullptr && streak->number > lastFault_) {
      return fail(ErrorCode::Unavailable, streak->reason);
    }
    if (kindFor(shard_, actor_) == nullptr) return isNotHosted(actor_);
    if (monotonicNow() < deadline_) return {};
    return fail(ErrorCode::TimedOut, toString(actor_.key()) + " is still starting");
  }

 private:
  DurableShard& shard_;
  const Target& actor_;
  std::chrono::steady_clock::time_point deadline_;
  std::uint64_t lastFault_ = shard_.faults().lastNumber();
};

Task<Result<void>> finishVisit(DurableCell& cell, VisitFor purpose, Result<void> done, Write last,
                               Promised<Result<void>> outcome) {
  try {
    if (done) co_await last;
  } catch (const WriteFailed& failure) {
    done = fail(failure.error());
  }
  if (done && purpose == VisitFor::Snapshot) done = co_await cell.snapshotter().save(cell);
  outcome.keep(std::move(done));
  co_return {};
}

Task<void> awaitWaking(WaitList& list) { co_await list.wait("an actor to recover"); }

}  // namespace

Result<TargetPtr> targetOf(Node& node, std::string_view kind, std::string_view id) {
  TargetPtr target = Target::make(node.router(), {}, kind, id);
  if (const Error* defect = target->defect()) return fail(*defect);
  return target;
}

Result<void> checkServed(const DurableShard& shard, const Target& actor) {
  if (shard.closing()) return fail(systemStopped());
  if (shard.placement() == nullptr || shard.placement()->serves(actor.hash())) return {};
  return fail(ErrorCode::Fenced, toString(actor.key()) + " is moving to another node");
}

const Kind* kindFor(const DurableShard& shard, const Target& actor) {
  const Cell* cell = shard.find(actor);
  // While the actor is not loaded, nothing takes its kind from the router.
  return cell != nullptr ? &cell->kind() : shard.router()->kindOf(actor.key()).get();
}

bool isWorkflow(const Kind& kind) {
  return kind.state != nullptr && !kind.state->events.empty() &&
         kind.state->events.front().value->name == "perdure.workflow.started";
}

DurableCell* durableCellOf(const DurableShard& shard, const Target& actor) {
  Cell* cell = shard.find(actor);
  return cell != nullptr && cell->kind().state != nullptr ? static_cast<DurableCell*>(cell)
                                                          : nullptr;
}

Task<Result<Head>> readHead(DurableShard& shard, const TargetPtr& actor, Duration patience) {
  // In a task of its own, since a read cannot be cancelled.
  return onShard<Head>(Node::of(shard.router()->system()), shard.index(), patience,
                       [actor](DurableShard& same) { return headOf(same, actor); });
}

tl::unexpected<Error> hasNotStored(const Target& actor) {
  return fail(ErrorCode::NotFound, toString(actor.key()) + " has stored nothing");
}

tl::unexpected<Error> isNotHosted(const Target& actor) {
  const ActorKey key = actor.key();
  return fail(ErrorCode::Unavailable,
              key.kind().empty()
                  ? fmt::format("\"{}\" has stopped, or has not been spawned", key.name())
                  : fmt::format("the kind \"{}\" is not hosted", key.kind()));
}

Task<Result<void>> visitActor(DurableShard& shard, TargetPtr actor, VisitFor purpose,
                              Duration patience, ActorWork work) {
  const bool purges = purpose == VisitFor::Purge;
  PERDURE_CHECK(checkServed(shard, *actor));
  if (purges || (purpose != VisitFor::View && shard.find(*actor) == nullptr)) {
    PERDURE_CHECK(co_await checkStored(shard, actor));
  }

  std::optional<Task<Result<Result<void>>>> outcome;
  WaitList begun;
  Visit visit;
  visit.actor = actor;
  visit.purges = purges;
  visit.begin = [&](DurableCell& cell) {
    const Promised<Result<void>> promised;
    outcome.emplace(promised.value());
    Result<void> done = work(cell);
    cell.startTask(Handling::Role::Internal,
                   finishVisit(cell, purpose, std::move(done), cell.lastWrite(), promised));
    begun.wakeAll();
  };

  const StartWatch watch(shard, *actor, patience);
  while (!outcome) {
    if (const Result<void> waiting = watch.check(); !waiting) {
      const bool mayBePurged = purges && visit.linked();
      co_return fail(mayBePurged ? ErrorCode::OutcomeUnknown : waiting.error().code,
                     waiting.error().message);
    }
    if (kindFor(shard, *actor)->state == nullptr) {
      co_return fail(ErrorCode::Invalid, toString(actor->key()) + " is not persistent");
    }
    DurableCell* cell = durableCellOf(shard, *actor);
    if (cell != nullptr && !purges && cell->isStoring()) {
      visit.unlink();
      visit.begin(*cell);
      break;
    }
    const bool first = !visit.linked();
    shard.visits().add(visit);
    if (cell == nullptr || (purges && first) ||
        (purpose != VisitFor::View && cell->lifecycle().hasEnded())) {
      startAnew(shard, actor);
    }
    (void)co_await timeout(lookEvery, awaitWaking(begun));
  }
  co_return co_await awaitOutcome<void>(patience, std::move(*outcome));
}

Task<Result<void>> restartActor(DurableShard& shard, TargetPtr actor) {
  PERDURE_CHECK(checkServed(shard, *actor));
  if (shard.find(*actor) == nullptr && shard.faults().find(*actor) == nullptr) {
    PERDURE_CHECK(co_await checkStored(shard, actor));
  }
  const StartWatch watch(shard, *actor, actionPatience);
  PERDURE_CHECK(watch.check());
  startAnew(shard, actor);
  for (;;) {
    co_await sleep(lookEvery);
    PERDURE_CHECK(watch.check());
    const Cell* cell = shard.find(*actor);
    if (cell == nullptr || cell->lifecycle().isRunning()) break;
    // An earlier fault was ending it, and the pause is that one's.
    if (cell->lifecycle().hasEnded()) startAnew(shard, actor);
  }
  shard.faults().forget(*actor);
  co_return {};
}

}  // namespace perdure::detail::inspection
