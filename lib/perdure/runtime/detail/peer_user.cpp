#include "perdure/runtime/detail/peer_user.hpp"

#include <fmt/format.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <optional>
#include <sstream>

#include "perdure/runtime/detail/native_driver.hpp"

namespace perdure::detail {
namespace {

struct TcpEnd {
  uid_t owner = 0;
  /// 0 while no process holds the socket: before `accept`, and after `close`. The kernel then gives
  /// root as the owner, whoever it was.
  std::uint64_t inode = 0;
};

/// One hash look-up, through sock_diag(7).
std::optional<TcpEnd> askSockDiag(const Endpoint& local, const Endpoint& remote) {
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request{};
  request.header.nlmsg_len = sizeof request;
  request.header.nlmsg_type = SOCK_DIAG_BY_FAMILY;
  request.header.nlmsg_flags = NLM_F_REQUEST;
  request.body.sdiag_family = local.v6 ? AF_INET6 : AF_INET;
  request.body.sdiag_protocol = IPPROTO_TCP;
  request.body.idiag_states = ~0U;
  inet_diag_sockid& id = request.body.id;
  id.idiag_sport = htons(local.port);
  id.idiag_dport = htons(remote.port);
  std::memcpy(id.idiag_src, local.ip.data(), sizeof id.idiag_src);
  std::memcpy(id.idiag_dst, remote.ip.data(), sizeof id.idiag_dst);
  id.idiag_cookie[0] = id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;

  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } reply{};
  // The kernel answers within `send`. The attributes that follow the body are cut off.
  const UniqueFd kernel(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  if (!kernel || send(kernel.get(), &request, sizeof request, 0) < 0 ||
      recv(kernel.get(), &reply, sizeof reply, MSG_DONTWAIT) != ssize_t{sizeof reply} ||
      reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) {
    return std::nullopt;
  }
  // For want of the connection, the kernel gives a listener on its port.
  if (reply.body.idiag_state == TCP_LISTEN) return std::nullopt;
  return TcpEnd{reply.body.idiag_uid, reply.body.idiag_inode};
}

/// An address as /proc/net/tcp6 or /proc/net/tcp spells it. An IPv4 connection is in the first
/// if its socket is an IPv6 one.
std::optional<std::string> tableSpelling(const Endpoint& endpoint, bool v6Table) {
  std::array<std::uint32_t, 4> words{};
  std::memcpy(words.data(), endpoint.ip.data(), sizeof words);
  const std::uint32_t mapped = htonl(0xffff);
  if (!endpoint.v6) words = {0, 0, mapped, words[0]};
  if (v6Table) {
    return fmt::format("{:08X}{:08X}{:08X}{:08X}:{:04X}", words[0], words[1], words[2], words[3],
                       endpoint.port);
  }
  if (words[0] != 0 || words[1] != 0 || words[2] != mapped) return std::nullopt;
  return fmt::format("{:08X}:{:04X}", words[3], endpoint.port);
}

/// A scan of all connections, for sandboxes that forbid netlink and kernels without sock_diag.
std::optional<TcpEnd> searchTcpTables(const Endpoint& local, const Endpoint& remote) {
  for (const bool v6Table : {false, true}) {
    const auto from = tableSpelling(local, v6Table);
    const auto to = tableSpelling(remote, v6Table);
    if (!from || !to) continue;
    const std::string addresses = fmt::format(": {} {} ", *from, *to);
    std::ifstream table(v6Table ? "/proc/net/tcp6" : "/proc/net/tcp");
    for (std::string line; std::getline(table, line);) {
      const std::size_t found = line.find(addresses);
      if (found == std::string::npos) continue;
      std::istringstream columns(line.substr(found + addresses.size()));
      std::string skipped;  // the state, the queues, the timer, the retransmissions; the probes
      TcpEnd end;
      columns >> skipped >> skipped >> skipped >> skipped >> end.owner >> skipped >> end.inode;
      if (columns) return end;
    }
  }
  return std::nullopt;
}

}  // namespace

Result<uid_t> peerUserOf(int socket) {
  const auto gone = [] { return fail(ErrorCode::Stopped, "no process holds the other end"); };
  SocketAddress ours;
  SocketAddress theirs;
  if (getsockname(socket, ours.get(), &ours.size) != 0) return gone();
  if (ours.family() == AF_UNIX) {
    ucred peer{};
    socklen_t size = sizeof peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0) return peer.uid;
    return fail(ErrorCode::Unavailable, "cannot get the peer's user: " + describeErrno(errno));
  }
  if (getpeername(socket, theirs.get(), &theirs.size) != 0) return gone();
  errno = 0;
  auto end = askSockDiag(theirs.endpoint(), ours.endpoint());
  if (!end) end = searchTcpTables(theirs.endpoint(), ours.endpoint());
  if (!end && (errno == EMFILE || errno == ENFILE)) {
    return fail(ErrorCode::Unavailable, "cannot get the peer's user: " + describeErrno(errno));
  }
  // After a reset the addresses are free, and what was found may be a newer connection.
  if (getpeername(socket, theirs.get(), &theirs.size) != 0) return gone();
  if (!end) return fail(ErrorCode::NotFound, "the kernel shows no local socket at the other end");
  if (end->inode == 0) return gone();
  return end->owner;
}

}  // namespace perdure::detail
