#pragma once

#include <string>

#include "harness/bench.hpp"

namespace perdure::bench {

/// Two nodes share `journal`, with the default lease, and one of them gets `signal`. Gives the
/// milliseconds until every one of `actors` has acknowledged a write through the other. Call it
/// with no other thread running.
Sample failOver(const std::string& journal, std::size_t actors, int signal);

}  // namespace perdure::bench
