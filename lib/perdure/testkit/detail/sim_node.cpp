#include "perdure/testkit/detail/sim_node.hpp"

#include <fmt/format.h>

#include <array>
#include <limits>

#include "perdure/core/detail/logger.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/journal/embedded/block_journal.hpp"
#include "perdure/runtime/sleep.hpp"
#include "perdure/system/detail/node.hpp"

namespace perdure::detail {
namespace {

constexpr std::string_view diskWriter = "journal-writer";
constexpr std::array<std::string_view, 2> diskWriters{diskWriter, "journal-log"};
constexpr std::string_view diskReader = "journal-reader";
constexpr std::uint64_t endlessDisk = std::numeric_limits<std::uint64_t>::max();

std::string_view inWords(CommitFate fate) {
  static constexpr std::array<std::string_view, 6> words{"lands",
                                                         "fails",
                                                         "lands, but its outcome is unknown",
                                                         "is lost, and its outcome is unknown",
                                                         "is lost in an I/O error",
                                                         "lands, but ends in an I/O error"};
  return words[static_cast<std::size_t>(fate)];
}

}  // namespace

SimNode::SimNode(SimWorld& world, Options options, App app, const Peers& peers)
    : openJournal([this](Logger& logger) { return openOwnDisk(logger); }),
      clock_(world.clock()),
      machine_(world.addMachine(options.name)),
      options_(std::move(options)),
      app_(std::move(app)),
      peers_(peers),
      disk_(options_.journal, clock_.random().next()) {
  disk_.onCommit([this] { return commit(); });
}

SimNode::~SimNode() {
  if (running()) end(false);
}

// The block store's sizes are small, and differ in each life, so that a short test meets
// checkpoints and reclamation, and windows of the commit log that fill.
Result<std::unique_ptr<Journal>> SimNode::openOwnDisk(Logger& logger) {
  const auto someSize = [&](std::size_t least, unsigned doublings) {
    return least << clock_.random().below(doublings + 1);
  };
  const BlockJournalOptions options{.maxBytes = options_.maxJournalBytes,
                                    .blockSize = someSize(256, 7),
                                    .checkpointBytes = someSize(512, 8),
                                    .checkpointHeads = someSize(2, 6),
                                    .sliceBytes = someSize(128, 8),
                                    .reclaimSlack = someSize(256, 8),
                                    .logWindowBytes = someSize(512, 8),
                                    .logApplyDelay = std::chrono::milliseconds(someSize(1, 6)),
                                    .oneScheduler = options_.threads == 1};
  disk_.setCapacity(endlessDisk);
  PERDURE_GET(std::unique_ptr<Journal> journal,
              openBlockJournal(disk_.connect(), options, machine_, logger));
  if (diskFull_) disk_.setCapacity(disk_.usedBytes());
  return journal;
}

std::unique_ptr<Logger> SimNode::makeLogger() {
  const auto sink = [this](LogLevel level, std::string_view line) {
    machine_.note(std::string(line));
    if (options_.log && level >= options_.logLevel) options_.log(level, line);
  };
  // A clock that races keeps the logger from dropping lines, which would leave holes in the trace.
  const auto racing = [now = Duration()]() mutable { return now += std::chrono::seconds(1); };
  return std::make_unique<Logger>(sink, LogLevel::Debug, racing);
}

void SimNode::restart() {
  crash();
  machine_.note("starts");
  ++life_;
  started_ = stopping_ = false;
  startError_.reset();
  appResult_.reset();
  shutdownResult_.reset();

  Options options = options_;
  options.peers.insert(peers_.begin(), peers_.end());
  options.peers.erase(options.name);
  auto logger = makeLogger();
  auto journal = openJournal(*logger);
  if (!journal) {
    startError_ = std::move(journal).error();
    return machine_.note("cannot start: " + toString(*startError_));
  }
  node_ =
      std::make_unique<Node>(std::move(options), machine_, std::move(logger), std::move(*journal));
  for (unsigned index = 0; index < options_.threads; ++index) {
    node_->attach(index, *schedulers_.emplace_back(&machine_.addScheduler()));
  }
  schedulers_.front()->spawn(live());
}

Task<Result<void>> SimNode::callApp() {
  try {
    co_return co_await app_(node_->system());
  } catch (...) {
    co_return fail(errorOf(std::current_exception()));
  }
}

Task<void> SimNode::live() {
  const Result<void> started = co_await node_->start();
  if (!started) {
    startError_ = started.error();
    machine_.note("cannot start: " + toString(*startError_));
    co_return soon([this] { exit(); });
  }
  started_ = true;
  appResult_ = co_await callApp();
  if (!*appResult_) machine_.note("the App failed: " + toString(appResult_->error()));
}

void SimNode::soon(std::function<void()> event) {
  clock_.after({}, [this, life = life_, event = std::move(event)] {
    if (life == life_ && running()) event();
  });
}

void SimNode::crash(bool silently) {
  if (!running()) return;
  machine_.note(silently ? "loses power" : "crashes");
  end(silently);
}

void SimNode::end(bool silently) {
  silently ? disk_.crash() : disk_.kill();
  machine_.crash(silently, [this] {
    for (unsigned index = 0; index < options_.threads; ++index) node_->detach(index);
  });
  schedulers_.clear();
  node_.reset();
  planned_.clear();
  for (const std::string_view writer : diskWriters) machine_.speedOf(writer).held = false;
}

void SimNode::beginShutdown(Duration grace) {
  if (!running() || std::exchange(stopping_, true)) return;
  machine_.note("begins to shut down");
  schedulers_.front()->spawn(shutDown(grace));
}

// Stops the node as `perdure::run` does after a signal.
Task<void> SimNode::shutDown(Duration grace) {
  constexpr int looks = 32;
  node_->requestStop();
  // A start can wait for a whole lease, however short the grace is.
  while (!started_) co_await sleep(std::max<Duration>(grace / looks, std::chrono::milliseconds(1)));
  for (int look = 0; look < looks && node_->stopIsAwaited() && !appResult_; ++look) {
    co_await sleep(grace / looks);
  }
  shutdownResult_ = co_await node_->shutdown(grace);
  soon([this] { exit(); });
}

void SimNode::exit() {
  machine_.note("exits");
  const std::vector<Scheduler*> schedulers = std::exchange(schedulers_, {});
  for (unsigned index = 0; index < schedulers.size(); ++index) {
    node_->detach(index);
    schedulers[index]->tick();
    schedulers[index]->close();
  }
  node_->closeJournal();
  end(false);
}

void SimNode::pause() {
  if (!running()) return;
  machine_.note("is paused");
  machine_.pause();
}

void SimNode::resume() {
  if (!running()) return;
  machine_.note("resumes");
  machine_.resume();
}

void SimNode::jumpClock(Duration by) {
  machine_.note("the wall clock jumps by " + inSeconds(by));
  machine_.jumpWallClock(by);
}

void SimNode::replaceDisk(const DiskImage* image) {
  crash();
  machine_.note(image != nullptr ? "is restored from a backup" : "gets an empty disk");
  disk_.replace(image);
}

void SimNode::meet(const std::string& peer) {
  if (!running() || options_.peers.contains(peer)) return;
  const Result<void> met = node_->network().setPeer(peer, peers_.at(peer));
  if (!met) machine_.note(met.error().message);
}

void SimNode::holdCommits(bool held) {
  machine_.note(held ? "commits are held" : "commits are released");
  for (const std::string_view writer : diskWriters) machine_.speedOf(writer).held = held;
}

void SimNode::planCommit(CommitFate fate, bool thenCrash) { planned_.push_back({fate, thenCrash}); }

void SimNode::planAwaitedCommit(CommitFate fate) { planned_.push_back({fate, false, true}); }

void SimNode::setDiskFull(bool full) {
  machine_.note(full ? "the disk is full" : "the disk has room");
  diskFull_ = full;
  disk_.setCapacity(full ? disk_.usedBytes() : endlessDisk);
}

void SimNode::setDiskDelay(Duration commits, Duration reads) {
  machine_.note(fmt::format("the disk adds {} to a commit and {} to a read", inSeconds(commits),
                            inSeconds(reads)));
  for (const std::string_view writer : diskWriters) machine_.speedOf(writer).slowness = commits;
  machine_.speedOf(diskReader).slowness = reads;
}

CommitFate SimNode::commit() {
  if (schedulers_.empty()) return CommitFate::Ok;
  // While the disk syncs, actors make the writes that will follow this commit's.
  clock_.runSchedulersFor(clock_.upTo(machine_.speedOf(diskWriter).latency));
  PlannedCommit plan{CommitFate::Ok, false};
  if (!planned_.empty() && (!planned_.front().onlyAwaited || disk_.commitIsAwaited())) {
    plan = planned_.front();
    planned_.pop_front();
  }
  if (atAwaitedCommit && disk_.commitIsAwaited()) {
    if (const std::optional<CommitFate> fatal = atAwaitedCommit()) plan = {*fatal, true};
  }
  const bool mayNotFit = diskFull_ && plan.fate == CommitFate::Ok;
  machine_.note(fmt::format("a commit {}", mayNotFit ? "lands if it fits" : inWords(plan.fate)));
  if (plan.thenCrash) {
    machine_.pause();
    soon([this] { crash(clock_.oneIn(2)); });
  }
  return plan.fate;
}

}  // namespace perdure::detail
