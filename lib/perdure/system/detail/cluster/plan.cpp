#include "perdure/system/detail/cluster/plan.hpp"

#include <algorithm>
#include <map>

#include "perdure/core/detail/invariant.hpp"

namespace perdure::detail {
namespace {

/// By name, how many partitions each node may yet be given.
using Shares = std::map<std::string_view, std::size_t>;

Shares sharesOf(const LeaseView& view) {
  Shares shares;
  for (const LeaseView::Node& node : view.nodes) {
    if (!node.address.empty()) shares.emplace(node.name, 0);
  }
  if (shares.empty()) {
    const auto held = [&](const LeaseView::Node& node) {
      return std::ranges::count(view.partitions, node.name, &LeaseView::Partition::owner);
    };
    shares.emplace(std::ranges::max_element(view.nodes, {}, held)->name, 0);
  }
  const std::size_t count = view.partitions.size();
  std::size_t rank = 0;
  for (auto& [name, share] : shares) {
    share = count / shares.size() + (rank++ < count % shares.size() ? 1 : 0);
  }
  return shares;
}

}  // namespace

std::vector<std::string_view> planOwners(const LeaseView& view) {
  Shares shares = sharesOf(view);
  std::vector<std::string_view> owners(view.partitions.size());
  // Each node keeps what it holds, up to its share. The rest go to those that are still short.
  for (std::size_t index = 0; index < owners.size(); ++index) {
    const auto holder = shares.find(view.partitions[index].owner);
    if (holder == shares.end() || holder->second == 0) continue;
    --holder->second;
    owners[index] = holder->first;
  }
  auto taker = shares.begin();
  for (std::string_view& owner : owners) {
    if (!owner.empty()) continue;
    while (taker != shares.end() && taker->second == 0) ++taker;
    invariant(taker != shares.end(), "the nodes' shares add up to all partitions");
    --taker->second;
    owner = taker->first;
  }
  return owners;
}

}  // namespace perdure::detail
