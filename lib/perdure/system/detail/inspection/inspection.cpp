// Takes each question to the nodes that can answer it, and puts their answers together.
#include "perdure/system/detail/inspection/inspection.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include "perdure/actor/detail/kind.hpp"
#include "perdure/journal/detail/leases.hpp"
#include "perdure/persistence/detail/state_type.hpp"
#include "perdure/runtime/when.hpp"
#include "perdure/system/detail/cluster/cluster.hpp"
#include "perdure/system/detail/inspection/inspector.hpp"
#include "perdure/system/detail/inspection/shard_access.hpp"

namespace perdure::detail::inspection {
namespace {

/// More are fetched in several rounds, so that no answer outgrows a message and no sort is long.
constexpr std::uint32_t mostStuckAtOnce = 2500;

/// The nodes with their names, addresses and partitions, as of this node's last heartbeat.
Task<Result<ClusterView>> listMembers(Node& node) {
  const LeaseManager* leases = node.cluster()->leaseManager();
  if (leases == nullptr)
    co_return fail(ErrorCode::Unavailable, "this node has not joined its cluster");
  const LeaseView& view = leases->view();
  std::map<std::string, NodeView> members;
  members[leases->name()].self = true;
  for (const LeaseView::Node& each : view.nodes) members[each.name].address = each.address;
  ClusterView cluster;
  for (const LeaseView::Partition& partition : view.partitions) {
    if (!partition.owner.empty())
      members[partition.owner].partitions.push_back(cluster.partitionCount);
    ++cluster.partitionCount;
  }
  for (auto& [name, member] : members) {
    member.name = member.self ? node.options().name : name;
    cluster.nodes.push_back(std::move(member));
  }
  co_return cluster;
}

Task<Result<ClusterView>> membersOf(Node& node) {
  if (node.cluster() != nullptr) {
    const ShardWork<ClusterView> work = [&node](DurableShard&) { return listMembers(node); };
    co_return co_await onShard(node, 0, actionPatience, work);
  }
  ClusterView alone;
  alone.nodes.emplace_back().self = true;
  alone.nodes.back().name = node.options().name;
  co_return alone;
}

template <class Request>
Task<Result<ReplyOf<Request>>> askMember(Node& node, const NodeView& member,
                                         std::uint32_t partitionCount, Duration patience,
                                         Request request) {
  if (member.self) co_return co_await answer(node, std::move(request));
  if (member.partitions.empty()) {
    co_return fail(ErrorCode::Unavailable, "it holds no partition, so no other node can ask it");
  }
  auto asking = inspectorOf(node.router(), member.partitions.front(), partitionCount)
                    .withTimeout(patience)
                    .ask(request);
  Result<ReplyOf<Request>> reply = co_await asking;
  if (reply || reply.error().code != ErrorCode::TimedOut) co_return reply;
  co_return fail(ErrorCode::TimedOut, fmt::format("there was no answer within {} s",
                                                  patience / std::chrono::seconds(1)));
}

template <class Request>
Task<Result<ReplyOf<Request>>> askOwner(Node& node, TargetPtr actor, Duration patience,
                                        Request request) {
  auto here = answer(node, request);
  Result<ReplyOf<Request>> reply = co_await here;
  if (reply || reply.error().code != ErrorCode::Fenced || node.cluster() == nullptr)
    co_return reply;
  PERDURE_TRY(const std::shared_ptr<Journal> journal, node.requireJournal());
  const Leases& leases = *journal->leases();
  auto there = inspectorOf(node.router(), leases.partitionOf(actor->key()), leases.partitionCount())
                   .withTimeout(patience)
                   .ask(request);
  reply = co_await there;
  if (reply || reply.error().code != ErrorCode::Fenced) co_return reply;
  co_return fail(ErrorCode::Unavailable, reply.error().message + ": try again");
}

Task<Result<void>> act(System& system, Operation operation, Item item,
                       std::optional<Trouble> seen = {}) {
  Node& node = Node::of(system);
  PERDURE_TRY(const TargetPtr actor, targetOf(node, item.kind, item.id));
  Act request{operation, std::move(item), seen};
  auto acting = askOwner(node, actor, actionPatience + 2 * nodePatience, std::move(request));
  co_return co_await acting;
}

StuckPage pageOfPeers(const std::map<std::string, Stuck>& peers, const StuckQuery& query) {
  StuckPage page;
  for (const auto& [name, peer] : peers) {
    if (page.counts.empty())
      page.counts.push_back({Subject::Peer, peers.size(), false, peer.since});
    page.counts.front().oldest = std::min(page.counts.front().oldest, peer.since);
    if (query.selects(peer) && (!query.after || *query.after < positionOf(peer)))
      page.items.push_back(peer);
  }
  return page;
}

Task<Result<StuckPage>> gatherStuck(Node& node, StuckQuery query) {
  PERDURE_TRY(const ClusterView cluster, co_await membersOf(node));
  std::vector<const NodeView*> asked;
  std::vector<Task<Result<StuckReport>>> asking;
  std::size_t owned = 0;
  for (const NodeView& member : cluster.nodes) {
    if (!member.self && member.partitions.empty()) continue;
    owned += member.partitions.size();
    asked.push_back(&member);
    asking.push_back(askMember(node, member, cluster.partitionCount, nodePatience,
                               ReportStuck{query, member.partitions}));
  }
  std::vector<Result<StuckReport>> reports = co_await whenAll(std::move(asking));

  StuckPage page;
  if (owned != cluster.partitionCount) page.gaps.emplace_back("some partitions have no node");
  std::map<std::string, Stuck> peers;
  for (std::size_t index = 0; index < reports.size(); ++index) {
    Result<StuckReport>& report = reports[index];
    if (!report) {
      page.gaps.push_back(fmt::format("the node \"{}\" did not answer: {}", asked[index]->name,
                                      report.error().message));
      continue;
    }
    page.merge(std::move(report->page), query.limit);
    for (const Stuck& peer : report->peers) {
      Stuck& earliest = peers.try_emplace(peer.item.id, peer).first->second;
      if (peer.since < earliest.since) earliest = peer;
    }
  }
  page.merge(pageOfPeers(peers, query), query.limit);
  co_return page;
}

KindView viewOf(std::string name, bool spawned, const Kind& kind) {
  KindView view{.name = std::move(name), .spawned = spawned};
  if (isWorkflow(kind)) {
    view.stateType = "perdure.workflow.history";
  } else if (kind.state != nullptr && kind.state->snapshot != nullptr) {
    view.stateType = kind.state->snapshot->name;
  }
  return view;
}

}  // namespace

std::vector<KindView> hostedKinds(System& system) {
  const Router& router = *Node::of(system).router();
  std::vector<KindView> kinds;
  for (const std::string& name : router.kindNames()) {
    const std::shared_ptr<const Kind> kind = router.kindNamed(name);
    if (kind != nullptr && name != inspectorKind) kinds.push_back(viewOf(name, false, *kind));
  }
  for (const std::string& name : router.spawnedNames()) {
    const std::shared_ptr<const Kind> kind = router.kindOf(ActorKey(ActorKey::make({}, name)));
    if (kind != nullptr) kinds.push_back(viewOf(name, true, *kind));
  }
  return kinds;
}

std::optional<KindView> hostedKindOf(System& system, std::string_view kind, std::string_view id) {
  if (kind.size() > maxKindSize || id.size() > maxNameSize) return std::nullopt;
  const auto hosted = Node::of(system).router()->kindOf(ActorKey(ActorKey::make(kind, id)));
  if (hosted == nullptr) return std::nullopt;
  return viewOf(std::string(kind.empty() ? id : kind), kind.empty(), *hosted);
}

Task<Result<ClusterView>> viewCluster(System& system) {
  Node& node = Node::of(system);
  PERDURE_TRY(ClusterView cluster, co_await membersOf(node));
  std::vector<Task<Result<NodeView>>> asking;
  asking.reserve(cluster.nodes.size());
  for (const NodeView& member : cluster.nodes) {
    asking.push_back(askMember(node, member, cluster.partitionCount, nodePatience, ReportNode()));
  }
  std::vector<Result<NodeView>> reports = co_await whenAll(std::move(asking));
  for (std::size_t index = 0; index < reports.size(); ++index) {
    NodeView& member = cluster.nodes[index];
    Result<NodeView>& report = reports[index];
    if (!report || report->name != member.name) {
      member.problem =
          report ? "its partitions have passed to another node" : report.error().message;
      continue;
    }
    report->self = member.self;
    report->partitions = std::move(member.partitions);
    if (!member.address.empty()) report->address = member.address;
    member = std::move(*report);
  }
  co_return cluster;
}

Task<Result<StuckPage>> findStuck(System& system, StuckQuery query) {
  Node& node = Node::of(system);
  const std::size_t wanted = query.limit;
  query.limit = std::min(query.limit, mostStuckAtOnce);
  PERDURE_TRY(StuckPage page, co_await gatherStuck(node, query));
  for (std::size_t found = page.items.size(); found == query.limit && page.items.size() < wanted;) {
    query.after = positionOf(page.items.back());
    query.limit =
        static_cast<std::uint32_t>(std::min<std::size_t>(query.limit, wanted - page.items.size()));
    PERDURE_TRY(StuckPage more, co_await gatherStuck(node, query));
    found = more.items.size();
    std::ranges::move(more.items, std::back_inserter(page.items));
    for (std::string& gap : more.gaps) {
      if (std::ranges::count(page.gaps, gap) == 0) page.gaps.push_back(std::move(gap));
    }
  }
  co_return page;
}

Task<Result<ActorView>> viewActor(System& system, std::string kind, std::string id) {
  Node& node = Node::of(system);
  PERDURE_TRY(const TargetPtr actor, targetOf(node, kind, id));
  auto asking = askOwner(node, actor, nodePatience, ReportActor{kind, id});
  Result<ActorView> view = co_await asking;
  if (view || view.error().code == ErrorCode::NotFound || view.error().code == ErrorCode::Cancelled)
    co_return view;
  ActorView unreached;
  unreached.kind = std::move(kind);
  unreached.id = std::move(id);
  unreached.reason = "its node did not answer";
  if (view.error().code != ErrorCode::TimedOut) unreached.reason += ": " + view.error().message;
  co_return unreached;
}

Task<Result<void>> retryNow(System& system, Item item) {
  return act(system, Operation::Retry, std::move(item));
}

Task<Result<void>> decide(System& system, Item item, Decision decision,
                          std::optional<Trouble> seen) {
  const Operation operation = decision == Decision::Abandon  ? Operation::Abandon
                              : decision == Decision::Resend ? Operation::Resend
                                                             : Operation::Compensate;
  return act(system, operation, std::move(item), seen);
}

Task<Result<void>> restart(System& system, std::string kind, std::string id) {
  return act(system, Operation::Restart, {Subject::Actor, std::move(kind), std::move(id)});
}

Task<Result<void>> snapshot(System& system, std::string kind, std::string id) {
  return act(system, Operation::Snapshot, {Subject::Actor, std::move(kind), std::move(id)});
}

Task<Result<void>> purge(System& system, std::string kind, std::string id) {
  return act(system, Operation::Purge, {Subject::Actor, std::move(kind), std::move(id)});
}

Task<Result<void>> acceptPeerStore(System& system, std::string peer) {
  Node& node = Node::of(system);
  PERDURE_TRY(const ClusterView cluster, co_await membersOf(node));
  std::vector<Task<Result<void>>> asking;
  for (const NodeView& member : cluster.nodes) {
    if (!member.self && member.partitions.empty()) continue;
    asking.push_back(
        askMember(node, member, cluster.partitionCount, nodePatience, AcceptStore{peer}));
  }
  const std::vector<Result<void>> outcomes = co_await whenAll(std::move(asking));
  // The journal keeps what one node has accepted, and the others find it at their next attempt.
  Result<void> worst = outcomes.front();
  for (const Result<void>& outcome : outcomes) {
    if (outcome) co_return {};
    if (outcome.error().code != ErrorCode::NotFound) worst = outcome;
  }
  co_return worst;
}

}  // namespace perdure::detail::inspection
