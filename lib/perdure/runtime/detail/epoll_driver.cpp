#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/timerfd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <deque>
#include <span>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/runtime/detail/native_driver.hpp"

namespace perdure::detail {
namespace {

using Clock = std::chrono::steady_clock;

/// Tries each operation at once, and again on every edge of its descriptor. A descriptor stays
/// registered until it is closed; an edge that nobody waits for is ignored.
class EpollDriver final : public NativeDriver {
 public:
  static Result<std::unique_ptr<Driver>> make() {
    PERDURE_GET(auto wakeFd, makeWakeFd());
    const auto failed = [] {
      return fail(ErrorCode::Unavailable, "cannot set up epoll: " + describeErrno(errno));
    };
    UniqueFd epoll(epoll_create1(EPOLL_CLOEXEC));
    if (!epoll) return failed();
    UniqueFd timerFd(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
    if (!timerFd || !add(epoll, wakeFd.get(), EPOLLIN) || !add(epoll, timerFd.get(), EPOLLIN)) {
      return failed();
    }
    return std::make_unique<EpollDriver>(std::move(wakeFd), std::move(epoll), std::move(timerFd));
  }

  EpollDriver(UniqueFd wakeFd, UniqueFd epoll, UniqueFd timerFd)
      : NativeDriver(std::move(wakeFd)), epoll_(std::move(epoll)), timerFd_(std::move(timerFd)) {}

  ~EpollDriver() override {
    for (Waiting& waiting : waiting_) {
      while (Operation* operation = waiting.front()) cancel(*operation);
    }
    invariant(pending_ == 0, "the epoll driver counts exactly the operations that wait in it");
  }

  void poll() override {
    if (pending_ != 0) collect(0);
  }

  void wait(std::optional<Duration> limit) override {
    const bool blocks = !woken_ && limit != Duration::zero();
    if (blocks && limit) armTimerWithin(*limit);
    collect(blocks ? -1 : 0);
    woken_ = false;
  }

  void start(Operation& operation) override {
    if (connectsUnixSocket(operation)) return connectWithoutWaiting(operation);
    const int result = watch(operation) ? attempt(operation) : -errno;
    if (result != -EAGAIN) return finish(operation, result);
    const auto fd = static_cast<std::size_t>(fdOf(operation));
    while (waiting_.size() <= fd) waiting_.emplace_back();
    waiting_[fd].pushBack(operation);
    operation.pending = true;
    ++pending_;
  }

  void cancel(Operation& operation) override {
    invariant(operation.pending, "only a pending operation is cancelled");
    --pending_;
    operation.complete(-ECANCELED);
  }

 private:
  using Waiting = List<Operation, Operation>;
  /// Events beyond these wait for the next tick (`echo`, with PERDURE_IO=epoll).
  static constexpr std::size_t eventsPerPoll = 256;

  static bool add(const UniqueFd& epoll, int fd, std::uint32_t events) {
    epoll_event event{.events = events | EPOLLET, .data = {.fd = fd}};
    return epoll_ctl(epoll.get(), EPOLL_CTL_ADD, fd, &event) == 0 || errno == EEXIST;
  }

  bool watch(const Operation& operation) {
    if (operation.descriptor == nullptr) return add(epoll_, operation.fd, EPOLLIN);
    NativeSocket& socket = NativeSocket::of(operation);
    if (socket.watchedBy == id_) return true;
    int on = 1;
    if (ioctl(socket.fd(), FIONBIO, &on) != 0 || !add(epoll_, socket.fd(), EPOLLIN | EPOLLOUT)) {
      return false;
    }
    socket.watchedBy = id_;
    return true;
  }

  static int attempt(const Operation& operation) {
    const auto outcome = [](ssize_t result) {
      return result < 0 ? -errno : static_cast<int>(result);
    };
    const int fd = fdOf(operation);
    switch (operation.kind) {
      case Operation::Kind::Receive:
        return outcome(recv(fd, operation.into, operation.size, 0));
      case Operation::Kind::Send:
        return outcome(send(fd, operation.from, operation.size, MSG_NOSIGNAL));
      case Operation::Kind::Accept:
        return outcome(accept4(fd, nullptr, nullptr, SOCK_CLOEXEC));
      case Operation::Kind::Connect: {  // on Linux, calling it again tells how it went
        SocketAddress& address = NativeSocket::of(operation).address;
        const int result = outcome(connect(fd, address.get(), address.size));
        return result == -EINPROGRESS || result == -EALREADY ? -EAGAIN : result;
      }
      case Operation::Kind::Readable: {
        pollfd request{fd, POLLIN, 0};
        return ::poll(&request, 1, 0) > 0 ? 0 : -EAGAIN;
      }
      case Operation::Kind::WriteFile:
        break;
    }
    return -EINVAL;
  }

  // epoll_wait counts in milliseconds, hence the timerfd. If that is set to expire sooner already,
  // it is left alone: waking early is allowed, and setting it costs a system call.
  void armTimerWithin(Duration limit) {
    const Clock::time_point deadline = Clock::now() + limit;
    if (deadline >= timerDue_) return;
    timerDue_ = deadline;
    const auto seconds = std::chrono::floor<std::chrono::seconds>(limit);
    const itimerspec when{{0, 0}, {seconds.count(), (limit - seconds).count()}};
    invariant(timerfd_settime(timerFd_.get(), 0, &when, nullptr) == 0, "timerfd_settime failed");
  }

  void collect(int milliseconds) {
    const int count =
        epoll_wait(epoll_.get(), events_.data(), static_cast<int>(events_.size()), milliseconds);
    if (count < 0) return invariant(errno == EINTR, "epoll_wait failed");
    for (const epoll_event& event : std::span(events_).first(count)) {
      const int fd = event.data.fd;
      if (fd == wakeFd()) {
        woken_ = true;
      } else if (fd == timerFd_.get()) {
        timerDue_ = Clock::time_point::max();
      } else if (static_cast<std::size_t>(fd) < waiting_.size()) {
        retry(waiting_[fd]);
      }
    }
  }

  void retry(Waiting& waiting) {
    for (Operation* next = waiting.front(); next != nullptr;) {
      Operation& operation = *std::exchange(next, waiting.after(*next));
      if (const int result = attempt(operation); result != -EAGAIN) {
        --pending_;
        finish(operation, result);
      }
    }
  }

  static inline std::atomic<std::uint64_t> lastId = 0;

  std::uint64_t id_ = ++lastId;
  UniqueFd epoll_;
  UniqueFd timerFd_;
  Clock::time_point timerDue_ = Clock::time_point::max();
  std::deque<Waiting> waiting_;  // by file descriptor
  std::size_t pending_ = 0;
  bool woken_ = false;
  std::array<epoll_event, eventsPerPoll> events_{};
};

}  // namespace

Result<std::unique_ptr<Driver>> makeEpollDriver() { return EpollDriver::make(); }

}  // namespace perdure::detail
