#include "perdure/persistence/parcel.hpp"

#include "perdure/core/detail/propagate.hpp"
#include "perdure/persistence/detail/instruction.hpp"
#include "perdure/persistence/persistent_actor.hpp"

namespace perdure {

Result<Parcel> Parcel::of(const Record& delivery) {
  const detail::Instruction* instruction = detail::RecordAccess::instruction(delivery);
  if (instruction == nullptr || instruction->action != detail::Instruction::Action::Deliver) {
    return fail(ErrorCode::Invalid, "a Parcel is made of a delivery");
  }
  const detail::TargetPtr& destination = instruction->destination;
  const detail::Body& message = *instruction->body;
  if (const Error* defect = detail::defectOf(destination)) return fail(*defect);
  Parcel parcel;
  PERDURE_DO(message.encode(parcel.bytes_));
  parcel.description_ = message.schema()->description();
  parcel.destination_ = detail::RefAccess::make<Messages<>>(destination);
  return parcel;
}

Result<detail::BodyPtr> Parcel::unpack() const {
  if (description_.empty()) return fail(ErrorCode::Invalid, "this Parcel is empty");
  PERDURE_GET(const detail::Schema* schema, detail::Schema::intern(description_));
  return detail::BodyPtr(new detail::EncodedBody(*schema, bytes_));
}

Result<Record> Parcel::delivery() const {
  PERDURE_GET(detail::BodyPtr message, unpack());
  return detail::Persistence::deliver(detail::RefAccess::target(destination_), std::move(message));
}

Result<Parcel> Parcel::readdressed(std::string_view id) const {
  const detail::TargetPtr& target = detail::RefAccess::target(destination_);
  if (const Error* defect = detail::defectOf(target)) return fail(*defect);
  detail::TargetPtr other =
      detail::Target::make(target->router(), target->address().peer(), target->key().kind(), id);
  if (const Error* defect = other->defect()) return fail(*defect);
  Parcel parcel = *this;
  parcel.destination_ = detail::RefAccess::make<Messages<>>(std::move(other));
  return parcel;
}

std::string Parcel::destination() const {
  const detail::TargetPtr& target = detail::RefAccess::target(destination_);
  return target ? toString(target->address()) : std::string();
}

detail::StoredParcel Codec<Parcel>::toStored(const Parcel& parcel) {
  return {parcel.destination_, parcel.description_, parcel.bytes_};
}

Result<Parcel> Codec<Parcel>::fromStored(Stored stored) {
  Parcel parcel;
  parcel.destination_ = std::move(stored.destination);
  parcel.description_ = std::move(stored.description);
  parcel.bytes_ = std::move(stored.bytes);
  return parcel;
}

}  // namespace perdure
