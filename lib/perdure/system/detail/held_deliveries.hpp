// Lists the held deliveries of a node.
//
// Only a loaded actor knows which of its deliveries are held, and after a start the senders are
// still loading. A list made then would be short, and would look complete. So the listing first
// waits for them. It sends them no message, since a sender's handler may be waiting for the very
// decision that the caller is about to make.
#pragma once

#include <cstddef>
#include <vector>

#include "perdure/persistence/unconfirmed.hpp"
#include "perdure/runtime/task.hpp"

namespace perdure::detail {

class Node;

Task<Result<std::vector<Unconfirmed>>> listHeldDeliveries(Node& node, std::size_t limit);

}  // namespace perdure::detail
