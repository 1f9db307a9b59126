#include "perdure/actor/detail/shedding.hpp"

#include <fmt/format.h>

namespace perdure::detail {

[[gnu::noinline]] void shed(Envelope& ask, Counters& counters, std::string_view why) {
  invariant(ask.traits().mayBeShed, "only an ask is shed for the length of a queue");
  counters.shed.add();
  ask.refuse({ErrorCode::Unavailable,
              fmt::format("overloaded: {} {}; try later", toString(ask.target->address()), why)});
}

[[gnu::noinline]] Error overBudget(Envelope::Type type, const Target& destination) {
  invariant(!traitsOf(type).isTracked, "no budget refuses a delivery or a release");
  return {traitsOf(type).waitsForRoom ? ErrorCode::Unavailable : ErrorCode::Full,
          fmt::format("overloaded: Limits::memory has no room for a message to {}; try later",
                      toString(destination.address()))};
}

[[gnu::noinline]] void refuseForMemory(Envelope& envelope, Counters& counters) {
  counters.shed.add();
  envelope.refuse(overBudget(envelope.type, *envelope.target));
}

}  // namespace perdure::detail
