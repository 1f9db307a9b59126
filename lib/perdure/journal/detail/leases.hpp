// How the nodes that share a journal hold its partitions.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/core/detail/actor_key.hpp"
#include "perdure/core/result.hpp"
#include "perdure/core/time.hpp"
#include "perdure/runtime/task.hpp"

namespace perdure::detail {

inline constexpr std::uint32_t defaultPartitionCount = 64;

/// XXH3 of the key's bytes, modulo `count`. Stores depend on it, so it never changes.
std::uint32_t partitionOf(ActorKey key, std::uint32_t count);

struct Heartbeat {
  /// The node's name, and a number drawn at random when it started. Both are the same in every
  /// heartbeat through one journal.
  std::string node;
  std::uint64_t incarnation = 0;
  /// Where other nodes reach this one. May be empty.
  std::string address;
  /// For how long from now the node counts as live and keeps its partitions.
  Duration lease{};
  /// Partitions to take. Those that another live node holds are passed over, and those that this
  /// node holds keep their epochs.
  std::vector<std::uint32_t> take;
  /// Partitions to give up, before `take` is applied. Those that this node does not hold are passed
  /// over.
  std::vector<std::uint32_t> release;
};

/// The state of the leases just after a heartbeat.
struct LeaseView {
  struct Node {
    std::string name;
    std::uint64_t incarnation = 0;
    std::string address;
    /// A new incarnation waits for this name, so this one is to hand its partitions over and leave.
    bool replaced = false;
    bool operator==(const Node&) const = default;
  };
  struct Partition {
    /// The name of one of `nodes`, or empty if the partition can be taken.
    std::string owner;
    /// Raised each time the partition is taken. 0 if it never was.
    std::uint64_t epoch = 0;
    bool operator==(const Partition&) const = default;
  };

  /// Null unless that incarnation is live.
  const Node* find(std::string_view name, std::uint64_t incarnation) const;

  /// The live nodes, sorted by name.
  std::vector<Node> nodes;
  std::vector<Partition> partitions;
};

/// What an incarnation of `node` fails with once another has its name.
Error nameTaken(std::string_view node);

/// One node's access to the leases. Usable from any scheduler, one call at a time.
///
/// A node is live from a heartbeat until its lease runs out by the store's clock, it leaves, or the
/// store is certain that its process is gone. Nothing else ends a lease, because the node answers
/// reads from memory until then. The partitions of a node that is not live can be taken. If it
/// comes back, it still holds those that nobody took, with their epochs.
///
/// Writes rest on the epochs alone, never on a clock. Head::epoch is the epoch of the actor's
/// partition if this node holds it, and otherwise 0. A write, a snapshot or a deletion is Fenced
/// unless, in the transaction that stores it, this node holds the partition with that epoch. So
/// once a heartbeat has taken a partition, reads show all that its earlier holders will ever store.
class Leases {
 public:
  virtual ~Leases() = default;

  /// Fixed when the store is created.
  virtual std::uint32_t partitionCount() const = 0;
  std::uint32_t partitionOf(ActorKey key) const {
    return detail::partitionOf(key, partitionCount());
  }

  /// Renews this node's lease, releases and takes, all at once. Unavailable or OutcomeUnknown if
  /// the store is away: repeat it, and the view tells what holds. Fenced once a new incarnation has
  /// replaced this one, for as long as that one is live.
  ///
  /// While an earlier incarnation of its name is live, a new one's heartbeat only marks that one as
  /// `replaced`, and the new one is not in the view.
  virtual Task<Result<LeaseView>> heartbeat(Heartbeat heartbeat) = 0;

  /// Releases every partition and ends this node's lease. Writes still in flight may be Fenced.
  virtual Task<Result<void>> leave() = 0;
};

}  // namespace perdure::detail
