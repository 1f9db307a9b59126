#include "perdure/admin/detail/actor_views.hpp"

#include <fmt/format.h>

#include "perdure/admin/detail/catalog.hpp"
#include "perdure/admin/detail/stored.hpp"
#include "perdure/admin/detail/verbs.hpp"
#include "perdure/core/detail/text.hpp"
#include "perdure/projection/detail/projector.hpp"
#include "perdure/projection/projection.hpp"
#include "perdure/runtime/timeout.hpp"
#include "perdure/runtime/when.hpp"
#include "perdure/system/detail/inspection/inspection.hpp"

namespace perdure::admin {
namespace {

Task<BrokerView> viewBroker(System& system, std::string name) {
  Result<queue::Stats> stats;
  if (const Result<queue::Broker> broker = brokerAt(system, name)) {
    stats = co_await broker->withTimeout(patience).ask<queue::GetStats>();
  } else {
    stats = co_await stored::queueStats(system, name);
  }
  BrokerView view{name};
  stats ? void(view.stats = std::move(*stats)) : void(view.problem = stats.error().message);
  co_return view;
}

/// The journal knows a projection only as of its last checkpoint.
Task<projection::Status> refreshed(System& system, projection::Status listed) {
  if (familyOf(system, {}, projection::detail::actorNameOf(listed.name)) != Family::Projection) {
    listed.live.phase = projection::Phase::Stopped;
    listed.live.problem.reset();
    if (listed.live.oldestUnread) {
      listed.live.problem.emplace().since = *listed.live.oldestUnread;
      listed.live.problem->reason =
          "the program does not start it, and deletion waits for it: start it, or drop its reader";
    }
    co_return listed;
  }
  const projection::Projection running(system, listed.name);
  Result<projection::Status> status = co_await running.withTimeout(patience).status();
  if (!status) co_return listed;
  if (status->live.lag != 0) status->live.oldestUnread = listed.live.oldestUnread;
  co_return std::move(*status);
}

/// Does not split a character of UTF-8, which would turn all of the text into bytes.
void cutAt(std::string& text, std::size_t size) {
  if (text.size() <= size) return;
  for (int back = 0; back < 3 && (static_cast<unsigned char>(text[size]) & 0xC0U) == 0x80; ++back) {
    --size;
  }
  text.replace(size, std::string::npos, fmt::format("... ({} bytes in all)", text.size()));
}

}  // namespace

Task<Result<Page<KindView>>> pageOfKinds(System& system, Window window) {
  PERDURE_TRY(auto kinds, co_await listKinds(system));
  co_return pageWithin(std::move(kinds), window,
                       [](const KindView& kind) { return (kind.spawned ? "1" : "0") + kind.name; });
}

Task<Result<Page<ActorRow>>> listActors(System& system, std::string kind, std::string prefix,
                                        Window window) {
  if (!hasJournal(system)) co_return Page<ActorRow>();
  PERDURE_TRY(auto rows,
              co_await stored::actors(system, kind, prefix, window.after, window.limit + 1));
  co_return pageOf(std::move(rows), window.limit, [](const ActorRow& row) { return row.id; });
}

Task<Result<ActorView>> showActor(System& system, std::string kind, std::string id) {
  if (stored::isAtRest(system)) co_return co_await stored::actor(system, kind, id);
  Result<ActorView> live = co_await timeout(patience, viewActor(system, kind, id));
  if (!hasJournal(system) || (live && (!live->persistent || !live->state.empty()))) co_return live;
  Result<ActorView> kept = co_await stored::actor(system, kind, id);
  if (!kept) co_return live ? live : kept;
  if (!live) {
    kept->reason = live.error().message;
    co_return kept;
  }
  if (live->phase == ActorPhase::Running) {
    live->state = std::move(kept->state);
    live->stateAt = kept->stateAt;
    co_return live;
  }
  kept->phase = live->phase;
  kept->node = live->node;
  kept->reason = live->reason;
  kept->restarts = live->restarts;
  kept->queuedMessages = live->queuedMessages;
  co_return kept;
}

Task<Result<Page<EventView>>> listEvents(System& system, std::string kind, std::string id,
                                         std::uint64_t before, std::size_t limit) {
  Page<EventView> page;
  if (!hasJournal(system)) co_return page;
  Result<std::vector<EventView>> events = co_await stored::events(system, kind, id, before, limit);
  // An actor can run, and fail, before it has stored anything.
  if (!events && events.error().code == ErrorCode::NotFound) co_return page;
  PERDURE_TRY(page.items, std::move(events));
  if (page.items.empty()) co_return page;
  const std::uint64_t oldest = page.items.back().number;
  PERDURE_TRY(const auto earlier, co_await stored::events(system, kind, id, oldest, 1));
  if (!earlier.empty()) page.next = std::to_string(oldest);
  co_return page;
}

Task<Result<DeliveryTrace>> traceDelivery(System& system, Item item) {
  PERDURE_TRY(DeliveryTrace trace, co_await stored::delivery(system, item));
  if (!stored::isAtRest(system)) {
    // Attempts, errors and the holds of a restore are only in the sender's memory.
    const Result<ActorView> sender =
        co_await timeout(patience, viewActor(system, item.kind, item.id));
    if (sender) {
      const auto live = std::ranges::find(sender->deliveries, item.part, &DeliveryView::id);
      if (live != sender->deliveries.end()) {
        AnyValue message = std::move(trace.delivery.message);
        trace.delivery = *live;
        trace.delivery.message = std::move(message);
      }
    }
  }
  trace.verbs = verbsFor(trace.delivery.state);
  co_return trace;
}

Result<queue::Broker> brokerAt(System& system, const std::string& name) {
  if (familyOf(system, {}, name) == Family::Broker) {
    return system.remote<queue::Protocol>("/" + name);
  }
  return fail(ErrorCode::NotFound,
              fmt::format("this program has no broker '{}'", detail::printable(name)));
}

Task<Result<std::vector<BrokerView>>> listBrokers(System& system) {
  std::vector<KindView> kinds = hostedKinds(system);
  if (stored::isAtRest(system)) {
    PERDURE_TRY(kinds, co_await listKinds(system));
  }
  std::vector<Task<BrokerView>> asking;
  for (const KindView& kind : kinds) {
    if (familyOf(kind) == Family::Broker) asking.push_back(viewBroker(system, kind.name));
  }
  co_return co_await whenAll(std::move(asking));
}

Task<Result<std::vector<queue::DeadLetter>>> readDeadLetters(System& system, std::string broker,
                                                             queue::ListDead which) {
  if (stored::isAtRest(system)) co_return co_await stored::deadLetters(system, broker, which);
  PERDURE_TRY(const queue::Broker running, brokerAt(system, broker));
  co_return co_await running.withTimeout(patience).ask(which);
}

Task<Result<Page<queue::DeadLetter>>> listDeadLetters(System& system, std::string broker,
                                                      queue::ListDead which) {
  Page<queue::DeadLetter> page;
  PERDURE_TRY(page.items, co_await readDeadLetters(system, broker, which));
  if (page.items.empty()) co_return page;
  for (queue::DeadLetter& letter : page.items) cutAt(letter.body, maxListedSize);
  which.after = page.items.back().position;
  which.limit = 1;
  PERDURE_TRY(const auto later, co_await readDeadLetters(system, broker, which));
  if (!later.empty()) page.next = std::to_string(which.after);
  co_return page;
}

Task<Result<std::vector<projection::Status>>> listProjections(System& system) {
  if (!hasJournal(system)) co_return std::vector<projection::Status>();
  PERDURE_TRY(auto listed, co_await projection::list(system));
  if (stored::isAtRest(system)) co_return listed;
  std::vector<Task<projection::Status>> asking;
  asking.reserve(listed.size());
  for (projection::Status& each : listed) asking.push_back(refreshed(system, std::move(each)));
  co_return co_await whenAll(std::move(asking));
}

}  // namespace perdure::admin
