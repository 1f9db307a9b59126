#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "perdure/actor/detail/body.hpp"
#include "perdure/delivery/delivery_id.hpp"

namespace perdure {

namespace detail {
class Courier;
}

/// A copy of a delivery that its destination has not confirmed.
class Unconfirmed {
 public:
  /// Of no delivery.
  Unconfirmed() = default;

  DeliveryId id() const { return id_; }
  /// "peer/kind/name", without the parts that are empty.
  std::string_view destination() const { return destination_; }
  /// Sends since the actor last started.
  int attempts() const { return attempts_; }
  /// For a rejection, the receiver's reason.
  const std::optional<Error>& lastError() const { return lastError_; }

  /// Empty if it is not an M.
  template <class M>
  std::optional<M> message() const {
    detail::checkRecord<M>();
    if (schema_ == nullptr) return std::nullopt;
    auto body = detail::convert(std::make_unique<detail::EncodedBody>(*schema_, payload_),
                                detail::valueType<M>);
    if (!body) return std::nullopt;
    return std::move(detail::valueOf<M>(**body));
  }

 private:
  friend class detail::Courier;

  DeliveryId id_;
  std::string destination_;
  int attempts_ = 0;
  std::optional<Error> lastError_;
  const detail::Schema* schema_ = nullptr;
  std::string payload_;
};

}  // namespace perdure
