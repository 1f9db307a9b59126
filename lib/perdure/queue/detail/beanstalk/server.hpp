#pragma once

#include <optional>
#include <string>

#include "perdure/queue/detail/beanstalk/server_state.hpp"
#include "perdure/runtime/listener.hpp"
#include "perdure/runtime/task_group.hpp"

namespace perdure::queue::detail::beanstalk {

/// Serves the beanstalk protocol from inside the broker's actor, so that a command is a function
/// call, and the connections end with the state that they refer to.
class Server {
 public:
  Server(Engine& engine, std::uint64_t id) : state_(engine, id) {}

  /// Frees the jobs that connections had reserved before the broker restarted, and tries once to
  /// listen.
  Task<void> start();
  /// Until it is cancelled. While it cannot listen, it tries again every second.
  Task<Result<void>> run();
  /// Where it listens, or why it does not.
  const Result<std::string>& address() const { return address_; }

 private:
  Task<Result<void>> accept(TaskGroup& connections);
  Task<void> tryToListen();
  Task<Result<void>> endPauses();

  ServerState state_;
  std::optional<Listener> listener_;
  Result<std::string> address_ =
      fail(ErrorCode::NotFound, "the broker was given no beanstalk address");
};

}  // namespace perdure::queue::detail::beanstalk
