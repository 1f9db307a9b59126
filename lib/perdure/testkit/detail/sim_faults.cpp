#include "perdure/testkit/detail/sim_faults.hpp"

#include <algorithm>
#include <array>
#include <initializer_list>

namespace perdure::detail {

using namespace std::chrono_literals;

void FaultInjector::start(const Faults& faults) {
  stop();
  using Self = FaultInjector;
  // A fault that is always there hides the bugs that need its absence, so weights may be zero.
  const auto allow = [&](bool allowed, std::initializer_list<Fault> kinds) {
    if (!allowed) return;
    for (const Fault kind : kinds) mixture_.insert(mixture_.end(), clock_.random().below(4), kind);
  };
  while (mixture_.empty()) {
    if (!(faults.crashes || faults.disk || faults.network || faults.clock || faults.pauses)) return;
    allow(faults.crashes, {&Self::crash, &Self::crashAtCommit, &Self::shutDown});
    allow(faults.disk, {&Self::failCommits, &Self::failCommits, &Self::slowDisk, &Self::fillDisk});
    allow(faults.clock, {&Self::jumpClock});
    allow(faults.pauses, {&Self::pause, &Self::stallThread});
    allow(faults.network, {&Self::partition, &Self::resetConnection, &Self::silenceConnection,
                           &Self::degradeNetwork});
  }
  every_ = std::max<Duration>(faults.every, 1us);
  planNext();
}

void FaultInjector::stop() {
  ++round_;
  mixture_.clear();
  while (!mends_.empty()) mends_.extract(mends_.begin()).mapped()();
}

void FaultInjector::planNext() {
  const Duration delay(clock_.random().below(2 * every_.count()));
  clock_.after(delay, [this, round = round_] {
    if (round != round_) return;
    planNext();
    if (nodes_.empty()) return;
    SimNode& node = nodes_[clock_.random().below(nodes_.size())];
    if (node.running()) (this->*mixture_[clock_.random().below(mixture_.size())])(node);
  });
}

// Mostly short, so that work gets done between faults; now and then long enough for timeouts.
Duration FaultInjector::aWhile() {
  return clock_.upTo(clock_.oneIn(16) ? std::max<Duration>(40s, every_) : 8 * every_);
}

void FaultInjector::mendLater(std::function<void()> mend) {
  mends_.emplace(++lastMend_, std::move(mend));
  clock_.after(aWhile(), [this, key = lastMend_] {
    if (const auto due = mends_.extract(key)) due.mapped()();
  });
}

void FaultInjector::restartLater(SimNode& node) {
  mendLater([&node, life = node.life()] {
    if (node.life() == life) node.restart();
  });
}

void FaultInjector::crash(SimNode& node) {
  node.crash(clock_.oneIn(2));
  restartLater(node);
}

void FaultInjector::crashAtCommit(SimNode& node) {
  static constexpr std::array fates{CommitFate::Ok, CommitFate::FailBeforeLanding,
                                    CommitFate::Fatal, CommitFate::FatalAfterLanding};
  const CommitFate fate = fates[clock_.random().below(fates.size())];
  // After an I/O error the process lingers, so that its handling is tested too.
  node.planCommit(fate, fate == CommitFate::Ok || fate == CommitFate::FailBeforeLanding);
  restartLater(node);
}

void FaultInjector::shutDown(SimNode& node) {
  node.beginShutdown(aWhile());
  restartLater(node);
}

void FaultInjector::failCommits(SimNode& node) {
  static constexpr std::array fates{CommitFate::FailBeforeLanding, CommitFate::FailAfterLanding,
                                    CommitFate::UnknownNotLanded};
  do {
    node.planCommit(fates[clock_.random().below(fates.size())]);
  } while (clock_.oneIn(3));
  mends_.emplace(++lastMend_, [&node] { node.forgetPlannedCommits(); });
}

void FaultInjector::slowDisk(SimNode& node) {
  // One draw to a statement, as compilers evaluate arguments in different orders.
  const Duration read = clock_.oneIn(3) ? 0s : aWhile() / 4;
  const Duration commit = clock_.oneIn(3) ? 0s : aWhile() / 4;
  node.setDiskDelay(commit, read);
  mendLater([&node] { node.setDiskDelay(0s, 0s); });
}

void FaultInjector::fillDisk(SimNode& node) {
  node.setDiskFull(true);
  mendLater([&node] { node.setDiskFull(false); });
}

void FaultInjector::jumpClock(SimNode& node) {
  const Duration size = clock_.upTo(clock_.oneIn(4) ? 48h : 1min);
  const Duration by = clock_.oneIn(2) ? size : -size;
  node.jumpClock(by);
  mendLater([&node, by] { node.jumpClock(-by); });
}

void FaultInjector::pause(SimNode& node) {
  node.pause();
  mendLater([&node] { node.resume(); });
}

void FaultInjector::stallThread(SimNode& node) {
  node.machine().note("one thread stalls");
  node.machine().stallAScheduler(clock_.upTo(4 * every_));
}

void FaultInjector::partition(SimNode& node) {
  SimNode& other = nodes_[clock_.random().below(nodes_.size())];
  if (&other == &node) return;
  network_.partition(node.machine().id(), other.machine().id());
  mendLater([this] { network_.heal(); });
}

void FaultInjector::resetConnection(SimNode&) { network_.resetAConnection(); }

void FaultInjector::silenceConnection(SimNode&) { network_.blackHoleAConnection(); }

void FaultInjector::degradeNetwork(SimNode&) {
  if (std::exchange(networkDegraded_, true)) return;
  clock_.note("network", "is slow and loses packets");
  mendLater([this, usual = network_.conditions] {
    clock_.note("network", "is fast again");
    network_.conditions = usual;
    networkDegraded_ = false;
  });
  network_.conditions = {.latency = clock_.upTo(1s), .lossOneIn = 4U << clock_.random().below(4)};
}

}  // namespace perdure::detail
