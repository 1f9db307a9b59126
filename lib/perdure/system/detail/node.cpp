#include "perdure/system/detail/node.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/core/detail/logger.hpp"
#include "perdure/persistence/detail/durable_shard.hpp"
#include "perdure/runtime/detail/endpoint.hpp"
#include "perdure/runtime/sleep.hpp"
#include "perdure/system/detail/cluster/cluster.hpp"
#include "perdure/system/detail/inspection/inspector.hpp"
#include "perdure/system/detail/memory_budget.hpp"
#include "perdure/system/detail/node_runner.hpp"

namespace perdure::detail {
namespace {

constexpr unsigned maxThreads = 1024;
constexpr std::size_t leastMemoryPerThread = std::size_t{64} << 10;
/// At the end of a shutdown, the longest wait for the network, and again for giving up the lease.
constexpr Duration longestFinalWait = std::chrono::seconds(1);

class LaunchJob final : public Job, public Pooled {
 public:
  explicit LaunchJob(Task<void> task) : task_(std::move(task)) {}
  void run() override {
    const std::unique_ptr<LaunchJob> self(this);
    Scheduler::here().spawn(std::move(task_));
  }
  void drop() override { delete this; }

 private:
  Task<void> task_;
};

/// Shutting down is rare and looks at every thread, so it polls.
Task<bool> pollUntil(const std::function<bool()>& done, Duration limit) {
  constexpr Duration longestPause = std::chrono::milliseconds(10);
  Platform& platform = Scheduler::here().platform();
  const Duration began = platform.monotonic();
  for (Duration pause = std::chrono::microseconds(200); !done();
       pause = std::min(2 * pause, longestPause)) {
    if (platform.monotonic() - began >= limit) co_return false;
    co_await sleep(pause);
  }
  co_return true;
}

Task<void> awaitClosing(Channel<bool> channel) {
  const Result<bool> received = co_await channel.receive();
  if (received.error().code == ErrorCode::Cancelled) throw Cancelled();
}

Task<void> logFailure(Logger& logger, Task<Result<void>> admin) {
  const Result<void> served = co_await admin;
  if (!served) logger.error("the console has stopped: " + served.error().message);
}

/// A node on real threads has its budget already. Any other does not depend on the machine.
Options withBudget(Options options) {
  std::size_t& budget = options.limits.memory;
  if (budget == 0) budget = defaultMemoryBudget(options.threads, SIZE_MAX);
  return options;
}

void addJournalStats(Metrics& metrics, const JournalStats& stats) {
  metrics.commits = stats.commits;
  metrics.committedRecords = stats.records;
  metrics.commitTime = stats.commitTime;
  metrics.storeBytes = stats.usedBytes;
  metrics.storeLimitBytes = stats.limitBytes;
}

}  // namespace

Result<void> checkOptions(const Options& options) {
  const Limits& limits = options.limits;
  const ClusterOptions& cluster = options.cluster;
  const auto positive = [](Duration duration) { return duration > Duration::zero(); };
  const std::initializer_list<std::pair<bool, std::string_view>> rules{
      {options.threads >= 1 && options.threads <= maxThreads, "threads is 1 to 1024"},
      {limits.mailbox > 0, "limits.mailbox is at least 1"},
      {limits.recoveries > 0, "limits.recoveries is at least 1"},
      {limits.loadedEntities > 0, "limits.loadedEntities is at least 1"},
      {limits.memory == 0 || limits.memory >= options.threads * leastMemoryPerThread,
       "limits.memory is 0, or at least 64 KiB for each thread"},
      {positive(limits.overloadAfter), "limits.overloadAfter is positive"},
      {positive(limits.timeout), "limits.timeout is positive"},
      {positive(limits.unloadAfter), "limits.unloadAfter is positive"},
      {positive(limits.restartAfter) && limits.restartAfter <= limits.maxRestartAfter &&
           limits.maxRestartAfter <= std::chrono::years(1),
       "limits.restartAfter is positive and at most limits.maxRestartAfter, which is at most a "
       "year"},
      {cluster.lease >= std::chrono::milliseconds(100) && cluster.lease <= std::chrono::hours(1),
       "cluster.lease is 100 ms to an hour"},
      {positive(cluster.waitForOwner) && cluster.waitForOwner <= std::chrono::years(1),
       "cluster.waitForOwner is positive and at most a year"},
      {cluster.advertise.empty() ||
           (parseAddress(cluster.advertise) && !options.name.empty() && !options.listen.empty()),
       "cluster.advertise is \"host:port\" or \"unix:PATH\", and needs name and listen"},
  };
  for (const auto& [holds, rule] : rules) {
    if (!holds) return perdure::fail(ErrorCode::Invalid, fmt::format("Options::{}", rule));
  }
  return {};
}

Node::Node(Options options, Platform& platform, std::unique_ptr<Logger> logger,
           std::unique_ptr<Journal> journal)
    : options_(withBudget(std::move(options))),
      platform_(platform),
      started_(platform.wallClock()),
      logger_(std::move(logger)),
      system_(*this, nullptr),
      router_(std::make_shared<Router>(system_, options_.name, options_.limits, options_.threads,
                                       *logger_, options_.onDeadLetter)),
      shards_(options_.threads),
      journal_(std::move(journal)) {
  if (journal_ == nullptr) return;
  journal_->onStopped([this](Error error) { fail(std::move(error)); });
  if (journal_->leases() != nullptr) cluster_ = std::make_unique<Cluster>(*this, *journal_);
}

Node::~Node() {
  invariant(std::ranges::all_of(shards_, [](const auto& shard) { return shard == nullptr; }),
            "each shard is detached on its own thread before its node is destroyed");
  router_->close();
  closeJournal();
  stop_.close();
}

void Node::attach(unsigned index, Scheduler& scheduler) {
  const Scheduler::Entered entered(scheduler);
  shards_[index] = std::make_unique<DurableShard>(router_, index, scheduler, *logger_, journal());
  if (cluster_ != nullptr) cluster_->attach(*shards_[index]);
}

void Node::detach(unsigned index) {
  if (shards_[index] == nullptr) return;
  const Scheduler::Entered entered(shards_[index]->scheduler());
  if (index == 0) network_.stop();
  if (cluster_ != nullptr) cluster_->detach(index);
  shards_[index].reset();
}

Task<Result<void>> Node::start() {
  PERDURE_CHECK(co_await network_.start(*shards_[0], cluster_.get()));
  if (cluster_ != nullptr) {
    PERDURE_CHECK(inspection::hostInspectors(*router_));
    PERDURE_CHECK(co_await cluster_->start());
  }
  shards_[0]->startReaderMonitor();
  if (const AdminAddress& admin = options_.admin.listen; !admin.empty()) {
    PERDURE_TRY(Task<Result<void>> serving, co_await admin.starter()(system_));
    launch(logFailure(*logger_, std::move(serving)));
  }
  co_return {};
}

Task<void> Node::handOver(Duration limit) {
  LeaseManager& leaseManager = *cluster_->leaseManager();
  leaseManager.retire();
  const std::function<bool()> given = [&] {
    return !leaseManager.canHandOver() || !leaseManager.holdsAny();
  };
  co_await pollUntil(given, limit);
}

bool Node::isBusy() const {
  return router_->total(&Counters::queued) != 0 || router_->total(&Counters::handling) != 0 ||
         router_->total(&Counters::batches) != 0;
}

// Actors that were stopped at once would refuse what other actors still have to send them. So for
// up to half the grace the node hands its partitions over and lets the work in hand run out. Only
// then does it close its shards, wait for their actors and its last answers, and give up its lease.
Task<Result<void>> Node::shutdown(Duration grace) {
  requestStop();
  const Duration began = platform_.monotonic();
  const auto left = [&](Duration span) { return span - (platform_.monotonic() - began); };
  LeaseManager* leaseManager = cluster_ != nullptr ? cluster_->leaseManager() : nullptr;
  if (leaseManager != nullptr) co_await handOver(grace / 2);

  // The node must be idle at two looks in a row, with nothing handled between them, because a
  // message on its way between two threads is in no counter.
  std::int64_t handledWhenQuiet = -1;
  const std::function<bool()> quiet = [&] {
    const std::int64_t handled = isBusy() ? -1 : router_->total(&Counters::handled);
    return std::exchange(handledWhenQuiet, handled) == handled && handled != -1;
  };
  co_await pollUntil(quiet, left(grace / 2));

  for (unsigned index = 0; index < options_.threads; ++index) {
    onShard(index, [](DurableShard& shard) { shard.close(); });
  }
  const std::function<bool()> empty = [&] { return router_->total(&Counters::loaded) == 0; };
  const bool stopped = co_await pollUntil(empty, left(grace));
  // This wait is short, because the answer to a tell takes as long as another node's actor does.
  const std::function<bool()> sent = [&] {
    const bool relaying = leaseManager != nullptr && leaseManager->canHandOver() &&
                          router_->total(&Counters::relaying) != 0;
    return !relaying && !network_.isBusy();
  };
  co_await pollUntil(sent, std::min(longestFinalWait, left(grace)));
  if (leaseManager != nullptr) {
    leaseManager->leave();
    const std::function<bool()> gone = [&] { return leaseManager->hasLeft(); };
    co_await pollUntil(gone, std::min(longestFinalWait, left(grace)));
  }

  const std::lock_guard lock(mutex_);
  if (failure_) co_return perdure::fail(*failure_);
  if (stopped) co_return {};
  co_return perdure::fail(
      ErrorCode::TimedOut,
      fmt::format("{} actors had not stopped when the grace of {:g} s ran out",
                  router_->total(&Counters::loaded), std::chrono::duration<double>(grace).count()));
}

void Node::closeJournal() {
  std::shared_ptr<Journal> closed;  // destroyed outside the lock, as it may call `fail`
  const std::lock_guard lock(mutex_);
  if (journal_ != nullptr) addJournalStats(lastJournalMetrics_, journal_->stats());
  closed.swap(journal_);
}

std::shared_ptr<Journal> Node::journal() const {
  const std::lock_guard lock(mutex_);
  return journal_;
}

Result<std::shared_ptr<Journal>> Node::requireJournal() const {
  std::shared_ptr<Journal> open = journal();
  if (open == nullptr && !options_.journal.empty()) return perdure::fail(systemStopped());
  return detail::requireJournal(std::move(open));
}

Metrics Node::metrics() const {
  Metrics metrics;
  {
    const std::lock_guard lock(mutex_);
    metrics = lastJournalMetrics_;
    if (journal_ != nullptr) addJournalStats(metrics, journal_->stats());
  }
  const auto total = [&](Counter Counters::* counter) {
    return static_cast<std::uint64_t>(router_->total(counter));
  };
  metrics.loadedActors = total(&Counters::loaded);
  metrics.queuedMessages = total(&Counters::queued);
  metrics.handledMessages = total(&Counters::handled);
  metrics.deadLetters = router_->deadLetters();
  metrics.restarts = total(&Counters::restarts);
  metrics.failures = total(&Counters::failures);
  metrics.stalls = total(&Counters::stalls);
  metrics.shedMessages = total(&Counters::shed) + router_->shedInTransit();
  metrics.memoryBytes =
      total(&Counters::requestBytes) + total(&Counters::outboxBytes) + router_->bytesInTransit();
  metrics.memoryLimitBytes = options_.limits.memory;
  metrics.unsettledDeliveries = total(&Counters::unsettled);
  metrics.heldDeliveries = total(&Counters::held);
  metrics.unreadableMessages = total(&Counters::unreadable);
  metrics.changedPeers = network_.changedPeers();
  metrics.resends = total(&Counters::resends);
  metrics.duplicates = total(&Counters::duplicates);
  metrics.recoveries = total(&Counters::recoveries);
  metrics.recoveryTime = Duration(total(&Counters::recoveryNanoseconds));
  metrics.connections = network_.connections();
  if (cluster_ != nullptr) metrics.partitions = cluster_->servedPartitions();
  metrics.snapshots = total(&Counters::snapshots);
  metrics.rebuiltSnapshots = total(&Counters::rebuiltSnapshots);
  metrics.staleSnapshots = total(&Counters::staleSnapshots);
  metrics.readers = total(&Counters::readers);
  metrics.readerLag = total(&Counters::readerLag);
  if (const std::int64_t unread = router_->total(&Counters::oldestUnread); unread != 0) {
    const Timestamp time{Timestamp::duration(unread)};
    metrics.oldestUnread = std::max<Duration>(Duration::zero(), platform_.wallClock() - time);
  }
  for (unsigned index = 0; index < options_.threads; ++index) {
    const Counters& counters = router_->counters(index);
    const Timestamp oldest{Timestamp::duration(counters.oldestUnsettled.get())};
    if (oldest == Timestamp() || counters.unsettled.get() == 0) continue;
    metrics.oldestUnsettled =
        std::max<Duration>(metrics.oldestUnsettled, platform_.wallClock() - oldest);
  }
  return metrics;
}

void Node::launch(Task<void> task) { router_->port(0)->post(*new LaunchJob(std::move(task))); }

void Node::onShard(unsigned index, std::function<void(DurableShard&)> work) {
  router_->port(index)->post([work = std::move(work)] {
    if (Shard* shard = Shard::here()) work(static_cast<DurableShard&>(*shard));
  });
}

void Node::nudge(const std::function<bool(Address)>& appeared) {
  for (unsigned index = 0; index < options_.threads; ++index) {
    onShard(index, [appeared](DurableShard& shard) { shard.nudge(appeared); });
  }
}

void Node::spawned(const TargetPtr& target) {
  route(*new Envelope(Envelope::Type::Wake, target));
  nudge([target](Address address) { return address == target->address(); });
}

void Node::hosted(const std::string& kind, bool persistent) {
  if (persistent) onShard(0, [kind](DurableShard& shard) { shard.startWaking(kind); });
  nudge([kind](Address address) { return address.peer().empty() && address.key().kind() == kind; });
}

Task<void> Node::stopRequested() {
  stopAwaited_ = true;
  return stopping();
}

Task<void> Node::stopping() { return awaitClosing(stop_); }

void Node::requestStop() {
  stop_.close();
  if (runner != nullptr) runner->stopWanted.set();
}

void Node::fail(Error error) {
  {
    const std::lock_guard lock(mutex_);
    if (!failure_) failure_ = std::move(error);
  }
  requestStop();
}

}  // namespace perdure::detail
