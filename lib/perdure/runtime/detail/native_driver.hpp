// What the io_uring and epoll drivers share: the kernel's sockets and an eventfd to wake them by.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "perdure/runtime/detail/driver.hpp"

namespace perdure::detail {

std::string describeErrno(int error);

/// Owns a file descriptor, unless it is negative.
class UniqueFd {
 public:
  explicit UniqueFd(int fd) : fd_(fd) {}
  UniqueFd(UniqueFd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  ~UniqueFd();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

/// An Endpoint as the kernel takes it.
class SocketAddress {
 public:
  SocketAddress() = default;
  explicit SocketAddress(const Endpoint& endpoint);

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage_); }
  Endpoint endpoint() const;

  socklen_t size = sizeof(sockaddr_in6);

 private:
  sockaddr_in6 storage_{};
};

class NativeSocket final : public Descriptor {
 public:
  NativeSocket(UniqueFd fd, const Endpoint& endpoint)
      : address(endpoint), fd_(std::move(fd)), endpoint_(endpoint) {}

  static NativeSocket& of(const Operation& operation) {
    return static_cast<NativeSocket&>(*operation.descriptor);
  }

  void shutdown() override { ::shutdown(fd(), SHUT_RDWR); }
  const Endpoint& endpoint() const override { return endpoint_; }
  int fd() const { return fd_.get(); }

  SocketAddress address;
  std::uint64_t watchedBy = 0;  ///< The epoll driver that used it last.

 private:
  UniqueFd fd_;
  Endpoint endpoint_;
};

class NativeDriver : public Driver {
 public:
  std::function<void()> waker() final;
  Resolver resolver() final;
  Opened listen(const Endpoint& local) final;
  Opened open(const Endpoint& peer) final;

 protected:
  /// Nobody reads it: each write is an edge, and its counter cannot fill in practice.
  static Result<UniqueFd> makeWakeFd();
  explicit NativeDriver(UniqueFd wakeFd) : wakeFd_(std::make_shared<UniqueFd>(std::move(wakeFd))) {}

  int wakeFd() const { return wakeFd_->get(); }
  static int fdOf(const Operation& operation) {
    return operation.descriptor != nullptr ? NativeSocket::of(operation).fd() : operation.fd;
  }
  /// Completes `operation` with what its system call gave.
  static void finish(Operation& operation, int result);

 private:
  std::shared_ptr<UniqueFd> wakeFd_;
};

/// The error says why the kernel refused a ring, and what to do about it.
Result<std::unique_ptr<Driver>> makeUringDriver(unsigned entries = 256);
Result<std::unique_ptr<Driver>> makeEpollDriver();

}  // namespace perdure::detail
