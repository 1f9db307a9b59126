#include "perdure/system/detail/node_runner.hpp"

#include <pthread.h>

#include <future>
#include <system_error>

#include "perdure/core/detail/logger.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/journal/open/open_journal.hpp"
#include "perdure/runtime/detail/driver.hpp"
#include "perdure/runtime/detail/native_platform.hpp"
#include "perdure/runtime/detail/offloaded.hpp"
#include "perdure/runtime/detail/scheduler.hpp"
#include "perdure/runtime/detail/unique_fd.hpp"
#include "perdure/system/detail/at_rest.hpp"
#include "perdure/system/detail/memory_budget.hpp"
#include "perdure/system/detail/node.hpp"

namespace perdure::detail {

NodeRunner::NodeRunner() = default;

NodeRunner::~NodeRunner() {
  if (node_ == nullptr) return;
  if (const bool running = !outcome_ && threads_.size() == node_->options().threads; running) {
    invariant(current.scheduler == nullptr, "a System cannot be destroyed on a scheduler's thread");
    invariant(!isInOffloadedWork(), "a System cannot be destroyed by work that it has offloaded");
    if (auto stopped = shutdown(node_->options().shutdownGrace); !stopped) {
      node_->logger().error(stopped.error().message);
    }
  }
  endThreads();
}

Result<std::unique_ptr<NodeRunner>> NodeRunner::start(Options options, JournalUse use) {
  if (use == JournalUse::AtRest) {
    PERDURE_GET(options, optionsAtRest(std::move(options)));
  }
  PERDURE_DO(checkOptions(options));
  if (current.scheduler != nullptr) {
    return fail(ErrorCode::Invalid, "starting a system would block this scheduler's thread");
  }
  reserveStandardDescriptors();
  std::size_t& budget = options.limits.memory;
  if (budget == 0) budget = defaultMemoryBudget(options.threads, usableMemory());
  try {
    std::unique_ptr<NodeRunner> runner(new NodeRunner);
    PERDURE_DO(runner->open(std::move(options), use));
    return runner;
  } catch (const std::system_error& error) {
    return fail(ErrorCode::Unavailable, std::string("cannot start a system: ") + error.what());
  }
}

std::unique_ptr<System> NodeRunner::systemOf(std::unique_ptr<NodeRunner> runner) {
  Node& node = runner->node();
  return std::unique_ptr<System>(new System(node, std::move(runner)));
}

Result<void> NodeRunner::open(Options options, JournalUse use) {
  const bool atRest = use == JournalUse::AtRest;
  auto logger = std::make_unique<Logger>(options.log, options.logLevel, [] {
    return Duration(std::chrono::steady_clock::now().time_since_epoch());
  });
  platform_ =
      makeNativePlatform(options.io, [&log = *logger](std::string_view why) { log.warning(why); });
  std::unique_ptr<Journal> journal;
  if (!options.journal.empty()) {
    PERDURE_GET(journal, openJournal(options.journal,
                                     {.maxBytes = options.maxJournalBytes,
                                      .oneScheduler = options.threads == 1,
                                      .readOnly = atRest,
                                      .yieldsToWriters = atRest,
                                      .access = options.journalAccess},
                                     *platform_, *logger));
  }
  node_ =
      std::make_unique<Node>(std::move(options), *platform_, std::move(logger), std::move(journal));
  node_->runner = this;
  for (unsigned index = 0; index < node_->options().threads; ++index) PERDURE_DO(addThread(index));
  if (atRest) node_->launch(followStore(*node_));
  return node_->system().blockOn(node_->start());
}

Result<void> NodeRunner::addThread(unsigned index) {
  std::promise<Result<void>> attached;
  auto outcome = attached.get_future();
  threads_.reserve(index + 1);
  std::thread thread([this, index, attached = std::move(attached)]() mutable {
    pthread_setname_np(pthread_self(), ("perdure-" + std::to_string(index)).c_str());
    auto driver = platform_->makeDriver();
    if (!driver) return attached.set_value(fail(std::move(driver).error()));
    Scheduler scheduler(*platform_, std::move(*driver));
    node_->attach(index, scheduler);
    attached.set_value({});
    scheduler.runUntil([this] { return ending_.load(); });
    node_->detach(index);
    scheduler.tick();  // for the tasks that were waiting for those actors
  });
  Result<void> result = outcome.get();
  if (result) {
    threads_.push_back(std::move(thread));
  } else {
    thread.join();
  }
  return result;
}

bool NodeRunner::isInOffloadedWork() const { return isOffloadedFrom(*platform_); }

Result<void> NodeRunner::shutdown(Duration grace) {
  const std::lock_guard lock(shutdownMutex_);
  if (!outcome_) {
    outcome_ = node_->system().blockOn(node_->shutdown(grace));
    endThreads();
  }
  return *outcome_;
}

void NodeRunner::endThreads() {
  ending_ = true;
  for (unsigned index = 0; index < threads_.size(); ++index) {
    node_->router()->port(index)->post([] {});
  }
  for (std::thread& thread : threads_) thread.join();
  threads_.clear();
  node_->closeJournal();
}

}  // namespace perdure::detail
