#pragma once

#include "perdure/persistence/persistent_actor.hpp"
#include "perdure/queue/detail/broker_context.hpp"
#include "perdure/queue/detail/old_snapshot.hpp"

namespace perdure::queue::detail {

struct BrokerState {
  using Events = EveryEvent<perdure::Events>;
  /// Equal backlogs may number their queues differently, and so differ in their bytes.
  static constexpr bool checkSnapshots = false;
  using Upgrades = perdure::Upgrades<OldBrokerState>;
  Backlog backlog;

  template <class E>
  void apply(const E& event) {
    backlog.apply(event);
  }
  static BrokerState upgrade(OldBrokerState old) { return {backlogOf(std::move(old))}; }
  PERDURE_RECORD("perdure.queue.state", backlog);
};
static_assert(std::is_nothrow_move_assignable_v<BrokerState>,
              "or the library would destroy a large backlog on the broker's thread");

/// The half of the broker's actor that deals with the journal. Its handlers are in broker.cpp.
class BrokerActorBase : public PersistentActor<BrokerState, Protocol>, public BrokerContext {
 public:
  /// The Compactor takes the snapshots.
  PersistenceOptions options() const override { return {.snapshotEvery = 0}; }

  const Backlog& backlog() const override { return state().backlog; }
  Timestamp wallClock() const override { return now(); }
  void log(LogLevel level, std::string_view text) const override;
  Result<void> admit(Sent& event) override;
  Result<void> admit(std::vector<Sent> events) override;
  void record(Change change) override;
  Task<void> durable() override;
  bool congested() const override;
  std::uint64_t storeLimit() const override;
  bool storeAtLimit() const override;
  Task<Result<std::vector<Change>>> read(std::uint64_t first, std::size_t limit) override;
  Task<Result<std::optional<Change>>> readDamaged(std::uint64_t number) override;
  Task<Result<void>> snapshot() override { return saveSnapshot(); }
  Task<Result<void>> erase(std::uint64_t upTo) override { return deleteEvents(upTo); }

 private:
  template <class... E>
  auto readAny(std::uint64_t first, std::size_t limit, Events<E...> /*types*/) {
    return readEvents<E...>(first, limit);
  }

  /// `History::written`, as far as it is known to be durable.
  std::uint64_t durableBytes_ = 0;
};

}  // namespace perdure::queue::detail
