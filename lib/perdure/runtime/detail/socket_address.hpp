#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "perdure/runtime/detail/endpoint.hpp"

namespace perdure::detail {

/// An Endpoint as the kernel takes it.
class SocketAddress {
 public:
  SocketAddress() = default;
  explicit SocketAddress(const Endpoint& endpoint);

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage_); }
  int family() const { return storage_.ss_family; }
  /// Of an IP address only.
  Endpoint endpoint() const;

  socklen_t size = sizeof(sockaddr_storage);

 private:
  template <class Address>
  void store(const Address& address);
  template <class Address>
  Address as() const;

  sockaddr_storage storage_{};
};

}  // namespace perdure::detail
