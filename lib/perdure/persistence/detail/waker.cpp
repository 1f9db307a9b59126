#include "perdure/persistence/detail/waker.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "perdure/actor/detail/exchange.hpp"
#include "perdure/core/detail/logger.hpp"
#include "perdure/persistence/detail/durable_shard.hpp"
#include "perdure/persistence/detail/timer_driver.hpp"
#include "perdure/runtime/sleep.hpp"
#include "perdure/runtime/when.hpp"

namespace perdure::detail {
namespace {

/// How many entities one read of the index wakes. It bounds the loads in flight after a restart.
constexpr std::size_t entriesPerPage = 512;
/// How long one page may hold back the next. An entity that takes longer is still loaded.
constexpr Duration pagePatience = std::chrono::milliseconds(250);
constexpr Duration indexRetry = std::chrono::seconds(1);

}  // namespace

Waker::Waker(DurableShard& shard, std::string kind)
    : Fiber(nullptr), shard_(shard), kind_(std::move(kind)), task_(walk()) {
  start(TaskAccess::handle(task_));
}

Timestamp Waker::now() const { return shard_.scheduler().platform().wallClock(); }

void Waker::wakeAt(Timestamp due) {
  if (due >= requested_) return;
  requested_ = due;
  changed_.wakeAll();
}

void Waker::rescan() {
  scan_ = Scan::Wanted;
  wakeAt(atOnce);
}

Task<Result<Timestamp>> Waker::wakePage() {
  if (scan_ == Scan::Wanted) scan_ = Scan::UnderWay;
  const Timestamp requested = std::exchange(requested_, never);
  if (cursor_ && requested <= cursor_->due) cursor_ = WakeEntry{requested, {}};
  PERDURE_TRY(auto page, co_await shard_.journal().wakeEntries(kind_, cursor_, entriesPerPage));

  const Timestamp time = now();
  Timestamp next = page.size() == entriesPerPage ? atOnce : never;
  std::vector<Task<Result<void>>> loads;
  for (WakeEntry& entry : page) {
    if (entry.due > time) {
      next = entry.due;
      break;
    }
    loads.push_back(request<void>(Envelope::Type::Wake,
                                  Target::make(shard_.router(), {}, kind_, entry.name), nullptr,
                                  pagePatience));
    cursor_ = std::move(entry);
  }
  co_await whenAll(std::move(loads));
  // Senders are due at once, and so come first in the index.
  if (scan_ == Scan::UnderWay && (next != atOnce || cursor_->due > atOnce)) scan_ = Scan::Done;
  co_return next;
}

Task<void> Waker::walk() {
  while (!shard_.closing()) {
    const auto next = co_await wakePage();
    if (!next && next.error().code == ErrorCode::Stopped) co_return;
    if (!next) {
      shard_.logger().warning(fmt::format("cannot find the entities of {} that have work to do: {}",
                                          kind_, next.error().message));
      co_await sleep(indexRetry);
      continue;
    }
    for (Timestamp due = std::min(*next, requested_); due > now();
         due = std::min(*next, requested_)) {
      if (due != never)
        shard_.scheduler().startTimer(*this, napUntil(due, shard_.scheduler().platform()));
      co_await changed_.wait("a durable timer");
    }
  }
}

}  // namespace perdure::detail
