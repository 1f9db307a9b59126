#include "perdure/runtime/detail/native_driver.hpp"

#include <fmt/format.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>

namespace perdure::detail {
namespace {

bool enable(const UniqueFd& socket, int level, int option) {
  const int on = 1;
  return setsockopt(socket.get(), level, option, &on, sizeof on) == 0;
}

// Accepted sockets inherit TCP_NODELAY from their listener.
tl::expected<UniqueFd, int> makeSocket(const Endpoint& endpoint) {
  UniqueFd fd(socket(endpoint.v6 ? AF_INET6 : AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!fd || !enable(fd, IPPROTO_TCP, TCP_NODELAY)) return tl::make_unexpected(errno);
  return fd;
}

Result<std::vector<Endpoint>> resolve(const std::string& host) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &first); error != 0) {
    const std::string why = error == EAI_SYSTEM ? describeErrno(errno) : gai_strerror(error);
    return fail(ErrorCode::Unavailable, fmt::format("cannot resolve {:?}: {}", host, why));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  std::vector<Endpoint> endpoints;
  for (const addrinfo* each = first; each != nullptr; each = each->ai_next) {
    SocketAddress address;
    std::memcpy(address.get(), each->ai_addr, std::min(each->ai_addrlen, address.size));
    endpoints.push_back(address.endpoint());
  }
  return endpoints;
}

}  // namespace

std::string describeErrno(int error) { return std::generic_category().message(error); }

UniqueFd::~UniqueFd() {
  if (fd_ >= 0) close(fd_);
}

SocketAddress::SocketAddress(const Endpoint& endpoint) {
  if (endpoint.v6) {
    storage_.sin6_family = AF_INET6;
    storage_.sin6_port = htons(endpoint.port);
    storage_.sin6_scope_id = endpoint.zone;
    std::memcpy(&storage_.sin6_addr, endpoint.ip.data(), sizeof storage_.sin6_addr);
    return;
  }
  sockaddr_in v4{};
  v4.sin_family = AF_INET;
  v4.sin_port = htons(endpoint.port);
  std::memcpy(&v4.sin_addr, endpoint.ip.data(), sizeof v4.sin_addr);
  std::memcpy(&storage_, &v4, sizeof v4);
  size = sizeof v4;
}

Endpoint SocketAddress::endpoint() const {
  Endpoint endpoint;
  if (storage_.sin6_family == AF_INET6) {
    endpoint.v6 = true;
    endpoint.port = ntohs(storage_.sin6_port);
    endpoint.zone = storage_.sin6_scope_id;
    std::memcpy(endpoint.ip.data(), &storage_.sin6_addr, sizeof storage_.sin6_addr);
    return endpoint;
  }
  sockaddr_in v4{};
  std::memcpy(&v4, &storage_, sizeof v4);
  endpoint.port = ntohs(v4.sin_port);
  std::memcpy(endpoint.ip.data(), &v4.sin_addr, sizeof v4.sin_addr);
  return endpoint;
}

Result<UniqueFd> NativeDriver::makeWakeFd() {
  UniqueFd fd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!fd) return fail(ErrorCode::Unavailable, "cannot create an eventfd: " + describeErrno(errno));
  return fd;
}

std::function<void()> NativeDriver::waker() {
  return [fd = wakeFd_] { eventfd_write(fd->get(), 1); };
}

Driver::Resolver NativeDriver::resolver() { return resolve; }

Opened NativeDriver::listen(const Endpoint& local) {
  auto fd = makeSocket(local);
  if (!fd) return tl::make_unexpected(fd.error());
  SocketAddress address(local);
  if (!enable(*fd, SOL_SOCKET, SO_REUSEADDR) || bind(fd->get(), address.get(), address.size) != 0 ||
      ::listen(fd->get(), SOMAXCONN) != 0 ||
      getsockname(fd->get(), address.get(), &address.size) != 0) {
    return tl::make_unexpected(errno);
  }
  return std::make_unique<NativeSocket>(std::move(*fd), address.endpoint());
}

Opened NativeDriver::open(const Endpoint& peer) {
  auto fd = makeSocket(peer);
  if (!fd) return tl::make_unexpected(fd.error());
  return std::make_unique<NativeSocket>(std::move(*fd), peer);
}

void NativeDriver::finish(Operation& operation, int result) {
  if (operation.kind == Operation::Kind::Accept && result >= 0) {
    UniqueFd fd(std::exchange(result, 0));
    SocketAddress peer;
    if (getpeername(fd.get(), peer.get(), &peer.size) == 0) {
      operation.accepted = std::make_unique<NativeSocket>(std::move(fd), peer.endpoint());
    } else {
      result = -ECONNABORTED;
    }
  }
  operation.complete(result);
}

}  // namespace perdure::detail
