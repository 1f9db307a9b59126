#pragma once

#include <string>

#include "perdure/runtime/detail/timer_wheel.hpp"
#include "perdure/runtime/detail/wait_list.hpp"
#include "perdure/transport/detail/stream.hpp"

namespace perdure::http::detail {

/// The sending half of a server's connection. It has a task of its own, which runs once the
/// reading half waits. So the replies to pipelined requests leave in one write, and none waits for
/// a slow handler after it.
class Output final : perdure::detail::Timer {
 public:
  Output(perdure::detail::ByteStream& stream, Duration timeout)
      : stream_(stream), timeout_(timeout) {}

  /// Sends until `close`, or until the client has gone or is too slow. Then it shuts the stream.
  Task<Result<void>> run();

  /// Whatever is appended to this before the caller next waits is sent.
  std::string& buffer() {
    work_.wakeOne();
    return pending_;
  }
  bool isFull() const { return pending_.size() + sending_.size() >= piece; }
  /// Waits until all has been sent, or nothing more can be.
  Task<void> flush();
  /// What has been appended is still sent.
  void close();
  bool closed() const { return closed_; }

 private:
  /// A client has the timeout for this much, and no more requests are read while this much waits.
  static constexpr std::size_t piece = std::size_t{64} << 10;

  void expired() override { stream_.shutdown(); }

  perdure::detail::ByteStream& stream_;
  Duration timeout_;
  std::string pending_;
  std::string sending_;
  perdure::detail::WaitList work_;
  perdure::detail::WaitList sent_;
  bool closed_ = false;
  bool ended_ = false;
};

}  // namespace perdure::http::detail
