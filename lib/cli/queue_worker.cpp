#include "cli/queue_worker.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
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

/// Starts `command` with /bin/sh, as the leader of a new session. The child itself tells `watchdog`
/// of its group, which posix_spawn cannot do, so that the command never runs unwatched.
Result<pid_t> startShell(std::string command, int input, char* const* environment,
                         const Watchdog* watchdog) {
  std::string shell = "/bin/sh";
  std::string flag = "-c";
  const std::array<char*, 4> arguments{shell.data(), flag.data(), command.data(), nullptr};
  // A successful exec closes this pipe, and a failed one leaves its errno in it.
  std::array<int, 2> report{};
  if (pipe2(report.data(), O_CLOEXEC) != 0) return workerFailure("start " + shell, errno);
  const pid_t pid = fork();
  if (pid == 0) {
    setsid();
    if (watchdog != nullptr) watchdog->watch(getpid());
    std::signal(SIGPIPE, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, nullptr);
    if (dup2(input, STDIN_FILENO) >= 0) execve(shell.c_str(), arguments.data(), environment);
    const int number = errno;
    [[maybe_unused]] const auto reported = write(report[1], &number, sizeof number);
    _exit(1);
  }
  int failure = pid < 0 ? errno : 0;
  close(report[1]);
  while (read(report[0], &failure, sizeof failure) < 0 && errno == EINTR) {
  }
  close(report[0]);
  if (failure == 0) return pid;
  if (pid > 0) waitpid(pid, nullptr, 0);
  return workerFailure("start " + shell, failure);
}

}  // namespace

Watchdog::~Watchdog() {
  if (pipe_ >= 0) close(pipe_);
  if (pid_ != 0) waitpid(pid_, nullptr, 0);
}

Result<void> Watchdog::start() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return workerFailure("make a pipe", errno);
  pipe_ = ends[1];
  const auto pid = startShell(
      "trap '' HUP INT QUIT TERM; group=0; while read -r line; do group=$line; done; "
      "[ $group = 0 ] || kill -s KILL -- -$group 2>/dev/null",
      ends[0], environ, nullptr);
  close(ends[0]);
  return pid.map([this](pid_t started) { pid_ = started; });
}

void Watchdog::watch(pid_t group) const {
  std::array<char, 16> line{};
  char* end = std::to_chars(line.data(), &line.back(), group).ptr;
  *end++ = '\n';
  // It fails only if the watchdog was killed, which is no reason to stop work.
  [[maybe_unused]] const auto written =
      write(pipe_, line.data(), static_cast<std::size_t>(end - line.data()));
}

WorkerProcess::~WorkerProcess() {
  if (pid_ != 0 && !exitCode_) {
    kill(-pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }
  watchdog_.watch(0);
}

Result<void> WorkerProcess::start(std::string command, const queue::Received& message) {
  auto entries = environmentFor(message);
  std::vector<char*> environment;
  environment.reserve(entries.size() + 1);
  for (auto& entry : entries) environment.push_back(entry.data());
  environment.push_back(nullptr);

  const auto input = fileHolding(message.body);
  if (!input) return fail(input.error());
  const auto pid = startShell(std::move(command), *input, environment.data(), &watchdog_);
  close(*input);
  return pid.map([this](pid_t started) { pid_ = started; });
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
