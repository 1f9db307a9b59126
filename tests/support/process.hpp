#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace perdure::test {

/// A child process with pipes for its three standard streams. It is killed when this object goes,
/// and when the thread that started it ends. Failures and missed deadlines throw.
class Process {
 public:
  using Limit = std::chrono::milliseconds;
  static constexpr Limit patience = std::chrono::seconds(60);

  struct Options {
    /// "NAME=value", in addition to the test's own environment.
    std::vector<std::string> environment{};
    /// Whom to run it as. Needs root.
    std::optional<std::pair<uid_t, gid_t>> user{};
    /// Append its output and its errors to this file instead, for a child that nobody reads.
    std::string logFile{};
  };
  struct Outcome {
    /// The exit code, or 128 plus the signal that ended it.
    int status = 0;
    /// What `readLine` has not taken.
    std::string output;
    std::string errors;
  };

  /// `arguments[0]` is the program's path.
  Process(std::vector<std::string> arguments, const Options& options);
  explicit Process(std::vector<std::string> arguments) : Process(std::move(arguments), {}) {}
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  /// Collects its output meanwhile, so a child that answers as it reads does not block.
  void write(std::string_view bytes);
  void closeInput();
  /// The next line of its output, without the newline; nothing once the output has ended.
  std::optional<std::string> readLine(Limit limit = patience);
  /// What it has written to its standard error, as far as that has been read.
  const std::string& errors() const { return errors_; }

  void signal(int number) const;
  /// Sends SIGSTOP and waits until it has stopped.
  void pause() const;
  bool running() const;
  /// Closes its input and waits for its end.
  Outcome wait(Limit limit = patience);

 private:
  void pump(std::chrono::steady_clock::time_point deadline, std::string_view* input = nullptr);

  std::string program_;
  pid_t pid_ = -1;
  int inputFd_ = -1;
  int outputFd_ = -1;
  int errorsFd_ = -1;
  std::string output_;
  std::string errors_;
};

/// Runs a program to its end.
Process::Outcome runProgram(std::vector<std::string> arguments, std::string_view input = {});

}  // namespace perdure::test
