#include "perdure/persistence/detail/reader_monitor.hpp"

#include <algorithm>
#include <utility>

#include "perdure/core/detail/logger.hpp"
#include "perdure/persistence/detail/deferred_deletion.hpp"
#include "perdure/persistence/detail/durable_shard.hpp"
#include "perdure/persistence/detail/reader_registry.hpp"
#include "perdure/runtime/sleep.hpp"

namespace perdure::detail {
namespace {

/// Each round takes a few reads for each reader.
constexpr Duration pauseBetweenRounds = std::chrono::seconds(5);

}  // namespace

ReaderMonitor::ReaderMonitor(DurableShard& shard) : Fiber(nullptr), shard_(shard), task_(watch()) {
  start(TaskAccess::handle(task_));
}

void ReaderMonitor::wake(const std::weak_ptr<Router>& router) {
  const std::shared_ptr<Router> open = router.lock();
  if (open == nullptr) return;
  open->port(0)->post([] {
    auto* shard = static_cast<DurableShard*>(Shard::here());
    ReaderMonitor* monitor = shard != nullptr ? shard->readerMonitor() : nullptr;
    if (monitor == nullptr) return;
    monitor->wanted_ = true;
    monitor->woken_.wakeAll();
  });
}

Task<Result<bool>> ReaderMonitor::measure() {
  PERDURE_TRY(const auto readers, co_await statusOfReaders(shard_.journal()));
  std::uint64_t lag = 0;
  Timestamp oldest = never;
  for (const ReaderStatus& reader : readers) {
    lag = std::max(lag, reader.behind);
    oldest = std::min(oldest, reader.oldestUnread.value_or(never));
  }
  Counters& counters = shard_.counters();
  counters.readers.set(static_cast<std::int64_t>(readers.size()));
  counters.readerLag.set(static_cast<std::int64_t>(lag));
  counters.oldestUnread.set(oldest != never ? oldest.time_since_epoch().count() : 0);
  co_return !readers.empty();
}

void ReaderMonitor::report(const Error& error) const {
  // A store that is away, or a partition that moves, is reported by others.
  const bool passing = error.code == ErrorCode::Unavailable || error.code == ErrorCode::Fenced ||
                       error.code == ErrorCode::OutcomeUnknown;
  shard_.logger().log(passing ? LogLevel::Debug : LogLevel::Warning,
                      "cannot keep up with the registered readers: " + error.message);
}

Task<void> ReaderMonitor::watch() {
  while (!shard_.closing()) {
    // Another node may register a reader, or die with deletions deferred.
    const bool readOnly = shard_.journal().isReadOnly();
    wanted_ = readOnly || shard_.journal().leases() != nullptr;
    const Result<bool> anyReader = co_await measure();
    Result<bool> anyDeferred = false;
    if (!readOnly) anyDeferred = co_await catchUpDeletions(shard_.journal());
    for (const Result<bool>* found : {&anyReader, &std::as_const(anyDeferred)}) {
      if (!*found && found->error().code == ErrorCode::Stopped) co_return;
      if (!*found) report(found->error());
      wanted_ = wanted_ || found->value_or(true);
    }
    while (!wanted_) co_await woken_.wait("a reader to register");
    co_await sleep(pauseBetweenRounds);
  }
}

}  // namespace perdure::detail
