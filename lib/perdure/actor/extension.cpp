#include "perdure/actor/extension.hpp"

#include "perdure/actor/detail/target.hpp"

namespace perdure::extension {

Result<std::string> addressOf(const ActorRef<Messages<>>& actor) {
  const detail::TargetPtr& target = detail::RefAccess::target(actor);
  if (const Error* defect = detail::defectOf(target)) return fail(*defect);
  return toString(target->address());
}

bool onScheduler() { return detail::current.scheduler != nullptr; }

}  // namespace perdure::extension
