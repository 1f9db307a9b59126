// All that the queue uses of the library beyond its public API.
#pragma once

#include "perdure/core/detail/invariant.hpp"
#include "perdure/core/detail/probe.hpp"

namespace perdure::queue::detail {

using perdure::detail::audit;
using perdure::detail::invariant;
using perdure::detail::probe;

}  // namespace perdure::queue::detail
