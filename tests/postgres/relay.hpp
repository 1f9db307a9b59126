#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace perdure::test {

/// Passes connections on to a loopback port, and can spoil one at a chosen point.
class Relay {
 public:
  enum class Fault : std::uint8_t {
    /// The client is cut off. The server gets the marked bytes.
    CutAfter,
    /// The client is cut off. The server gets the marked bytes only with `release`.
    CutAndDelay,
    /// Both ends stay connected, but the marked bytes wait for `release`.
    Stall,
    /// The server gets the marked bytes, and nothing more passes either way until `release`.
    StallAfter,
  };

  explicit Relay(std::uint16_t target);
  ~Relay();

  std::uint16_t port() const { return port_; }
  /// Applies once, to the next bytes from a client that hold `marker`.
  void arm(std::string marker, Fault fault);
  void awaitFault() const { struck_.wait(false); }
  void release();

 private:
  void accept();
  void pass(int client, int server);

  std::uint16_t target_;
  std::uint16_t port_;
  int listener_;
  std::mutex mutex_;
  std::string marker_;
  Fault fault_ = Fault::CutAfter;
  std::atomic<bool> struck_ = false;
  std::atomic<bool> released_ = false;
  std::vector<int> sockets_;
  std::vector<std::thread> passers_;
  std::thread acceptor_;
};

}  // namespace perdure::test
