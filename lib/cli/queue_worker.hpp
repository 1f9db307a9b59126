#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "perdure/core/result.hpp"
#include "perdure/queue/messages.hpp"
#include "perdure/runtime/task.hpp"

namespace perdure::cli {

/// The process of `perdure queue receive --exec` that works on one message. It leads a session of
/// its own, so that a terminal's Ctrl-C does not reach it first, and all that it starts can be
/// signalled together.
class WorkerProcess {
 public:
  WorkerProcess() = default;
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  /// Kills a process that is still running.
  ~WorkerProcess();

  /// Runs `command` with /bin/sh. No part of the message goes into a command line: the body is the
  /// standard input, and the rest is in the environment.
  Result<void> start(std::string command, const queue::Received& message);
  /// Gives the exit code as a shell does: 128 plus its number for a signal. It can be cancelled.
  Task<Result<int>> wait();
  /// Sends SIGTERM to the process's group, and SIGKILL to what is left of that after `grace`.
  Task<Result<int>> terminate(Duration grace);

 private:
  Task<Result<void>> awaitGroup();

  pid_t pid_ = 0;
  std::optional<int> exitCode_;
};

}  // namespace perdure::cli
