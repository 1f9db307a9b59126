#pragma once

#include "perdure/queue/detail/beanstalk/server_state.hpp"
#include "perdure/runtime/socket.hpp"

namespace perdure::queue::detail::beanstalk {

/// Serves one client until it leaves. What goes wrong with the client is no error.
Task<Result<void>> serveConnection(ServerState& server, Socket socket);

}  // namespace perdure::queue::detail::beanstalk
