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

/// Takes each envelope of one shard to the node that serves its partition, and holds it while there
/// is none. It also clears the shard of the partitions that its node gives up.
///
/// What another node has relayed is never relayed on: it is bounced, and its own node tries again.
class PartitionRouter final : public Placement {
 public:
  static constexpr std::size_t maxHeld = std::size_t{1} << 18U;

  /// `vacated` hears, once for each time that a partition was served, that its actors are gone.
  PartitionRouter(Shard& shard, std::uint32_t partitions, const ClusterOptions& options,
                  std::function<void(std::uint32_t)> vacated);
  PartitionRouter(const PartitionRouter&) = delete;
  PartitionRouter& operator=(const PartitionRouter&) = delete;
  /// Refuses what it holds.
  ~PartitionRouter();

  /// From the top of a job.
  void follow(PartitionMapPtr partitionMap);
  void returned(RelayEnvelope& relayed);

 private:
  enum class Phase : std::uint8_t { Closed, Open, Draining };
  enum class Step : std::uint8_t { Accept, Relay, Hold, Bounce };

  /// One partition. An actor's messages keep their order through a move: first those that came
  /// back from its old owner or mailbox, then those that arrived meanwhile.
  struct Lane {
    Phase phase = Phase::Closed;
    /// This node's messages wait, as earlier ones do or may yet come back.
    bool holding = false;
    std::uint64_t servedEpoch = 0;
    /// The newest epoch that a tracked envelope from this partition has carried.
    std::uint64_t heardEpoch = 0;
    /// While it drains, its actors.
    std::size_t actors = 0;
    /// Until when `flying` is waited for.
    Duration patientUntil{};
    List<RelayEnvelope, RelayEnvelope> flying;
    List<RelayEnvelope, RelayEnvelope> returned;
    List<RelayEnvelope, RelayEnvelope> waiting;
  };

  void place(Envelope& envelope) override;
  Epochs epochsFrom(const Target& sender) const override;
  void unloaded(const Target& target) override;

  std::uint32_t indexOf(const Target& target) const {
    return static_cast<std::uint32_t>(target.hash() % lanes_.size());
  }
  Step stepFor(const Envelope& envelope, std::uint32_t index) const;
  bool awaitsHosting(const Envelope& envelope) const;
  bool isStale(const TrackedEnvelope& tracked);
  void relay(RelayEnvelope& relayed, std::uint32_t index);
  void hold(RelayEnvelope& relayed, List<RelayEnvelope, RelayEnvelope>& list);
  static void bounce(Envelope& envelope);

  void drain(const std::vector<bool>& leaving);
  void closeIfEmpty(std::uint32_t index);
  void awaitFlying(Lane& lane);
  void flush(std::uint32_t index);
  void flush(std::uint32_t index, List<RelayEnvelope, RelayEnvelope>& list);
  void withdrawAbandoned(Lane& lane);
  void review();
  void reviewLater();
  Duration now() const { return shard_.scheduler().platform().coarseMonotonic(); }

  Shard& shard_;
  const Duration patience_;
  /// Until then, the program may still be about to host or spawn what other nodes ask for.
  const Duration startingUntil_;
  std::function<void(std::uint32_t)> vacated_;
  PartitionMapPtr partitionMap_;
  std::vector<Lane> lanes_;
  std::size_t held_ = 0;
  MemberTimer<PartitionRouter, &PartitionRouter::review> reviewer_{*this};
};

}  // namespace perdure::detail
