#pragma once

#include <array>
#include <chrono>
#include <string>

#include "perdure/runtime/detail/scheduler.hpp"
#include "perdure/runtime/runtime.hpp"

namespace perdure::test {

/// Passes loopback connections on to `target`, and mistreats them when told to. Make it on a
/// scheduler, with a listener of its own.
class Proxy {
 public:
  enum class Mishap {
    Cut,
    /// Nothing passes one way for a while.
    Stall,
    /// Each later piece is held up a little.
    Delay,
    /// The caller is cut off, but what it had sent turns up later, behind its next connection.
    Haunt,
  };

  explicit Proxy(Listener listener) : address_(listener.address()) {
    tasks_.spawn(acceptLoop(std::move(listener)));
  }

  const std::string& address() const { return address_; }
  /// It befalls the next piece that a caller sends.
  void plan(Mishap mishap) { planned_ = mishap; }

  /// While it is empty, callers are turned away.
  std::string target;
  std::size_t bytesFromCallers = 0;
  /// Callers wait once that many have passed, so that a test keeps up on a machine of any speed.
  std::size_t pauseAt = SIZE_MAX;
  std::size_t connections = 0;

 private:
  Task<Result<void>> acceptLoop(Listener listener) {
    for (;;) {
      PERDURE_TRY(Socket caller, co_await listener.accept());
      if (!target.empty()) tasks_.spawn(relay(std::move(caller)));
    }
  }

  Task<Result<void>> relay(Socket caller) {
    if (target.empty()) co_return {};
    auto callee = co_await connect(target);
    if (!callee) co_return {};
    ++connections;
    TaskGroup answers;
    answers.spawn(copy(*callee, caller, false));
    co_return co_await copy(caller, *callee, true);
  }

  Task<Result<void>> copy(Socket& from, Socket& to, bool fromCaller) {
    using namespace std::chrono_literals;
    detail::Random& random = detail::Scheduler::here().random();
    std::array<char, 8192> buffer{};
    for (int delays = 0;;) {
      while (fromCaller && bytesFromCallers >= pauseAt) co_await sleep(1ms);
      const auto count =
          co_await from.read(std::span(buffer).first(1 + random.below(buffer.size())));
      if (!count || *count == 0) break;
      const auto mishap = fromCaller ? std::exchange(planned_, std::nullopt) : std::nullopt;
      if (fromCaller) bytesFromCallers += *count;
      if (mishap == Mishap::Cut) break;
      if (mishap == Mishap::Delay) delays = 20;
      if (mishap == Mishap::Haunt) from.shutdown();
      if (mishap == Mishap::Stall || mishap == Mishap::Haunt) co_await sleep(200ms);
      if (delays-- > 0) co_await sleep(2ms);
      if (!co_await to.write({buffer.data(), *count})) break;
    }
    if (!fromCaller) to.shutdown();
    co_return {};
  }

  std::string address_;
  std::optional<Mishap> planned_;
  TaskGroup tasks_;
};

}  // namespace perdure::test
