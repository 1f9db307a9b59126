// How a message is refused under overload. Each of these counts in `Metrics::shedMessages`.
#pragma once

#include <string_view>

#include "perdure/actor/detail/counters.hpp"
#include "perdure/actor/detail/envelope.hpp"

namespace perdure::detail {

/// `why` follows the name of the envelope's actor.
void shed(Envelope& ask, Counters& counters, std::string_view why);

/// A delivery is not: it is stored already, and its sender's window bounds it.
inline bool mayBeRefusedForMemory(const Envelope& envelope) {
  return envelope.traits().takesRoom && !envelope.traits().isTracked;
}

/// A tell gets Full, as from a full mailbox, and whoever waits for an answer Unavailable.
Error overBudget(Envelope::Type type, const Target& destination);
void refuseForMemory(Envelope& envelope, Counters& counters);

}  // namespace perdure::detail
