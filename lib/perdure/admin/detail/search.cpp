#include "perdure/admin/detail/search.hpp"

#include <algorithm>

#include "perdure/admin/detail/actor_views.hpp"
#include "perdure/admin/detail/catalog.hpp"
#include "perdure/admin/detail/stored.hpp"
#include "perdure/admin/detail/stuck_work.hpp"
#include "perdure/system/detail/inspection/inspection.hpp"

namespace perdure::admin {
namespace {

struct Hits {
  void add(Item item, std::string_view name, std::string_view text) {
    if (name.starts_with(text)) (name == text ? exact : others).push_back(std::move(item));
  }
  std::vector<Item> exact, others;
};

Task<Result<void>> searchKind(System& system, const KindView& kind, std::string prefix,
                              std::size_t limit, Hits& hits) {
  const Window window{{}, limit};
  PERDURE_TRY(const auto page, co_await listActors(system, kind.name, prefix, window));
  const Family family = familyOf(kind);
  for (const ActorRow& row : page.items) {
    // A run that was purged leaves its name behind.
    if (family != Family::Users && row.lastEvent == row.deletedUpTo) continue;
    Item item{family == Family::Workflow ? Subject::Run : Subject::Actor, row.kind, row.id};
    if (family == Family::Schedule) item = {Subject::Schedule, {}, row.id};
    hits.add(std::move(item), row.id, prefix);
  }
  co_return {};
}

Task<Result<void>> searchActors(System& system, std::string text, std::size_t limit, Hits& hits) {
  PERDURE_TRY(const auto kinds, co_await listKinds(system));
  for (const KindView& kind : kinds) {
    if (kind.spawned) {
      hits.add({Subject::Actor, {}, kind.name}, kind.name, text);
      continue;
    }
    PERDURE_CHECK(co_await searchKind(system, kind, text, limit, hits));
    if (!text.starts_with(kind.name + '/')) continue;
    const std::string id = text.substr(kind.name.size() + 1);
    PERDURE_CHECK(co_await searchKind(system, kind, id, limit, hits));
  }
  co_return {};
}

Task<Result<void>> searchNames(System& system, std::string text, Hits& hits) {
  PERDURE_TRY(const auto projections, co_await listProjections(system));
  for (const auto& each : projections)
    hits.add({Subject::Projection, {}, each.name}, each.name, text);
  PERDURE_TRY(const auto brokers, co_await listBrokers(system));
  for (const BrokerView& broker : brokers) {
    for (const queue::QueueStats& each : broker.stats.queues) {
      hits.add({Subject::DeadLetter, broker.name, each.name}, each.name, text);
    }
  }
  if (stored::isAtRest(system)) co_return {};
  PERDURE_TRY(const ClusterView cluster, co_await viewCluster(system));
  for (const NodeView& node : cluster.nodes) {
    if (!node.self) continue;
    for (const PeerView& peer : node.peers)
      hits.add({Subject::Peer, {}, peer.name}, peer.name, text);
  }
  co_return {};
}

}  // namespace

Task<Result<Page<Item>>> search(System& system, std::string text, std::size_t limit) {
  if (text.empty()) co_return fail(ErrorCode::Invalid, "give the text to search for");
  Hits hits;
  PERDURE_CHECK(co_await searchActors(system, text, limit, hits));
  PERDURE_CHECK(co_await searchNames(system, text, hits));
  const StuckQuery query{Subject::Delivery, {}, text, {}, static_cast<std::uint32_t>(limit)};
  const StuckPage deliveries = co_await findAllStuck(system, query);
  for (const Stuck& stuck : deliveries.items) hits.add(stuck.item, stuck.item.part, text);

  Page<Item> page{std::move(hits.exact)};
  page.items.insert(page.items.end(), hits.others.begin(), hits.others.end());
  page.items.resize(std::min(page.items.size(), limit));
  co_return page;
}

}  // namespace perdure::admin
