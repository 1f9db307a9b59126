// A name may have several addresses, of which one swallows every packet. Waiting for that one to
// fail would use up the caller's patience, and giving each only a moment would fail on a slow
// network. So the attempts overlap, as in RFC 8305: the next begins when one has failed or has had
// its head start, and the first to connect wins.
#include <cerrno>

#include "perdure/runtime/channel.hpp"
#include "perdure/runtime/detail/child_tasks.hpp"
#include "perdure/runtime/detail/io_wait.hpp"
#include "perdure/runtime/detail/resolve.hpp"
#include "perdure/runtime/detail/scheduler.hpp"
#include "perdure/runtime/sleep.hpp"
#include "perdure/runtime/socket.hpp"
#include "perdure/runtime/timeout.hpp"

namespace perdure {
namespace {

constexpr std::chrono::milliseconds headStart(250);
constexpr std::chrono::milliseconds fullBacklogPause(10);

/// 0, or an errno.
Task<int> establish(detail::Descriptor& socket) {
  detail::IoWait connecting(detail::Operation::Kind::Connect, &socket);
  while (true) {
    const int result = co_await connecting;
    if (result != -EAGAIN) co_return -result;
    co_await sleep(fullBacklogPause);
  }
}

class ConnectAttempts {
 public:
  ConnectAttempts(std::vector<detail::Endpoint> endpoints, Duration limit)
      : endpoints_(std::move(endpoints)), limit_(limit), ended_(endpoints_.size()) {}

  Task<detail::Opened> run() {
    for (const detail::Endpoint& endpoint : endpoints_) {
      attempts_.spawn(attempt(endpoint));
      if (&endpoint != &endpoints_.back()) (void)co_await timeout(headStart, ended_.receive());
      if (winner_ || detail::current.fiber->cancelled()) break;
    }
    co_await attempts_.join();
    if (winner_) co_return std::move(winner_);
    co_return tl::make_unexpected(detail::current.fiber->cancelled() ? ECANCELED : error_);
  }

 private:
  Task<void> attempt(const detail::Endpoint& endpoint) {
    detail::Opened opened = detail::Scheduler::here().driver().open(endpoint);
    if (opened) {
      const Result<int> outcome = co_await timeout(limit_, establish(**opened));
      error_ = outcome && *outcome != ECANCELED ? *outcome : ETIMEDOUT;
      if (error_ == 0 && !winner_) {
        winner_ = std::move(*opened);
        attempts_.cancel();
      }
    } else if (error_ == 0) {  // a missing address family says less than any other failure
      error_ = opened.error();
    }
    (void)ended_.trySend(true);
  }

  std::vector<detail::Endpoint> endpoints_;
  Duration limit_;
  Channel<bool> ended_;
  std::unique_ptr<detail::Descriptor> winner_;
  int error_ = 0;
  detail::ChildTasks attempts_;  // last, so that its tasks are destroyed before what they use
};

}  // namespace

Task<Result<Socket>> connect(std::string address, Duration limit) {
  PERDURE_TRY(auto endpoints, co_await detail::resolveAddress(address));
  ConnectAttempts attempts(std::move(endpoints), limit);
  detail::Opened opened = co_await attempts.run();
  if (opened) co_return Socket(std::move(*opened));
  co_return detail::ioFailure("connect to " + address, opened.error());
}

}  // namespace perdure
