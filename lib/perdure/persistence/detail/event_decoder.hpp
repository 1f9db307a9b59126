#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "perdure/actor/detail/reading.hpp"
#include "perdure/core/detail/actor_key.hpp"
#include "perdure/persistence/detail/enumerator_pins.hpp"
#include "perdure/persistence/event_stream.hpp"

namespace perdure::detail {

class Journal;
class Router;
struct TaggedEvent;

/// Turns stored events into values of the types that one query lists.
class EventDecoder {
 public:
  /// Each event then goes through the upgrades of its actor's State, if `router` knows that actor.
  void findUpgradesIn(const std::shared_ptr<Router>& router) { router_ = router; }
  /// For the events of any actor, after its own.
  void addUpgrades(UpgradeTable upgrades);

  /// What the event is upgraded to: none, one or several. The caller fills in the offsets. `types`
  /// are the same in every call.
  Task<Result<std::vector<ReadEvent>>> decode(Journal& journal,
                                              std::span<const ValueType* const> types,
                                              const TaggedEvent& stored);

 private:
  struct Known {
    const Schema* schema;
    /// Its type is null for an OtherEvent.
    Reading reading;
  };

  UpgradeTable upgradesOfActor(ActorKey key);

  std::weak_ptr<Router> router_;
  /// The tables of upgrades. The first is that of the event's actor.
  std::vector<UpgradeTable> tables_{UpgradeTable()};
  /// The upgrades of actors, by kind and by name. They are kept, since a spawned actor may stop.
  std::map<std::string, UpgradeTable, std::less<>> ofKinds_;
  std::map<std::string, UpgradeTable, std::less<>> ofSpawned_;
  /// By fingerprint and first table.
  std::map<std::pair<std::uint64_t, std::uintptr_t>, Known> known_;
  EnumeratorPins pins_;
};

}  // namespace perdure::detail
