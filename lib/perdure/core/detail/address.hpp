#pragma once

#include <string>
#include <string_view>

#include "perdure/core/detail/actor_key.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

inline constexpr std::size_t maxPeerSize = 255;

/// Where an actor is, as a view of: the peer name's size in one byte, the peer name (empty for
/// this system), an ActorKey.
class Address {
 public:
  explicit Address(std::string_view bytes) : bytes_(bytes) {}

  /// Check this before using an address that was read from outside.
  bool valid() const { return !bytes_.empty() && bytes_.size() > peerSize() && key().valid(); }
  std::string_view bytes() const { return bytes_; }
  std::string_view peer() const { return bytes_.substr(1, peerSize()); }
  ActorKey key() const { return ActorKey(bytes_.substr(1 + peerSize())); }
  bool operator==(const Address&) const = default;

 private:
  std::size_t peerSize() const { return static_cast<unsigned char>(bytes_[0]); }

  std::string_view bytes_;
};

/// "peer/kind/name" without the parts that are empty, for messages.
[[gnu::noinline]] inline std::string toString(Address address) {
  std::string text(address.peer());
  if (!text.empty()) text += '/';
  return text + toString(address.key());
}

}  // namespace perdure::detail

#pragma GCC visibility pop
