#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "perdure/core/result.hpp"
#include "perdure/queue/messages.hpp"
#include "perdure/runtime/task.hpp"

namespace perdure::cli {

/// Kills the running worker's process group if this process dies, even of SIGKILL. The worker would
/// otherwise go on while its message times out and is given to another. PR_SET_PDEATHSIG would kill
/// only the worker's shell, so this is a process, which waits for the end of a pipe.
class Watchdog {
 public:
  Watchdog() = default;
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

  Result<void> start();
  /// Replaces the group to be killed; 0 is none. It is safe between fork and exec.
  void watch(pid_t group) const;

 private:
  pid_t pid_ = 0;
  int pipe_ = -1;
};

/// The process of `perdure queue receive --exec` that works on one message. It leads a session of
/// its own, so that a terminal's Ctrl-C does not reach it first, and all that it starts can be
/// signalled together.
class WorkerProcess {
 public:
  explicit WorkerProcess(const Watchdog& watchdog) : watchdog_(watchdog) {}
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

  const Watchdog& watchdog_;
  pid_t pid_ = 0;
  std::optional<int> exitCode_;
};

}  // namespace perdure::cli
