#include "perdure/actor/any_value.hpp"

#include <fmt/format.h>

#include "perdure/core/detail/propagate.hpp"
#include "perdure/core/detail/transcode.hpp"

namespace perdure {

std::string Codec<detail::DescribedType>::toStored(const detail::DescribedType& type) {
  return type.schema != nullptr ? std::string(type.schema->description()) : std::string();
}

Result<detail::DescribedType> Codec<detail::DescribedType>::fromStored(const Stored& description) {
  if (description.empty()) return detail::DescribedType{};
  PERDURE_GET(const detail::Schema* schema, detail::Schema::intern(description));
  return detail::DescribedType{schema};
}

Result<detail::ValueOrigin> Codec<detail::ValueOrigin>::fromStored(Stored peer) {
  if (peer.empty()) peer = detail::originOfDecoding();
  return detail::ValueOrigin{std::move(peer)};
}

Result<detail::BodyPtr> AnyValue::read(const detail::ValueType& type) const {
  const detail::Schema& ours = type.schema();
  if (empty()) {
    return fail(ErrorCode::Invalid, fmt::format("there is no value, and so no {}", ours.name()));
  }
  if (type_.schema == &ours && origin_.peer.empty()) return type.decode(bytes_);
  PERDURE_GET(const detail::Mapping* mapping,
              mappingOf(*type_.schema, ours, detail::Purpose::EventOrMessage));
  return decodeMapped(type, *mapping, bytes_, origin_.peer);
}

Result<std::string> AnyValue::canonicalBytes() const {
  if (empty()) return std::string();
  return detail::canonicalForm(*type_.schema, bytes_);
}

std::size_t AnyValue::size() const {
  return empty() ? 0 : type_.schema->description().size() + bytes_.size() + origin_.peer.size();
}

}  // namespace perdure
