#include "perdure/persistence/detail/state_type.hpp"

#include "perdure/actor/detail/kind.hpp"
#include "perdure/actor/detail/reading.hpp"

namespace perdure::detail {

const Error* findDefect(const Kind& kind) {
  Result<void> sound = kind.checkMessages();
  if (sound && kind.state != nullptr) {
    std::vector<const ValueType*> present;
    if (kind.state->snapshot != nullptr) present.push_back(kind.state->snapshot);
    for (const EventType& event : kind.state->events) present.push_back(event.value);
    sound = checkTypes(present, kind.eventUpgrades);
  }
  return sound ? nullptr : new Error(std::move(sound).error());
}

}  // namespace perdure::detail
