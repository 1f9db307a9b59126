// A delivery that is kept for later.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "perdure/actor/actor_ref.hpp"
#include "perdure/persistence/write.hpp"

#pragma GCC visibility push(default)

namespace perdure {

class ActorCheck;

/// A message of any type and its destination, as one record. An actor that does not know the type
/// can store it and deliver it later, any number of times. It keeps the type's description, so the
/// receiver of a later build reads it as it does any stored delivery.
class Parcel {
 public:
  /// Empty: it cannot be delivered.
  Parcel() = default;

  /// Of what `deliver` or `makeDelivery` gives. Invalid for any other Record, and if the reference
  /// is empty or was refused.
  static Result<Parcel> of(const Record& delivery);

  /// For `persist`, as `deliver` gives it.
  Result<Record> delivery() const;
  /// The same message for another entity of the destination's kind.
  Result<Parcel> readdressed(std::string_view id) const;

  /// A reference to the destination, on the caller's word that it handles `P`.
  template <class P>
  ActorRef<P> destinationAs() const {
    return detail::RefAccess::make<P>(detail::RefAccess::target(destination_));
  }
  /// "peer/kind/name", without the parts that are empty.
  std::string destination() const;
  /// Of the encoded message, in bytes.
  std::size_t size() const { return bytes_.size(); }

  bool operator==(const Parcel&) const = default;

 private:
  friend class ActorCheck;
  friend struct Codec<Parcel>;

  Result<detail::BodyPtr> unpack() const;

  ActorRef<Messages<>> destination_;
  std::string description_;
  std::string bytes_;
};

namespace detail {
struct StoredParcel {
  ActorRef<Messages<>> destination;
  std::string description;
  std::string bytes;
  PERDURE_RECORD("perdure.storedParcel", destination, description, bytes);
};
}  // namespace detail

template <>
struct Codec<Parcel> {
  static constexpr std::string_view name = "perdure.parcel";
  using Stored = detail::StoredParcel;
  static Stored toStored(const Parcel& parcel);
  static Result<Parcel> fromStored(Stored stored);
};

}  // namespace perdure

#pragma GCC visibility pop
