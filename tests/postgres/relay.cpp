#include "postgres/relay.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <optional>
#include <stdexcept>

#include "support/postgres_server.hpp"

namespace perdure::test {
namespace {

/// A socket on which `operation`, bind or connect, has been applied to a loopback port.
int loopbackSocket(int (*operation)(int, const sockaddr*, socklen_t), std::uint16_t port) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  address.sin_port = htons(port);
  const int fd = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const int on = 1;
  ::setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (operation(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    throw std::runtime_error("the relay could not use port " + std::to_string(port));
  }
  return fd;
}

}  // namespace

Relay::Relay(std::uint16_t target)
    : target_(target), port_(freePort()), listener_(loopbackSocket(::bind, port_)) {
  ::listen(listener_, SOMAXCONN);
  acceptor_ = std::thread([this] { accept(); });
}

Relay::~Relay() {
  release();
  ::shutdown(listener_, SHUT_RDWR);
  acceptor_.join();
  for (const int fd : sockets_) ::shutdown(fd, SHUT_RDWR);
  for (std::thread& passer : passers_) passer.join();
  for (const int fd : sockets_) ::close(fd);
  ::close(listener_);
}

void Relay::arm(std::string marker, Fault fault) {
  const std::scoped_lock lock(mutex_);
  marker_ = std::move(marker);
  fault_ = fault;
}

void Relay::release() {
  released_ = true;
  released_.notify_all();
}

void Relay::accept() {
  for (int client = 0; (client = ::accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC)) >= 0;) {
    const int server = loopbackSocket(::connect, target_);
    sockets_.insert(sockets_.end(), {client, server});
    passers_.emplace_back([this, client, server] {
      pass(client, server);
      ::shutdown(client, SHUT_RDWR);
      ::shutdown(server, SHUT_WR);
    });
  }
}

void Relay::pass(int client, int server) {
  std::array<char, 65536> buffer;
  for (;;) {
    std::array watched{pollfd{client, POLLIN, 0}, pollfd{server, POLLIN, 0}};
    if (::poll(watched.data(), watched.size(), -1) < 0) continue;
    const bool fromClient = watched[0].revents != 0;
    const ssize_t size = ::recv(fromClient ? client : server, buffer.data(), buffer.size(), 0);
    if (size <= 0) return;
    const std::string_view bytes(buffer.data(), static_cast<std::size_t>(size));

    std::optional<Fault> fault;
    if (const std::scoped_lock lock(mutex_);
        fromClient && !marker_.empty() && bytes.find(marker_) != std::string_view::npos) {
      marker_.clear();
      fault = fault_;
    }
    if (fault) {
      struck_ = true;
      struck_.notify_all();
      if (fault == Fault::CutAndDelay) ::shutdown(client, SHUT_RDWR);
      if (fault == Fault::CutAndDelay || fault == Fault::Stall) released_.wait(false);
    }
    ::send(fromClient ? server : client, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    // The answer is awaited and dropped, so that the server has acted before the client hears.
    if (fault == Fault::CutAfter) ::recv(server, buffer.data(), buffer.size(), 0);
    if (fault == Fault::StallAfter) released_.wait(false);
    if (fault == Fault::CutAfter || fault == Fault::CutAndDelay) return;
  }
}

}  // namespace perdure::test
