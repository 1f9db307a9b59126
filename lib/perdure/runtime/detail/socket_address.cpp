#include "perdure/runtime/detail/socket_address.hpp"

#include <cstring>

#include "perdure/core/detail/invariant.hpp"

namespace perdure::detail {

template <class Address>
void SocketAddress::store(const Address& address) {
  std::memcpy(&storage_, &address, sizeof address);
  size = sizeof address;
}

template <class Address>
Address SocketAddress::as() const {
  Address address{};
  std::memcpy(&address, &storage_, sizeof address);
  return address;
}

SocketAddress::SocketAddress(const Endpoint& endpoint) {
  if (endpoint.isUnix()) {
    sockaddr_un file{};
    static_assert(maxSocketPathSize < sizeof file.sun_path);
    invariant(endpoint.path.size() <= maxSocketPathSize, "a socket's path was not checked");
    file.sun_family = AF_UNIX;
    endpoint.path.copy(file.sun_path, maxSocketPathSize);
    store(file);
  } else if (endpoint.v6) {
    sockaddr_in6 v6{};
    v6.sin6_family = AF_INET6;
    v6.sin6_port = htons(endpoint.port);
    v6.sin6_scope_id = endpoint.zone;
    std::memcpy(&v6.sin6_addr, endpoint.ip.data(), sizeof v6.sin6_addr);
    store(v6);
  } else {
    sockaddr_in v4{};
    v4.sin_family = AF_INET;
    v4.sin_port = htons(endpoint.port);
    std::memcpy(&v4.sin_addr, endpoint.ip.data(), sizeof v4.sin_addr);
    store(v4);
  }
}

Endpoint SocketAddress::endpoint() const {
  Endpoint endpoint;
  if (family() == AF_INET6) {
    const auto v6 = as<sockaddr_in6>();
    endpoint.v6 = true;
    endpoint.port = ntohs(v6.sin6_port);
    endpoint.zone = v6.sin6_scope_id;
    std::memcpy(endpoint.ip.data(), &v6.sin6_addr, sizeof v6.sin6_addr);
  } else {
    const auto v4 = as<sockaddr_in>();
    endpoint.port = ntohs(v4.sin_port);
    std::memcpy(endpoint.ip.data(), &v4.sin_addr, sizeof v4.sin_addr);
  }
  return endpoint;
}

}  // namespace perdure::detail
