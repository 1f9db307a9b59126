#pragma once

#include <string>
#include <vector>

#include "perdure/runtime/detail/endpoint.hpp"
#include "perdure/runtime/task.hpp"

namespace perdure::detail {

/// The endpoints of an address, at least one, best first. A worker looks up a name, and
/// cancelling does not wait for it.
Task<Result<std::vector<Endpoint>>> resolveAddress(std::string address);

}  // namespace perdure::detail
