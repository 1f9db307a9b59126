// The seam between tasks and I/O, which io_uring, epoll and the simulated network each implement.
//
// The interface reports completions, as io_uring does, because readiness can be turned into
// completions and not the reverse. The price is that the kernel holds an operation's buffer while
// the operation is pending. So an operation cannot just be forgotten: each one that is started
// completes exactly once, also when it is cancelled, and only then may it be destroyed.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/core/result.hpp"
#include "perdure/core/time.hpp"
#include "perdure/runtime/detail/endpoint.hpp"
#include "perdure/runtime/detail/list.hpp"

namespace perdure::detail {

/// An open socket. Any driver of the platform that opened it can use it, and it may outlive
/// them. Destroying it closes the socket. Any thread may do that, once no operation is pending.
class Descriptor {
 public:
  virtual ~Descriptor() = default;
  /// Ends both directions, and so every pending operation. What was sent still arrives.
  virtual void shutdown() = 0;
  /// A listener's own address, or a connection's peer.
  virtual const Endpoint& endpoint() const = 0;

  /// As `Socket::peerUser`.
  virtual Result<uid_t> peerUser() const { return fail(ErrorCode::NotFound, "it has no peer"); }
  /// As `Socket::keepAlive` and `Listener::setMode`. They give 0 or an errno, and do nothing to a
  /// socket of another kind.
  virtual int keepAlive(Duration /*limit*/) { return 0; }
  virtual int setMode(mode_t /*mode*/) { return 0; }
};

/// A descriptor, or an errno.
using Opened = tl::expected<std::unique_ptr<Descriptor>, int>;

/// One request to a Driver. While it is `pending`, it and what it points to must stay in place.
class Operation : public ListHook<Operation> {
 public:
  enum class Kind : std::uint8_t { Receive, Send, Accept, Connect, Readable, WriteFile };

  explicit Operation(Kind what) : kind(what) {}

  void complete(int outcome) {
    result = outcome;
    pending = false;
    unlink();
    completed();
  }

  Kind kind;
  bool pending = false;
  int result = 0;  ///< A count of bytes, or a negated errno.
  Descriptor* descriptor = nullptr;
  int fd = -1;  ///< In place of `descriptor`, for Readable and WriteFile.
  char* into = nullptr;
  const char* from = nullptr;
  std::uint32_t size = 0;
  std::uint64_t offset = 0;  ///< In the file, for WriteFile.
  std::unique_ptr<Descriptor> accepted;

 protected:
  ~Operation() { invariant(!pending, "an operation completes before it is destroyed"); }
  /// May be called from inside any function of the driver, so it only queues work.
  virtual void completed() = 0;
};

/// One scheduler's I/O, used on its thread only.
class Driver {
 public:
  /// Gives a host's addresses, at least one. It blocks, so workers call it.
  using Resolver = std::function<Result<std::vector<Endpoint>>(const std::string& host)>;

  virtual ~Driver() = default;

  /// Submits what is queued and handles what has completed, without blocking. Called on every
  /// tick, so it makes no system call while no I/O is pending.
  virtual void poll() = 0;
  /// The same, but blocks until something completes, the waker is called or `limit` has passed.
  /// It may return sooner.
  virtual void wait(std::optional<Duration> limit) = 0;
  /// Ends the present or the next `wait`. Callable from any thread, also after the driver is gone.
  virtual std::function<void()> waker() = 0;

  virtual Resolver resolver() = 0;
  virtual Opened listen(const Endpoint& local) = 0;
  /// A socket that a Connect operation connects to `peer`. The operation gives EAGAIN while a unix
  /// socket's backlog is full, and may then be started again.
  virtual Opened open(const Endpoint& peer) = 0;

  /// Whether it takes WriteFile operations. Only a ring can write a file without blocking.
  virtual bool writesFiles() const { return false; }
  /// Completes `operation` at once or leaves it pending.
  virtual void start(Operation& operation) = 0;
  /// Makes a pending operation complete soon: with ECANCELED, or as it would have anyway.
  virtual void cancel(Operation& operation) = 0;
  /// The same, but it has completed when this returns.
  virtual void cancelNow(Operation& operation) { cancel(operation); }
};

}  // namespace perdure::detail
