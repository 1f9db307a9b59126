#include "perdure/runtime/listener.hpp"

#include <algorithm>
#include <array>
#include <cerrno>

#include "perdure/runtime/detail/io_wait.hpp"
#include "perdure/runtime/detail/resolve.hpp"
#include "perdure/runtime/detail/scheduler.hpp"
#include "perdure/runtime/sleep.hpp"

namespace perdure {

/// Shared with an `accept` in progress, so that it and the Listener can go in either order.
class detail::ListenerState {
 public:
  explicit ListenerState(std::unique_ptr<Descriptor> opened) : descriptor(std::move(opened)) {}

  std::string address() const { return toString(descriptor->endpoint()); }

  std::unique_ptr<Descriptor> descriptor;
  std::unique_ptr<Descriptor> unclaimed;  ///< Accepted for a task that was cancelled.
  bool accepting = false;
  bool closed = false;
};

namespace {

using detail::ListenerState;

constexpr std::chrono::milliseconds shortagePause(50);
// The kernel takes an io_uring down after its process has ended, and the ring holds the listener.
constexpr std::chrono::milliseconds inUsePause(5);
constexpr std::chrono::seconds inUsePatience(1);
constexpr std::array shortages{EMFILE, ENFILE, ENOBUFS, ENOMEM};
// Linux reports the errors of a queued connection through accept.
constexpr std::array errorsOfOneConnection{ECONNABORTED, ECONNRESET,  EPROTO, ENETDOWN,
                                           ENOPROTOOPT,  EHOSTDOWN,   ENONET, ETIMEDOUT,
                                           EHOSTUNREACH, ENETUNREACH, EINTR};

bool among(std::span<const int> errors, int error) {
  return std::ranges::find(errors, error) != errors.end();
}

class ListenerAccept final : public detail::IoWait {
 public:
  explicit ListenerAccept(ListenerState& listener)
      : IoWait(Kind::Accept, listener.descriptor.get()), listener_(listener) {
    listener_.accepting = true;
    accepted = std::move(listener_.unclaimed);
  }
  ~ListenerAccept() override {
    withdraw();
    listener_.accepting = false;
    listener_.unclaimed = std::move(accepted);
  }

 private:
  ListenerState& listener_;
};

Task<Result<Socket>> acceptOne(std::shared_ptr<ListenerState> listener) {
  if (listener->accepting) {
    co_return fail(ErrorCode::Invalid,
                   "another task is already accepting on " + listener->address());
  }
  ListenerAccept accept(*listener);
  int error = 0;
  while (!listener->closed) {
    if (detail::current.fiber->cancelled()) error = ECANCELED;
    if (error != 0) co_return detail::ioFailure("accept on " + listener->address(), error);
    if (accept.accepted) co_return Socket(std::move(accept.accepted));
    const int result = co_await accept;
    if (among(shortages, -result)) {
      try {
        co_await sleep(shortagePause);
      } catch (const Cancelled&) {
        error = ECANCELED;
      }
    } else if (result < 0 && !among(errorsOfOneConnection, -result)) {
      error = -result;
    }
  }
  co_return fail(ErrorCode::Stopped, "the listener on " + listener->address() + " was closed");
}

Task<detail::Opened> listenOnceFree(const detail::Endpoint& endpoint) {
  detail::Driver& driver = detail::Scheduler::here().driver();
  for (Duration waited{};; waited += inUsePause) {
    detail::Opened opened = driver.listen(endpoint);
    if (opened || opened.error() != EADDRINUSE || waited >= inUsePatience) {
      co_return std::move(opened);
    }
    try {
      co_await sleep(inUsePause);
    } catch (const Cancelled&) {
      co_return tl::make_unexpected(ECANCELED);
    }
  }
}

}  // namespace

Listener::Listener(std::unique_ptr<detail::Descriptor> descriptor)
    : state_(std::make_shared<ListenerState>(std::move(descriptor))) {}

Listener::Listener(Listener&& other) noexcept = default;

Listener& Listener::operator=(Listener&& other) noexcept {
  Listener old(std::move(other));
  std::swap(state_, old.state_);
  return *this;
}

Listener::~Listener() {
  if (state_.use_count() <= 1) return;
  state_->closed = true;
  state_->descriptor->shutdown();
}

const std::shared_ptr<ListenerState>& Listener::state() const {
  detail::invariant(state_ != nullptr, "a Listener was used after it was moved from");
  return state_;
}

Task<Result<Socket>> Listener::accept() { return acceptOne(state()); }

std::string Listener::address() const { return state()->address(); }

bool Listener::loopbackOnly() const { return state()->descriptor->endpoint().loopback(); }

Result<void> Listener::setMode(mode_t mode) {
  const int error = state()->descriptor->setMode(mode);
  if (error != 0) return detail::ioFailure("set the mode of " + address(), error);
  return {};
}

Task<Result<Listener>> listen(std::string address) {
  PERDURE_TRY(const auto endpoints, co_await detail::resolveAddress(address));
  int error = 0;
  for (const detail::Endpoint& endpoint : endpoints) {
    detail::Opened opened = co_await listenOnceFree(endpoint);
    if (opened) co_return Listener(std::move(*opened));
    error = opened.error();
    // Going on from a port in use would let two servers share one name.
    if (error != EAFNOSUPPORT && error != EADDRNOTAVAIL) break;
  }
  if (error == EEXIST) {
    co_return fail(ErrorCode::Unavailable,
                   "cannot listen on " + address + ": a file that is not a socket is in the way");
  }
  co_return detail::ioFailure("listen on " + address, error);
}

}  // namespace perdure
