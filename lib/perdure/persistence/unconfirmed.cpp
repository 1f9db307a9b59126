#include "perdure/persistence/unconfirmed.hpp"

#include <array>

#include "perdure/actor/detail/reading.hpp"

namespace perdure {

detail::BodyPtr Unconfirmed::readAs(const detail::ValueType& type) const {
  if (schema_ == nullptr) return nullptr;
  const std::array wanted{&type};
  const detail::UpgradingReader reader(wanted, upgrades_, detail::UpgradingReader::Drops::Ignore);
  auto body = reader.readOne(detail::EncodedBody(*schema_, payload_));
  return body ? std::move(*body) : nullptr;
}

}  // namespace perdure
