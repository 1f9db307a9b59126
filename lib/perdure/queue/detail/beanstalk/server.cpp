#include "perdure/queue/detail/beanstalk/server.hpp"

#include <algorithm>

#include "perdure/queue/detail/beanstalk/connection.hpp"
#include "perdure/queue/detail/time_slice.hpp"
#include "perdure/runtime/sleep.hpp"
#include "perdure/runtime/task_group.hpp"

namespace perdure::queue::detail::beanstalk {

using namespace std::chrono_literals;

Task<void> Server::start() {
  const auto& backlog = state_.engine.backlog();
  for (IndexEntry next; backlog.timetable().lowerBound(next) != nullptr;) {
    Ids orphans;
    std::size_t seen = 0;
    backlog.timetable().forEachFrom(next, [&](IndexEntry entry) {
      if (backlog.job(entry.id)->state == JobState::Leased && backlog.jobHistory(entry.id).tied)
        orphans.push_back(entry.id);
      next = {entry.rank, entry.id + 1};
      return ++seen < maxBatch;
    });
    state_.engine.giveBack(std::move(orphans), Cause::Disconnected);
    co_await yield();
  }
  if (!state_.engine.options().beanstalk.listen.empty()) co_await tryToListen();
}

Task<Result<void>> Server::run() {
  if (state_.engine.options().beanstalk.listen.empty()) co_return {};
  TaskGroup tasks;
  tasks.spawn(endPauses());
  tasks.spawn(accept(tasks));
  co_return co_await tasks.join();
}

Task<Result<void>> Server::accept(TaskGroup& connections) {
  for (std::string told; !listener_;) {
    const BrokerContext& context = state_.engine.context();
    if (address_.error().code == ErrorCode::Cancelled) co_return fail(address_.error());
    if (told != address_.error().message) {
      told = address_.error().message;
      context.log(LogLevel::Warning,
                  "the queue does not serve beanstalk, and keeps trying: " + told);
    }
    co_await sleep(1s);
    co_await tryToListen();
    if (listener_) context.log(LogLevel::Info, "the queue now serves beanstalk on " + *address_);
  }
  // Held here so that the port is free as soon as the broker stops.
  Listener listener = std::move(*listener_);
  for (;;) {
    PERDURE_TRY(auto socket, co_await listener.accept());
    connections.spawn(serveConnection(state_, std::move(socket)));
  }
}

Task<void> Server::tryToListen() {
  const auto& options = state_.engine.options().beanstalk;
  auto listener = co_await listen(options.listen);
  if (!listener) {
    address_ = fail(listener.error());
  } else if (!listener->loopbackOnly() && !options.insecure) {
    address_ =
        fail(ErrorCode::Invalid,
             "the beanstalk protocol has no authentication, and other machines can reach " +
                 listener->address() + ": use a loopback address, or allow it with \"insecure\"");
  } else if (const auto shared = listener->setMode(options.socketMode); !shared) {
    address_ = fail(shared.error());
  } else {
    address_ = listener->address();
    listener_.emplace(std::move(*listener));
  }
}

Task<Result<void>> Server::endPauses() {
  for (;;) {
    for (TimeSlice slice; state_.tubes.nextResumption() <= state_.engine.now();) {
      state_.engine.serveWaiters(state_.tubes.resumeNext());
      if (slice.usedUp()) co_await slice.renew();
    }
    const auto next = state_.tubes.nextResumption();
    std::optional<Duration> pause;
    if (next != Timestamp::max()) pause = std::min<Duration>(next - state_.engine.now(), 1s);
    PERDURE_CHECK(co_await state_.pauses.wait(pause));
  }
}

}  // namespace perdure::queue::detail::beanstalk
