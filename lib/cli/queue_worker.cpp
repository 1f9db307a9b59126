#include "cli/queue_worker.hpp"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <string_view>
#include <system_error>
#include <vector>

#include "perdure/runtime/sleep.hpp"
#include "perdure/runtime/timeout.hpp"

namespace perdure::cli {
namespace {

constexpr Duration shortestLook = std::chrono::microseconds(100);
constexpr Duration longestLook = std::chrono::milliseconds(20);

tl::unexpected<Error> workerFailure(const std::string& what, int number) {
  return fail(ErrorCode::Unavailable,
              "could not " + what + ": " + std::generic_category().message(number));
}

/// A file in memory. Unlike a pipe it needs no feeding, and a process never sees a part of it as
/// the whole because this one has died.
Result<int> fileHolding(std::string_view bytes) {
  const int file = memfd_create("message", MFD_CLOEXEC);
  if (file < 0) return workerFailure("make the command's input", errno);
  for (std::size_t done = 0; done < bytes.size();) {
    const auto size =
        pwrite(file, bytes.data() + done, bytes.size() - done, static_cast<off_t>(done));
    if (size < 0 && errno != EINTR) {
      const int number = errno;
      close(file);
      return workerFailure("write the command's input", number);
    }
    done += static_cast<std::size_t>(std::max<ssize_t>(size, 0));
  }
  return file;
}

std::vector<std::string> environmentFor(const queue::Received& message) {
  const std::string prefix = "PERDURE_MESSAGE_";
  std::vector<std::string> entries{prefix + "ID=" + std::to_string(message.receipt.id),
                                   prefix + "ATTEMPT=" + std::to_string(message.attempts)};
  // A variable cannot hold a zero byte, and a key that is cut short would be another key.
  if (message.key.find('\0') == std::string::npos) entries.push_back(prefix + "KEY=" + message.key);
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with(prefix)) entries.emplace_back(*entry);
  }
  return entries;
}

}  // namespace

WorkerProcess::~WorkerProcess() {
  if (pid_ == 0 || exitCode_) return;
  kill(-pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

Result<void> WorkerProcess::start(std::string command, const queue::Received& message) {
  auto entries = environmentFor(message);
  std::vector<char*> environment;
  environment.reserve(entries.size() + 1);
  for (auto& entry : entries) environment.push_back(entry.data());
  environment.push_back(nullptr);
  std::string shell = "/bin/sh";
  std::string flag = "-c";
  const std::array<char*, 4> arguments{shell.data(), flag.data(), command.data(), nullptr};

  const auto input = fileHolding(message.body);
  if (!input) return fail(input.error());
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, *input, STDIN_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGPIPE);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  pid_t pid = 0;
  const int failure =
      posix_spawn(&pid, shell.c_str(), &files, &attributes, arguments.data(), environment.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  close(*input);
  if (failure != 0) return workerFailure("start " + shell, failure);
  pid_ = pid;
  return {};
}

// The pauses grow slowly, so that looking adds little to the time that the process takes.
Task<Result<int>> WorkerProcess::wait() {
  for (Duration pause = shortestLook; !exitCode_;
       pause = std::min(pause + pause / 8, longestLook)) {
    co_await sleep(pause);
    int status = 0;
    const pid_t ended = waitpid(pid_, &status, WNOHANG);
    if (ended < 0) co_return workerFailure("wait for the command", errno);
    if (ended > 0) exitCode_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  co_return *exitCode_;
}

Task<Result<int>> WorkerProcess::terminate(Duration grace) {
  kill(-pid_, SIGTERM);
  const auto ended = co_await timeout(grace, awaitGroup());
  if (!ended) kill(-pid_, SIGKILL);
  co_return co_await wait();
}

// A shell dies of SIGTERM at once, while the programs that it started may be cleaning up.
Task<Result<void>> WorkerProcess::awaitGroup() {
  PERDURE_CHECK(co_await wait());
  while (kill(-pid_, 0) == 0) co_await sleep(longestLook);
  co_return {};
}

}  // namespace perdure::cli
