// What one node says of itself and does to its own actors, whichever node has asked.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "perdure/system/detail/inspection/shard_tasks.hpp"
#include "perdure/system/detail/inspection/views.hpp"

namespace perdure::detail {
class Node;
}  // namespace perdure::detail

namespace perdure::detail::inspection {

struct StuckReport {
  StuckPage page{};
  /// Apart, and whatever the query, since several nodes may refuse one peer.
  std::vector<Stuck> peers{};
  PERDURE_RECORD("perdure.admin.stuckReport", page, peers);
};

struct ReportStuck {
  using Reply = StuckReport;
  StuckQuery query{};
  /// Those to answer for. The asker gives each to one node, so no actor that moves counts twice.
  std::vector<std::uint32_t> partitions{};
  PERDURE_RECORD("perdure.admin.reportStuck", query, partitions);
};

/// All but `self`, `partitions` and the address in the cluster.
struct ReportNode {
  using Reply = NodeView;
  PERDURE_RECORD("perdure.admin.reportNode");
};

struct ReportActor {
  using Reply = ActorView;
  std::string kind{}, id{};
  PERDURE_RECORD("perdure.admin.reportActor", kind, id);
};

/// NotFound unless this node refuses that peer's store.
struct AcceptStore {
  std::string peer{};
  PERDURE_RECORD("perdure.admin.acceptStore", peer);
};

/// From any scheduler. Those for one actor give Fenced if it is not this node's.
Task<Result<StuckReport>> answer(Node& node, ReportStuck request);
Task<Result<NodeView>> answer(Node& node, ReportNode request);
Task<Result<ActorView>> answer(Node& node, ReportActor request);
Task<Result<void>> answer(Node& node, Act request);
Task<Result<void>> answer(Node& node, AcceptStore request);

}  // namespace perdure::detail::inspection
