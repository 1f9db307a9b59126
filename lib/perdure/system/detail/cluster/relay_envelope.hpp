#pragma once

#include <optional>
#include <string_view>

#include "perdure/actor/detail/envelope.hpp"
#include "perdure/core/time.hpp"

namespace perdure::detail {

/// Keeps an envelope for a PartitionRouter, and stands in for it on each journey to another node,
/// from which it returns to that partition router.
class RelayEnvelope final : public TrackedEnvelope, public ListHook<RelayEnvelope> {
 public:
  explicit RelayEnvelope(Envelope& envelope);

  const Envelope& original() const { return original_; }
  void send(std::string_view node, std::uint64_t epoch);
  /// Once it has returned: whether it was bounced, or its connection failed.
  bool isLost() const;
  /// And whether the envelope can be sent again without taking effect twice.
  bool mayRepeat() const;

  /// These three destroy the relay envelope. `finish` passes on the answer that it has come back
  /// with.
  Envelope& unwrap();
  void finish();
  void giveUp(Error error);

  void completed() override;
  void run() override;
  void drop() override;

  /// Set when it first has to wait.
  std::optional<Duration> deadline;

 private:
  Envelope& original_;
  bool homeward_ = false;
};

}  // namespace perdure::detail
