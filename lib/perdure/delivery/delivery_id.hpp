#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

#include "perdure/core/record.hpp"

#pragma GCC visibility push(default)

namespace perdure {

class DeliveryId;

namespace detail {

/// Drawn at random for each lane of each life of a sender. So no wiped or restored store repeats an
/// id, and two addresses that lead to one actor never share a watermark there.
using Token = std::array<std::uint64_t, 2>;
/// `==` would call memcmp, whose wide loads stall behind stores to the fields nearby.
inline bool sameToken(const Token& one, const Token& other) {
  return one[0] == other[0] && one[1] == other[1];
}

struct RawId {
  /// Rises with each delivery of one sender. 0 in the id of no delivery.
  std::uint64_t sequence = 0;
  Token token{};
  auto operator<=>(const RawId&) const = default;
  bool operator==(const RawId& other) const {
    return sequence == other.sequence && sameToken(token, other.token);
  }
  PERDURE_RECORD("perdure.rawId", sequence, token);
};

}  // namespace detail

/// Names one delivery among all that any actor ever makes. May be a field of a record.
class DeliveryId {
 public:
  DeliveryId() = default;
  static constexpr std::string_view perdureName() { return "perdure.deliveryId"; }
  /// The ids of one sender are ordered as it delivered them.
  std::strong_ordering operator<=>(const DeliveryId&) const = default;
  bool operator==(const DeliveryId&) const = default;

 private:
  friend struct Codec<DeliveryId>;
  explicit DeliveryId(detail::RawId raw) : raw_(raw) {}

  detail::RawId raw_;
};

template <>
struct Codec<DeliveryId> {
  static constexpr std::string_view name = DeliveryId::perdureName();
  using Stored = detail::RawId;
  static Stored toStored(const DeliveryId& id) { return id.raw_; }
  static Result<DeliveryId> fromStored(Stored raw) { return DeliveryId(raw); }
};

/// The same on every resend. It is no idempotency key: a restored sender that does its work again
/// makes a new id.
std::string toString(DeliveryId id);

namespace detail {
inline RawId rawId(const DeliveryId& id) { return Codec<DeliveryId>::toStored(id); }
inline DeliveryId publicId(RawId raw) { return *Codec<DeliveryId>::fromStored(raw); }
}  // namespace detail

}  // namespace perdure

#pragma GCC visibility pop
