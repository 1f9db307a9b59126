#include "perdure/runtime/detail/native_driver.hpp"

#include <fmt/format.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "perdure/runtime/detail/peer_user.hpp"

namespace perdure::detail {
namespace {

bool setOption(int socket, int level, int option, int value) {
  return setsockopt(socket, level, option, &value, sizeof value) == 0;
}

// Accepted sockets inherit TCP_NODELAY from their listener.
tl::expected<UniqueFd, int> makeSocket(const Endpoint& endpoint) {
  const int family = SocketAddress(endpoint).family();
  UniqueFd fd = aboveStandardDescriptors(socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!fd || (family != AF_UNIX && !setOption(fd.get(), IPPROTO_TCP, TCP_NODELAY, 1))) {
    return tl::make_unexpected(errno);
  }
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

Result<uid_t> NativeSocket::peerUser() const { return peerUserOf(fd()); }

// The kernel sends no probes while data is unacknowledged. TCP_USER_TIMEOUT covers that time too,
// and takes the place of a count of probes.
int NativeSocket::keepAlive(Duration limit) {
  if (endpoint_.isUnix()) return 0;
  const int seconds = static_cast<int>(std::chrono::ceil<std::chrono::seconds>(limit).count());
  const bool set = setOption(fd(), IPPROTO_TCP, TCP_KEEPIDLE, std::max(seconds / 2, 1)) &&
                   setOption(fd(), IPPROTO_TCP, TCP_KEEPINTVL, std::max(seconds / 12, 1)) &&
                   setOption(fd(), IPPROTO_TCP, TCP_USER_TIMEOUT, seconds * 1000) &&
                   setOption(fd(), SOL_SOCKET, SO_KEEPALIVE, 1);
  return set ? 0 : errno;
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
  if (local.isUnix()) {
    auto file = SocketFile::bind(fd->get(), local);
    if (!file) return tl::make_unexpected(file.error());
    if (::listen(fd->get(), SOMAXCONN) != 0) return tl::make_unexpected(errno);
    return std::make_unique<NativeSocket>(std::move(*fd), local, std::move(*file));
  }
  SocketAddress address(local);
  if (!setOption(fd->get(), SOL_SOCKET, SO_REUSEADDR, 1) ||
      bind(fd->get(), address.get(), address.size) != 0 || ::listen(fd->get(), SOMAXCONN) != 0 ||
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

void NativeDriver::connectWithoutWaiting(Operation& operation) {
  NativeSocket& socket = NativeSocket::of(operation);
  int on = 1;
  int off = 0;
  const bool connected = ioctl(socket.fd(), FIONBIO, &on) == 0 &&
                         connect(socket.fd(), socket.address.get(), socket.address.size) == 0 &&
                         ioctl(socket.fd(), FIONBIO, &off) == 0;
  operation.complete(connected ? 0 : -errno);
}

void NativeDriver::finish(Operation& operation, int result) {
  if (operation.kind == Operation::Kind::Accept && result >= 0) {
    UniqueFd fd = aboveStandardDescriptors(std::exchange(result, 0));
    const Endpoint& listening = operation.descriptor->endpoint();
    SocketAddress peer;
    if (fd && listening.isUnix()) {  // the dialling end has no address
      operation.accepted = std::make_unique<NativeSocket>(std::move(fd), listening);
    } else if (fd && getpeername(fd.get(), peer.get(), &peer.size) == 0) {
      operation.accepted = std::make_unique<NativeSocket>(std::move(fd), peer.endpoint());
    } else {
      result = -ECONNABORTED;
    }
  }
  operation.complete(result);
}

}  // namespace perdure::detail
