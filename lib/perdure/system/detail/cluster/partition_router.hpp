// Takes each envelope of one shard to the node that serves its actor, and keeps the order of one
// sender's messages while that actor moves.
//
// The obvious way is for the old owner to forward what still reaches it. But a forwarded message
// can be overtaken by a later one that goes straight to the new owner. So nothing is forwarded. A
// node *bounces* what it cannot serve back to the node that relayed it, and that node sends it
// again. Once a message has come back, or the partition has moved with messages in flight, the
// sending node *holds* its later messages. When those in flight have all returned, or a second has
// passed, it sends the returned ones first and the later ones after them.
//
// What happens to an envelope depends on where it comes from, and on the partition's Admission:
//
//   Admission   From this node                   From another node
//   Open        Accept                           Accept
//   Draining    Hold                             Hold, and bounce once it is closed
//   Closed      Relay; hold if it has no owner   Bounce
//
// `actionFor` has the exceptions, such as a map that has expired or an epoch that does not match.
//
// Deliveries are never held, nor sent a second time from here. Their sender resends them, and a
// copy that lingered here could arrive after the receiver had dropped its receipt, and be handled
// twice. For the same reason a delivery from an ended epoch of its sender's partition is refused.
//
// The router also clears its shard of the partitions that the node gives up, and reports each as
// vacated when its last actor has gone. Only then may the LeaseManager release it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "perdure/actor/detail/shard.hpp"
#include "perdure/system/cluster_options.hpp"
#include "perdure/system/detail/cluster/partition_map.hpp"
#include "perdure/system/detail/cluster/relay_envelope.hpp"

namespace perdure::detail {

/// Used on its shard's scheduler only.
class PartitionRouter final : public Placement {
 public:
  /// `vacated` is called once for each time that a partition was served, when its actors are gone.
  PartitionRouter(Shard& shard, std::uint32_t partitions, const ClusterOptions& options,
                  std::function<void(std::uint32_t)> vacated);
  PartitionRouter(const PartitionRouter&) = delete;
  PartitionRouter& operator=(const PartitionRouter&) = delete;
  /// Refuses what it holds.
  ~PartitionRouter();

  /// May destroy actors, so it is called from a job of its own and never from inside one of them.
  void applyMap(PartitionMapPtr partitionMap);
  /// `relayed` is back from another node: answered, bounced, or lost with its connection.
  void returned(RelayEnvelope& relayed);

 private:
  /// Whether this shard lets in a partition's envelopes. It goes round in this order. The shard
  /// can have actors of the partition only while it is Open or Draining.
  enum class Admission : std::uint8_t { Closed, Open, Draining };
  enum class Action : std::uint8_t { Accept, Relay, Hold, Bounce };

  /// One partition, as this shard sees it.
  struct ShardPartition {
    Admission admission = Admission::Closed;
    /// This node's new messages are held, because earlier ones are held or may yet be bounced.
    bool ordering = false;
    /// The epoch in which it was last opened.
    std::uint64_t servedEpoch = 0;
    /// The newest epoch that senders in this partition are known to have reached. It never falls.
    std::uint64_t newestSenderEpoch = 0;
    /// While it drains, how many of its actors are still loaded.
    std::size_t actorsLeft = 0;
    /// After this time, held messages no longer wait for `inFlight` to empty.
    Duration awaitBouncesUntil{};
    /// Relayed, and not yet back.
    List<RelayEnvelope, RelayEnvelope> inFlight;
    /// Held after coming back from another node, or out of a mailbox here. These leave first.
    List<RelayEnvelope, RelayEnvelope> returned;
    /// Held since they arrived.
    List<RelayEnvelope, RelayEnvelope> waiting;
  };

  void place(Envelope& envelope) override;
  Epochs epochsFrom(const Target& sender) const override;
  void unloaded(const Target& target) override;
  bool serves(std::uint64_t hash) const override;

  std::uint32_t indexOf(const Target& target) const {
    return static_cast<std::uint32_t>(target.hash() % locals_.size());
  }
  Action actionFor(const Envelope& envelope, std::uint32_t index) const;
  /// Whether the program is still starting, and has yet to host or spawn the envelope's actor.
  bool awaitsHosting(const Envelope& envelope) const;
  /// Notes the epoch of the envelope's sender, and gives whether a later one is known.
  bool isStale(const TrackedEnvelope& tracked);
  void relay(RelayEnvelope& relayed, std::uint32_t index);
  void hold(RelayEnvelope& relayed, List<RelayEnvelope, RelayEnvelope>& list);
  static void bounce(Envelope& envelope);

  void drain(const std::vector<bool>& leaving);
  void closeIfEmpty(std::uint32_t index);
  void awaitBounces(ShardPartition& local);
  /// Decides again about each held envelope of the partition, in order.
  void retryHeld(std::uint32_t index);
  void retryHeld(std::uint32_t index, List<RelayEnvelope, RelayEnvelope>& list);
  /// Tells the other node about requests in flight whose senders have stopped waiting.
  void withdrawAbandoned(ShardPartition& local);
  /// Runs periodically while anything is held or in flight, for what no event announces: a deadline
  /// that has passed, a sender that has given up, or a node that can be reached again.
  void review();
  void reviewLater();
  std::size_t countHeld() const;
  Duration now() const { return shard_.scheduler().platform().coarseMonotonic(); }

  Shard& shard_;
  const Duration waitForOwner_;
  /// Until then, the program may still be about to host or spawn what other nodes ask for.
  const Duration startingUntil_;
  std::function<void(std::uint32_t)> vacated_;
  PartitionMapPtr partitionMap_;
  std::vector<ShardPartition> locals_;
  /// The envelopes in all `returned` and `waiting` lists.
  std::size_t held_ = 0;
  MemoryShare heldMemory_{shard_.requestMemory()};
  MemberTimer<PartitionRouter, &PartitionRouter::review> reviewTimer_{*this};
};

}  // namespace perdure::detail
