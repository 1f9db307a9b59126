// Real brokers on loopback, and a blocking client for the protocols that they speak.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/process.hpp"

namespace perdure::test {

/// Failures and a minute's silence throw.
class TcpClient {
 public:
  /// To "127.0.0.1:port" or "unix:PATH".
  explicit TcpClient(const std::string& address);
  TcpClient(const TcpClient&) = delete;
  TcpClient& operator=(const TcpClient&) = delete;
  ~TcpClient();

  void write(std::string_view bytes) const;
  void closeOutput() const;
  /// These two give a view that lasts until the next read. A line ends in CR LF, which is left off.
  std::string_view readLine();
  std::string_view read(std::size_t size);
  std::string readToEnd();

  /// One reply of the beanstalk protocol, with its data and without the last CR LF.
  std::string readReply();
  std::string ask(std::string_view command);

 private:
  bool fill();

  int fd_;
  std::string buffer_;
  std::size_t taken_ = 0;
};

/// A loopback address on which nothing listened just now.
std::string unusedAddress();
/// Returns once `server` accepts connections at `address`. That costs one connection.
void awaitListening(const Process& server, const std::string& address);

/// `perdure queue serve` with every protocol, once it is ready.
class BrokerProcess {
 public:
  /// `launcher` goes before the command.
  explicit BrokerProcess(const std::string& journal, std::vector<std::string> flags = {},
                         std::vector<std::string> launcher = {});

  Process& process() { return *process_; }
  const std::string& address() const { return addresses_.at("listening"); }
  const std::string& beanstalk() const { return addresses_.at("beanstalk"); }
  const std::string& metrics() const { return addresses_.at("metrics"); }

  /// The command line of `perdure queue ARGUMENTS` for this broker.
  std::vector<std::string> command(std::vector<std::string> arguments) const;
  /// Ends the broker with `signal` and starts it again at the same address. Gives its exit status.
  int restart(int signal);

 private:
  void start(const std::string& address);

  std::vector<std::string> arguments_;
  std::optional<Process> process_;
  std::map<std::string, std::string> addresses_;
};

}  // namespace perdure::test
