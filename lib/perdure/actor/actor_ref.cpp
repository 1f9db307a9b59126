#include "perdure/actor/actor_ref.hpp"

#include <stdexcept>

#include "perdure/actor/detail/shard.hpp"

namespace perdure::detail {

StoredRef storeTarget(const TargetPtr& target) {
  if (!target) return {};
  if (const Error* defect = target->defect()) throw std::invalid_argument(defect->message);
  const Address address = target->address();
  return {std::string(address.peer()), std::string(address.key().kind()),
          std::string(address.key().name())};
}

Result<TargetPtr> restoreTarget(const StoredRef& stored) {
  if (stored.name.empty()) return TargetPtr();
  const Shard* shard = Shard::here();
  TargetPtr target = Target::make(shard != nullptr ? shard->router() : nullptr,
                                  peerMeantBy(stored.peer), stored.kind, stored.name);
  if (const Error* defect = target->defect()) return fail(*defect);
  return target;
}

bool sameTarget(const TargetPtr& one, const TargetPtr& other) {
  if (defectOf(one) != nullptr || defectOf(other) != nullptr) return one.get() == other.get();
  return one->address() == other->address();
}

void stopTarget(const TargetPtr& target) {
  if (defectOf(target) == nullptr) post(*new Envelope(Envelope::Type::Stop, target));
}

}  // namespace perdure::detail
