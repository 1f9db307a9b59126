#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "perdure/actor/detail/envelope.hpp"
#include "perdure/core/time.hpp"

namespace perdure::detail {

/// Stands in for an envelope that a PartitionRouter holds, or sends to another node.
///
/// An envelope is completed only once, and that tells its sender. But it may take several journeys
/// to find a moving actor. So the original stays here, and the stand-in travels with its body. The
/// stand-in's `complete` only brings it back to the router, which sends it again or ends it.
class RelayEnvelope final : public TrackedEnvelope, public ListHook<RelayEnvelope> {
 public:
  explicit RelayEnvelope(Envelope& envelope);

  const Envelope& original() const { return original_; }
  void send(std::string_view node, std::uint64_t epoch);
  /// After a journey: whether it was bounced, or its connection failed.
  bool isLost() const;
  /// After a journey: whether it is lost, and can be sent again without taking effect twice.
  bool mayRepeat() const;

  /// These three destroy the stand-in. `unwrap` gives the original back, `finish` completes it with
  /// the other node's answer, and `giveUp` refuses it.
  Envelope& unwrap();
  void finish();
  void giveUp(Error error);

  void completed() override;
  void run() override;
  void drop() override;

  /// Set when it first has to wait.
  std::optional<Duration> deadline;

 private:
  enum class Stage : std::uint8_t {
    WithRouter,
    /// From `send` until `complete`, when it belongs to the network.
    Sent,
    /// On its way to the router's shard.
    Returning,
  };

  Envelope& original_;
  Stage stage_ = Stage::WithRouter;
};

}  // namespace perdure::detail
