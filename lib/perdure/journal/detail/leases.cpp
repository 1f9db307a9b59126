#include "perdure/journal/detail/leases.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>

namespace perdure::detail {

std::uint32_t partitionOf(ActorKey key, std::uint32_t count) {
  return static_cast<std::uint32_t>(XXH3_64bits(key.bytes().data(), key.bytes().size()) % count);
}

const LeaseView::Node* LeaseView::find(std::string_view name, std::uint64_t incarnation) const {
  const auto node = std::ranges::find(nodes, name, &Node::name);
  return node != nodes.end() && node->incarnation == incarnation ? &*node : nullptr;
}

Error nameTaken(std::string_view node) {
  return {
      ErrorCode::Fenced,
      fmt::format("another process has joined as node {}: give each node a name of its own", node)};
}

}  // namespace perdure::detail
