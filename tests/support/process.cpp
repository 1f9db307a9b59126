#include "support/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <stdexcept>
#include <system_error>
#include <thread>
#include <utility>

namespace perdure::test {
namespace {

using Clock = std::chrono::steady_clock;

void check(bool succeeded, const char* call) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), call);
}

void closeFd(int& fd) {
  if (fd >= 0) ::close(std::exchange(fd, -1));
}

void collect(int& fd, std::string& into) {
  std::array<char, 65536> buffer;
  const ssize_t size = ::read(fd, buffer.data(), buffer.size());
  if (size > 0) {
    into.append(buffer.data(), static_cast<std::size_t>(size));
  } else if (size == 0 || errno != EINTR) {
    closeFd(fd);
  }
}

std::vector<char*> pointersTo(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& string : strings) pointers.push_back(string.data());
  pointers.push_back(nullptr);
  return pointers;
}

/// Runs between fork and exec in a program with threads, so it makes system calls only.
[[noreturn]] void becomeChild(std::array<int, 3> streams, const Process::Options& options,
                              char** arguments, char** environment) {
  if (!options.logFile.empty()) {
    streams[1] = ::open(options.logFile.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    streams[2] = streams[1];
  }
  for (int fd = 0; fd < 3; ++fd) ::dup2(streams[fd], fd);
  if (options.user && (::syscall(SYS_setgroups, 0, nullptr) != 0 ||
                       ::syscall(SYS_setgid, options.user->second) != 0 ||
                       ::syscall(SYS_setuid, options.user->first) != 0 || ::chdir("/") != 0)) {
    ::_exit(126);
  }
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);  // after the change of user, which clears it
  sigset_t none;
  ::sigemptyset(&none);
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
  ::execve(arguments[0], arguments, environment);
  ::_exit(127);
}

}  // namespace

Process::Process(std::vector<std::string> arguments, const Options& options)
    : program_(arguments.at(0)) {
  std::vector<std::string> environment = options.environment;
  for (char** entry = environ; *entry != nullptr; ++entry) environment.emplace_back(*entry);
  std::vector<char*> argumentPointers = pointersTo(arguments);
  std::vector<char*> environmentPointers = pointersTo(environment);

  // The input is a socket, so that writing to a child that has gone raises no SIGPIPE.
  std::array<int, 2> input{};
  std::array<int, 2> output{};
  std::array<int, 2> errors{};
  check(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, input.data()) == 0, "socketpair");
  check(::pipe2(output.data(), O_CLOEXEC) == 0 && ::pipe2(errors.data(), O_CLOEXEC) == 0, "pipe");
  pid_ = ::fork();
  check(pid_ >= 0, "fork");
  if (pid_ == 0) {
    becomeChild({input[0], output[1], errors[1]}, options, argumentPointers.data(),
                environmentPointers.data());
  }
  for (const int fd : {input[0], output[1], errors[1]}) ::close(fd);
  inputFd_ = input[1];
  outputFd_ = output[0];
  errorsFd_ = errors[0];
}

Process::~Process() {
  if (pid_ > 0) {
    ::kill(pid_, SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }
  for (int* fd : {&inputFd_, &outputFd_, &errorsFd_}) closeFd(*fd);
}

void Process::pump(Clock::time_point deadline, std::string_view* input) {
  const auto left = std::chrono::ceil<Limit>(deadline - Clock::now()).count();
  std::array<pollfd, 3> fds{{{outputFd_, POLLIN, 0},
                             {errorsFd_, POLLIN, 0},
                             {input != nullptr ? inputFd_ : -1, POLLOUT, 0}}};
  if (left <= 0 || ::poll(fds.data(), fds.size(), static_cast<int>(left)) == 0) {
    throw std::runtime_error("gave up waiting for " + program_ + ", which said: " + errors_);
  }
  if (fds[0].revents != 0) collect(outputFd_, output_);
  if (fds[1].revents != 0) collect(errorsFd_, errors_);
  if (input != nullptr && fds[2].revents != 0) {
    const ssize_t sent =
        ::send(inputFd_, input->data(), input->size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent >= 0) {
      input->remove_prefix(static_cast<std::size_t>(sent));
    } else if (errno != EAGAIN && errno != EINTR) {
      *input = {};  // it has stopped reading, and its outcome will say why
    }
  }
}

void Process::write(std::string_view bytes) {
  const auto deadline = Clock::now() + patience;
  while (!bytes.empty()) pump(deadline, &bytes);
}

void Process::closeInput() { closeFd(inputFd_); }

std::optional<std::string> Process::readLine(Limit limit) {
  const auto deadline = Clock::now() + limit;
  std::size_t end = 0;
  while ((end = output_.find('\n')) == std::string::npos) {
    if (outputFd_ < 0) return std::nullopt;
    pump(deadline);
  }
  std::string line = output_.substr(0, end);
  output_.erase(0, end + 1);
  return line;
}

void Process::signal(int number) const { check(pid_ > 0 && ::kill(pid_, number) == 0, "kill"); }

void Process::pause() const {
  signal(SIGSTOP);
  siginfo_t info{};
  check(::waitid(P_PID, static_cast<id_t>(pid_), &info, WSTOPPED | WEXITED | WNOWAIT) == 0,
        "waitid");
}

bool Process::running() const {
  siginfo_t info{};
  return pid_ > 0 &&
         ::waitid(P_PID, static_cast<id_t>(pid_), &info, WEXITED | WNOHANG | WNOWAIT) == 0 &&
         info.si_pid == 0;
}

Process::Outcome Process::wait(Limit limit) {
  const auto deadline = Clock::now() + limit;
  closeInput();
  while (outputFd_ >= 0 || errorsFd_ >= 0) pump(deadline);
  while (running()) {
    if (Clock::now() > deadline) throw std::runtime_error(program_ + " did not end");
    std::this_thread::sleep_for(Limit(1));
  }
  int status = 0;
  check(pid_ > 0 && ::waitpid(std::exchange(pid_, -1), &status, 0) > 0, "waitpid");
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), std::move(output_),
          errors_};
}

Process::Outcome runProgram(std::vector<std::string> arguments, std::string_view input) {
  Process process(std::move(arguments));
  process.write(input);
  return process.wait();
}

}  // namespace perdure::test
