#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "perdure/actor/detail/body.hpp"
#include "perdure/actor/detail/target.hpp"
#include "perdure/actor/detail/upgrade.hpp"
#include "perdure/delivery/delivery_id.hpp"

#pragma GCC visibility push(default)

namespace perdure {

namespace detail {
class DeliverySender;
struct Decisions;
}  // namespace detail

/// Why a delivery is neither resent nor settled until someone decides.
enum class Hold : std::uint8_t {
  /// Its handler stored something, and then failed or wrote again.
  PartlyDone,
  /// It was rejected, and `onRejected` did the same.
  PartlyCompensated,
  /// The sender's store was restored, and the lost part of its history may have settled it.
  Restored,
};

/// What to do with a delivery that is held.
enum class Decision : std::uint8_t {
  /// Forget it: what had to be done is done.
  Abandon,
  /// Send it again. One that was partly done gets a new id, and is handled again from the start.
  Resend,
  /// Treat it as rejected, so that `onRejected` runs.
  Compensate,
};

/// A copy of a delivery that its destination has not confirmed.
class Unconfirmed {
 public:
  /// Of no delivery.
  Unconfirmed() = default;

  DeliveryId id() const { return id_; }
  /// These two are "peer/kind/name", without the parts that are empty.
  std::string sender() const { return sender_ ? toString(sender_->address()) : std::string(); }
  std::string_view destination() const { return destination_; }
  /// Sends since the actor last started.
  int attempts() const { return attempts_; }
  /// For a rejection, the receiver's reason. For a delivery that is held, why it is.
  const std::optional<Error>& lastError() const { return lastError_; }
  /// Empty unless it waits for a decision.
  std::optional<Hold> hold() const { return hold_; }

  /// Empty if it is not an M. An older message goes through the upgrades of its destination, if
  /// this system has that actor, or else through those of its sender.
  template <class M>
  std::optional<M> message() const {
    detail::checkRecord<M>();
    const detail::BodyPtr body = readAs(detail::valueType<M>);
    if (body == nullptr) return std::nullopt;
    return std::move(detail::valueOf<M>(*body));
  }

 private:
  friend class detail::DeliverySender;
  friend struct detail::Decisions;

  detail::BodyPtr readAs(const detail::ValueType& type) const;

  DeliveryId id_;
  detail::TargetPtr sender_;
  std::string destination_;
  int attempts_ = 0;
  std::optional<Error> lastError_;
  std::optional<Hold> hold_;
  const detail::Schema* schema_ = nullptr;
  std::string payload_;
  std::vector<detail::UpgradeTable> upgrades_;
};

}  // namespace perdure

#pragma GCC visibility pop
