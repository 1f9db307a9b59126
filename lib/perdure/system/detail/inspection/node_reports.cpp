#include "perdure/system/detail/inspection/node_reports.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "perdure/journal/detail/leases.hpp"
#include "perdure/remote/detail/remoting.hpp"
#include "perdure/runtime/when.hpp"
#include "perdure/system/detail/inspection/shard_access.hpp"

namespace perdure::detail::inspection {
namespace {

struct Peers {
  std::vector<PeerView> all;
  std::vector<Stuck> refused;
};

Task<Result<Peers>> listPeers(Node& node) {
  Peers peers;
  Remoting* remoting = node.network().remoting();
  if (remoting == nullptr) co_return peers;
  for (const Mesh::PeerStatus& peer : remoting->mesh().peers()) {
    const PeerStores::Refusal* refusal = remoting->stores().refusalOf(peer.name);
    peers.all.push_back({peer.name, peer.address, peer.connected, refusal != nullptr,
                         refusal != nullptr ? refusal->reason : peer.failure});
    if (refusal == nullptr) continue;
    Stuck& stuck = peers.refused.emplace_back();
    stuck.item.subject = Subject::Peer;
    stuck.item.id = peer.name;
    stuck.trouble = Trouble::StoreChanged;
    stuck.since = refusal->since;
    stuck.reason = refusal->reason;
    stuck.node = node.options().name;
  }
  co_return peers;
}

Task<Result<Peers>> peersOf(Node& node) {
  return onShard<Peers>(node, 0, localPatience, [&node](DurableShard&) { return listPeers(node); });
}

/// Empty if the node has all of its journal.
Result<std::vector<bool>> wantedBy(const ReportStuck& request, const Node& node) {
  if (node.cluster() == nullptr) return std::vector<bool>();
  PERDURE_GET(const std::shared_ptr<Journal> journal, node.requireJournal());
  std::vector<bool> wanted(journal->leases()->partitionCount());
  for (const std::uint32_t partition : request.partitions) {
    if (partition >= wanted.size()) return fail(ErrorCode::Invalid, "there is no such partition");
    wanted[partition] = true;
  }
  return wanted;
}

std::vector<Task<Result<StuckPage>>> scanShards(Node& node, const StuckQuery& query,
                                                const std::vector<bool>& wanted) {
  std::vector<Task<Result<StuckPage>>> scans;
  scans.reserve(node.options().threads);
  for (unsigned index = 0; index < node.options().threads; ++index) {
    scans.push_back(onShard<StuckPage>(
        node, index, localPatience,
        [query, wanted](DurableShard& shard) { return findStuckOn(shard, query, wanted); }));
  }
  return scans;
}

NodeMetrics shownMetrics(const Metrics& all) {
  return {all.commits,         all.committedRecords, all.commitTime,       all.storeBytes,
          all.storeLimitBytes, all.memoryBytes,      all.memoryLimitBytes, all.loadedActors,
          all.queuedMessages,  all.handledMessages,  all.shedMessages,     all.deadLetters,
          all.restarts,        all.failures,         all.stalls,           all.unsettledDeliveries,
          all.resends,         all.oldestUnsettled};
}

}  // namespace

Task<Result<StuckReport>> answer(Node& node, ReportStuck request) {
  PERDURE_TRY(const std::vector<bool> wanted, wantedBy(request, node));
  const std::string& name = node.options().name;
  auto listing = peersOf(node);
  auto scanning = whenAll(scanShards(node, request.query, wanted));
  std::vector<Result<StuckPage>> pages = co_await scanning;
  StuckReport report;
  for (std::size_t index = 0; index < pages.size(); ++index) {
    if (pages[index]) {
      report.page.merge(std::move(*pages[index]), request.query.limit);
      continue;
    }
    report.page.gaps.push_back(fmt::format("thread {}{}{} did not answer: {}", index,
                                           name.empty() ? "" : " of ", name,
                                           pages[index].error().message));
  }
  for (Stuck& stuck : report.page.items) stuck.node = name;
  if (!pages.front()) co_return report;  // the peers are on that thread too
  PERDURE_TRY(Peers peers, co_await listing);
  report.peers = std::move(peers.refused);
  co_return report;
}

Task<Result<NodeView>> answer(Node& node, ReportNode /*request*/) {
  PERDURE_TRY(Peers peers, co_await peersOf(node));
  NodeView view;
  view.name = node.options().name;
  view.address = node.network().address();
  view.started = node.started();
  view.threads = node.options().threads;
  view.metrics = shownMetrics(node.metrics());
  view.peers = std::move(peers.all);
  co_return view;
}

Task<Result<ActorView>> answer(Node& node, ReportActor request) {
  PERDURE_TRY(const TargetPtr actor, targetOf(node, request.kind, request.id));
  const ShardWork<ActorView> work = [actor](DurableShard& shard) {
    return viewActorOn(shard, actor);
  };
  co_return co_await onShard(node, node.router()->shardOf(*actor), nodePatience, work);
}

Task<Result<void>> answer(Node& node, Act request) {
  PERDURE_TRY(const TargetPtr actor, targetOf(node, request.item.kind, request.item.id));
  const ShardWork<void> work = [actor, request](DurableShard& shard) {
    return actOn(shard, actor, request);
  };
  co_return co_await onShard(node, node.router()->shardOf(*actor), actionPatience + nodePatience,
                             work);
}

Task<Result<void>> answer(Node& node, AcceptStore request) {
  PERDURE_TRY(const Peers peers, co_await peersOf(node));
  const auto peer = std::ranges::find(peers.all, request.peer, &PeerView::name);
  if (peer == peers.all.end() || !peer->storeChanged) {
    co_return fail(ErrorCode::NotFound,
                   fmt::format("no connected peer \"{}\" shows a changed store", request.peer));
  }
  co_return co_await node.network().acceptPeerStore(request.peer);
}

}  // namespace perdure::detail::inspection
