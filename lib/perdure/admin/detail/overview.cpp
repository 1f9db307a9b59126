#include "perdure/admin/detail/overview.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "perdure/admin/detail/catalog.hpp"
#include "perdure/admin/detail/stored.hpp"
#include "perdure/admin/detail/stuck_work.hpp"
#include "perdure/journal/detail/connection_string.hpp"
#include "perdure/journal/detail/journal.hpp"
#include "perdure/json/detail/forms.hpp"
#include "perdure/system/detail/inspection/inspection.hpp"
#include "perdure/system/detail/node.hpp"

namespace perdure::admin {
namespace {

// The same as in the alerts of packaging/.
constexpr std::uint64_t storeWarningPercent = 80;
constexpr std::uint64_t memoryWarningPercent = 20;
constexpr double slowCommitMilliseconds = 100;

struct StuckWords {
  Subject subject;
  std::string_view one, many, advice;
};

constexpr auto stuckWords = std::to_array<StuckWords>({
    {Subject::Delivery, "delivery is stuck", "deliveries are stuck",
     "Read its reason. One that is retried goes through once its destination is mended; one that "
     "is held needs your decision."},
    {Subject::Timer, "timer is stuck", "timers are stuck",
     "Its handler fails, or its actor does not get to it. Mend that, or abandon it."},
    {Subject::Actor, "actor is not running", "actors are not running",
     "Read its reason, deploy a fix or restore its data, and restart it."},
    {Subject::Run, "run is stuck", "runs are stuck",
     "Mend what its step fails on, and then retry or resume it. Cancelling it runs its "
     "compensations."},
    {Subject::Projection, "projection is held up", "projections are held up",
     "Mend its handler or its database and retry, or skip the event."},
    {Subject::DeadLetter, "message is dead", "messages are dead",
     "Mend their receiver and requeue them, or discard them."},
    {Subject::Peer, "peer has another store", "peers have another store",
     "If it runs on the wrong store, put that right. If it was restored, make up for what it has "
     "lost, and accept its store."},
});

void addNodeFindings(std::vector<Finding>& findings, const NodeView& node) {
  const std::string name = node.name.empty() ? "This node" : "Node " + node.name;
  if (!node.problem.empty()) {
    findings.push_back({Health::Critical, fmt::format("{} does not answer: {}", name, node.problem),
                        "If it is down, the others take its partitions once its lease runs out. "
                        "If it is up, look for a handler that blocks, or a broken network."});
  }
  const NodeMetrics& metrics = node.metrics;
  if (100 * metrics.memoryBytes > memoryWarningPercent * metrics.memoryLimitBytes) {
    findings.push_back({Health::Warning,
                        fmt::format("{} has a backlog that takes {}% of its memory budget", name,
                                    100 * metrics.memoryBytes / metrics.memoryLimitBytes),
                        "One actor or peer is refused from about 25%. Find what falls behind, or "
                        "raise Limits::memory."});
  }
  for (const PeerView& peer : node.peers) {
    if (peer.connected || peer.reason.empty()) continue;
    findings.push_back(
        {Health::Warning,
         fmt::format("{} cannot reach the peer {}: {}", name, peer.name, peer.reason),
         "Deliveries to it wait, and go on by themselves once it is back."});
  }
}

void addStoreFindings(std::vector<Finding>& findings, const StoreView& store) {
  if (store.limitBytes == 0 || 100 * store.bytes < storeWarningPercent * store.limitBytes) return;
  const bool full = store.bytes >= store.limitBytes;
  findings.push_back(
      {full ? Health::Critical : Health::Warning,
       full ? "The store is full, and refuses writes"
            : fmt::format("The store is {}% full", 100 * store.bytes / store.limitBytes),
       "Delete events or purge entities, see that no projection holds deletion "
       "back, or restart with a larger maxJournalBytes."});
}

void addLoadFindings(std::vector<Finding>& findings, std::span<const Sample> recent) {
  double commits = 0;
  double milliseconds = 0;
  for (const Sample& sample : recent) {
    commits += sample.commitRate;
    milliseconds += sample.commitRate * sample.commitMilliseconds.value_or(0);
  }
  if (milliseconds > slowCommitMilliseconds * commits) {
    findings.push_back({Health::Warning,
                        fmt::format("Commits take {:.0f} ms", milliseconds / commits),
                        "Look at the disk or the database: every write waits for a commit."});
  }
  if (std::ranges::any_of(recent, [](const Sample& sample) { return sample.shedRate > 0; })) {
    findings.push_back({Health::Warning, "Requests are being shed for overload",
                        "Their callers get Unavailable, and nothing of them is stored. Find the "
                        "slow actor, or add threads or nodes."});
  }
}

StoreView storeOf(System& system) {
  const detail::Node& node = detail::Node::of(system);
  const std::shared_ptr<detail::Journal> journal = node.journal();
  if (journal == nullptr) return {};
  const std::string& address = node.options().journal;
  const detail::JournalStats stats = journal->stats();
  // The address of a database may hold a password.
  return {detail::isPostgresAddress(address) ? "PostgreSQL" : address,
          detail::toHex(journal->storeId()), journal->generation().number, stats.usedBytes,
          stored::isAtRest(system) ? 0 : stats.limitBytes};
}

}  // namespace

std::vector<Finding> findingsOf(const Overview& overview, std::span<const Sample> recent) {
  std::vector<Finding> findings;
  std::size_t held = 0;
  for (const NodeView& node : overview.cluster.nodes) {
    addNodeFindings(findings, node);
    held += node.partitions.size();
  }
  if (held < overview.cluster.partitionCount) {
    findings.push_back(
        {Health::Critical,
         fmt::format("{} of {} partitions have no node", overview.cluster.partitionCount - held,
                     overview.cluster.partitionCount),
         "Their actors wait. This passes within a lease, unless the nodes cannot "
         "reach the database."});
  }
  addStoreFindings(findings, overview.store);
  addLoadFindings(findings, recent);
  for (const StuckWords& words : stuckWords) {
    const auto stuck = std::ranges::find(overview.stuck, words.subject, &StuckCount::subject);
    if (stuck == overview.stuck.end()) continue;
    findings.push_back({Health::Warning,
                        fmt::format("{}{} {}", stuck->more ? "Over " : "", stuck->count,
                                    stuck->count == 1 ? words.one : words.many),
                        std::string(words.advice), words.subject});
  }
  std::ranges::stable_sort(findings, std::ranges::greater(), &Finding::health);
  return findings;
}

Task<Result<Overview>> overviewOf(System& system, const Sampler& sampler) {
  Overview overview{.time = wallClock(), .latest = sampler.latest(), .store = storeOf(system)};
  if (!stored::isAtRest(system)) {
    PERDURE_TRY(overview.cluster, co_await viewCluster(system));
  }
  for (const NodeView& node : overview.cluster.nodes) {
    overview.memoryBytes += node.metrics.memoryBytes;
    overview.memoryLimitBytes += node.metrics.memoryLimitBytes;
  }
  const StuckQuery countsOnly{.limit = 0};
  StuckPage stuck = co_await findAllStuck(system, countsOnly);
  overview.stuck = std::move(stuck.counts);
  overview.findings = findingsOf(overview, sampler.after(overview.time - std::chrono::seconds(30)));
  for (const std::string& gap : stuck.gaps) {
    overview.findings.push_back({Health::Warning, "More may be stuck: " + gap,
                                 "If this lasts, the program's log may say why."});
  }
  if (!overview.findings.empty()) overview.health = overview.findings[0].health;
  co_return overview;
}

}  // namespace perdure::admin
