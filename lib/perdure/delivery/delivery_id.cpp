#include "perdure/delivery/delivery_id.hpp"

#include <fmt/format.h>

namespace perdure {

std::string toString(DeliveryId id) {
  const detail::RawId raw = detail::rawId(id);
  return fmt::format("{:016x}{:016x}-{}", raw.token[0], raw.token[1], raw.sequence);
}

}  // namespace perdure
