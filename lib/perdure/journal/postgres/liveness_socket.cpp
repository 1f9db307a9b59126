#include "perdure/journal/postgres/liveness_socket.hpp"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cerrno>
#include <cstddef>
#include <fstream>

namespace perdure::detail::pg {
namespace {

UniqueFd datagramSocket() { return UniqueFd(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)); }

/// Binds or connects `socket` to the name of `holder`. Returns 0 or an errno.
int useNameOf(std::int64_t holder, int (*operation)(int, const sockaddr*, socklen_t),
              const UniqueFd& socket) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  const std::string name = fmt::format("perdure-node-{:016x}", holder);
  name.copy(&address.sun_path[1], name.size());  // after a zero, which makes it abstract
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size());
  return operation(socket.get(), reinterpret_cast<const sockaddr*>(&address), size) == 0 ? 0
                                                                                         : errno;
}

std::string nameThisMachine() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  // A namespace's number is used again only once the last socket in it is closed.
  struct stat space{};
  if (boot.empty() || ::stat("/proc/thread-self/ns/net", &space) != 0) return {};
  return fmt::format("{}/{}", boot, space.st_ino);
}

}  // namespace

LivenessSocket::LivenessSocket(std::int64_t holder) : socket_(datagramSocket()) {
  if (useNameOf(holder, ::bind, socket_) != 0) return;
  ::shutdown(socket_.get(), SHUT_RD);  // so that nobody can queue anything on it
  machine_ = nameThisMachine();
}

bool LivenessSocket::isGone(std::int64_t holder) {
  return useNameOf(holder, ::connect, datagramSocket()) == ECONNREFUSED;
}

}  // namespace perdure::detail::pg
