// What the io_uring and epoll drivers share: the kernel's sockets and an eventfd to wake them by.
#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "perdure/runtime/detail/driver.hpp"
#include "perdure/runtime/detail/socket_address.hpp"
#include "perdure/runtime/detail/socket_file.hpp"
#include "perdure/runtime/detail/unique_fd.hpp"

namespace perdure::detail {

std::string describeErrno(int error);

class NativeSocket final : public Descriptor {
 public:
  NativeSocket(UniqueFd fd, const Endpoint& endpoint, std::unique_ptr<SocketFile> file = nullptr)
      : address(endpoint), fd_(std::move(fd)), file_(std::move(file)), endpoint_(endpoint) {}

  static NativeSocket& of(const Operation& operation) {
    return static_cast<NativeSocket&>(*operation.descriptor);
  }

  void shutdown() override { ::shutdown(fd(), SHUT_RDWR); }
  const Endpoint& endpoint() const override { return endpoint_; }
  Result<uid_t> peerUser() const override;
  int keepAlive(Duration limit) override;
  int setMode(mode_t mode) override { return file_ ? file_->setMode(mode) : 0; }
  int fd() const { return fd_.get(); }

  SocketAddress address;
  std::uint64_t watchedBy = 0;  ///< The epoll driver that used it last.

 private:
  UniqueFd fd_;
  std::unique_ptr<SocketFile> file_;  // after `fd_`, so it is removed before the socket closes
  Endpoint endpoint_;
};

class NativeDriver : public Driver {
 public:
  std::function<void()> waker() final;
  Resolver resolver() final;
  Opened listen(const Endpoint& local) final;
  Opened open(const Endpoint& peer) final;

 protected:
  /// The eventfd is never read: each write is an edge, and its counter cannot fill in practice.
  static Result<UniqueFd> makeWakeFd();
  explicit NativeDriver(UniqueFd wakeFd) : wakeFd_(std::make_shared<UniqueFd>(std::move(wakeFd))) {}

  int wakeFd() const { return wakeFd_->get(); }
  static int fdOf(const Operation& operation) {
    return operation.descriptor != nullptr ? NativeSocket::of(operation).fd() : operation.fd;
  }
  /// Nothing signals room in a unix socket's backlog, so neither driver can wait for it.
  static bool connectsUnixSocket(const Operation& operation) {
    return operation.kind == Operation::Kind::Connect && operation.descriptor->endpoint().isUnix();
  }
  static void connectWithoutWaiting(Operation& operation);
  /// Completes `operation` with what its system call gave.
  static void finish(Operation& operation, int result);

 private:
  std::shared_ptr<UniqueFd> wakeFd_;
};

/// A tick that starts more operations than this needs a further system call. A larger ring takes
/// more locked memory (`echo`).
inline constexpr unsigned defaultRingEntries = 256;

/// The error says why the kernel refused a ring, and what to do about it.
Result<std::unique_ptr<Driver>> makeUringDriver(unsigned entries = defaultRingEntries);
Result<std::unique_ptr<Driver>> makeEpollDriver();

}  // namespace perdure::detail
