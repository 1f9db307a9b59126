#include "perdure/queue/broker.hpp"

#include <algorithm>
#include <optional>
#include <type_traits>
#include <utility>

#include "perdure/queue/detail/beanstalk/server.hpp"
#include "perdure/queue/detail/engine.hpp"
#include "perdure/queue/detail/hosting_actor.hpp"
#include "perdure/queue/detail/validation.hpp"
#include "perdure/system/system.hpp"

namespace perdure::queue::detail {
namespace {

/// Of receivers, and of senders.
constexpr std::size_t maxWaiters = 100'000;
/// A long wait looks this often whether its asker is still there.
constexpr Duration abandonmentCheck = std::chrono::seconds(10);

/// Messages that have been leased and are on their way to a receiver.
struct Handout {
  std::vector<Received> messages;
  ContentBatch contentBatch;
};

/// Moves the contents of a complete content batch into `messages`.
template <class T>
std::vector<T> unpack(std::vector<T> messages, ContentBatch& contentBatch) {
  for (std::size_t i = 0; i < messages.size(); ++i) {
    auto& content = contentBatch.contents()[i];
    messages[i].body = std::move(content.body);
    messages[i].key = std::move(content.key);
    messages[i].sentAt = content.sentAt;
    if constexpr (std::is_same_v<T, DeadLetter>)
      messages[i].damaged = contentBatch.lost(content.id);
  }
  return messages;
}

/// Answers the native protocol. No handler waits: each decides, starts its write and returns, and
/// the output gate holds its answer until that write is durable.
class BrokerActor final : public HostingActor {
 public:
  explicit BrokerActor(BrokerOptions options) : options_(std::move(options)) {}

  Task<Result<void>> onStart() override {
    engine_.emplace(*this, options_);
    beanstalk_.emplace(*engine_, random());
    co_await beanstalk_->start();
    background(engine_->keepTime());
    background(engine_->compactor().run());
    background(beanstalk_->run());
    co_return {};
  }

  Task<Result<std::uint64_t>> handle(Enqueue request) {
    Send send{.queue = std::move(request.queue)};
    send.messages.push_back(
        {std::move(request.body), std::move(request.key), request.priority, request.delay});
    if (auto checked = check(send); !checked) {
      // Any other error would be delivered again for ever.
      if (deliveryId()) checked.error().code = ErrorCode::Rejected;
      co_return fail(checked.error());
    }
    PERDURE_TRY(const auto accepted, store(std::move(send)));
    co_return accepted.firstId;
  }

  Task<Result<Accepted>> handle(Send request) {
    PERDURE_CHECK(check(request));
    if (request.producer == 0) co_return store(std::move(request));
    const auto* latest = backlog().progress(request.producer);
    if (!latest) {
      co_return fail(ErrorCode::Rejected,
                     "the broker does not remember this producer, and so cannot tell whether the "
                     "Send is a repeat: open a new producer");
    }
    if (latest->accepted.count == 0 || request.sequence > latest->sequence)
      co_return store(std::move(request));
    if (request.sequence == latest->sequence) co_return latest->accepted;
    co_return fail(ErrorCode::Invalid, "this producer has made a later Send");
  }

  Task<std::uint64_t> handle(OpenProducer /*request*/) {
    const std::uint64_t producer = random() | 1U;
    engine_->openProducer(producer);
    co_return producer;
  }

  Task<void> handle(AwaitRoom request, Responder<void> responder) {
    auto checked =
        checkName(request.queue).and_then([&] { return checkDuration(request.wait, "a wait"); });
    if (checked && !engine_->hasRoom(request.queue)) {
      background(awaitRoom(std::move(request), std::move(responder)));
    } else {
      responder.reply(std::move(checked));
    }
    co_return;
  }

  Task<void> handle(Receive request, Responder<std::vector<Received>> responder) {
    if (auto checked = check(request); !checked) co_return responder.reply(fail(checked.error()));
    if (responder.abandoned()) co_return;
    auto handout = handOut(request);
    if (handout.contentBatch.complete() &&
        (!handout.messages.empty() || request.wait == Duration::zero())) {
      co_return responder.reply(unpack(std::move(handout.messages), handout.contentBatch));
    }
    background(finishReceive(std::move(request), std::move(handout), std::move(responder)));
  }

  Task<Result<std::vector<Stale>>> handle(Delete request) {
    co_return redeem(request.receipts, [&](Ids ids) { engine_->remove(std::move(ids)); });
  }

  Task<Result<std::vector<Stale>>> handle(Release request) {
    PERDURE_CHECK(checkDuration(request.delay, "a delay"));
    co_return redeem(request.receipts, [&](Ids ids) {
      const auto cause = request.attempted ? Cause::Released : Cause::PutBack;
      engine_->giveBack(std::move(ids), cause, request.priority, request.delay);
    });
  }

  Task<Result<std::vector<Stale>>> handle(Extend request) {
    PERDURE_CHECK(checkDuration(request.visibility, "a visibility timeout"));
    co_return redeem(request.receipts,
                     [&](Ids ids) { engine_->extend(std::move(ids), request.visibility); });
  }

  Task<void> handle(ListDead request, Responder<std::vector<DeadLetter>> responder) {
    if (auto checked = checkName(request.queue); !checked)
      co_return responder.reply(fail(checked.error()));
    Ids ids;
    if (const auto* queue = backlog().queue(request.queue)) {
      const Place after{request.after, std::numeric_limits<std::uint64_t>::max()};
      ids = engine_->firstOf(queue->dead, std::min<std::size_t>(request.limit, maxBatch), after);
    }
    std::vector<DeadLetter> letters;
    for (const auto id : ids) {
      const auto jobHistory = backlog().jobHistory(id);
      letters.push_back({.id = id, .position = jobHistory.mark, .attempts = jobHistory.attempts});
    }
    background(
        finishList(std::move(letters), engine_->contents().collect(ids), std::move(responder)));
  }

  Task<Result<std::uint32_t>> handle(Requeue request) {
    co_return withDead(request.queue, std::move(request.ids),
                       [&](Ids ids) { engine_->giveBack(std::move(ids), Cause::Requeued); });
  }

  Task<Result<std::uint32_t>> handle(Discard request) {
    co_return withDead(request.queue, std::move(request.ids),
                       [&](Ids ids) { engine_->remove(std::move(ids)); });
  }

  Task<Stats> handle(GetStats /*request*/) {
    std::map<std::string, QueueStats> byName;
    for (const auto& entry : backlog().names()) {
      const auto& queue = *backlog().queue(entry.first);
      byName[entry.first] = {.ready = queue.ready.size(),
                             .blocked = queue.blocked,
                             .delayed = queue.delayed.size(),
                             .inFlight = queue.leased,
                             .dead = queue.dead.size(),
                             .bytes = queue.bytes};
    }
    for (const auto& line : engine_->receivers().lines())
      byName[line.first].waitingReceivers = line.second.size();
    Stats stats{.historyBytes = backlog().history().bytes(),
                .compactionError = engine_->compactor().lastError()};
    for (auto& entry : byName) {
      entry.second.name = entry.first;
      stats.queues.push_back(std::move(entry.second));
    }
    co_return stats;
  }

  Task<Result<std::string>> handle(GetBeanstalkAddress /*request*/) {
    co_return beanstalk_->address();
  }

  Task<void> handle(Drain request) { co_return engine_->setDraining(request.draining); }

 private:
  Result<Accepted> store(Send request) {
    return engine_->send({.queue = std::move(request.queue),
                          .messages = std::move(request.messages),
                          .producer = request.producer,
                          .sequence = request.sequence});
  }

  Handout handOut(const Receive& request) {
    const auto* queue = backlog().queue(request.queue);
    if (!queue || queue->ready.empty()) return {};
    const auto ids = engine_->nextBatch(*queue, std::min<std::size_t>(request.limit, maxBatch));
    const auto visibility =
        request.visibility.value_or(engine_->optionsOf(request.queue).visibility);
    Handout handout{{}, engine_->lease(ids, visibility, false)};
    handout.messages.reserve(ids.size());
    for (const auto id : ids) {
      const auto jobHistory = backlog().jobHistory(id);
      handout.messages.push_back(
          {.receipt = {id, jobHistory.leases}, .attempts = jobHistory.attempts});
    }
    return handout;
  }

  Task<Result<void>> finishReceive(Receive request, Handout handout,
                                   Responder<std::vector<Received>> responder) {
    const auto take = [&] {
      if (responder.abandoned()) return true;
      if (handout.messages.empty()) handout = handOut(request);
      return !handout.messages.empty();
    };
    const auto end = engine_->now() + request.wait;
    Result<void> outcome;
    // A handout whose messages all prove to be damaged is no answer.
    for (bool again = true; again;) {
      const Duration wait = end - engine_->now();
      outcome = co_await waitInLine(engine_->receivers(), request.queue, wait, std::ref(take));
      if (outcome) outcome = co_await engine_->contents().complete(handout.contentBatch);
      if (!outcome || handout.messages.empty()) break;
      handout.messages = unpack(std::move(handout.messages), handout.contentBatch);
      std::erase_if(handout.messages, [&](const Received& message) {
        return handout.contentBatch.lost(message.receipt.id);
      });
      handout.contentBatch = {};
      again = handout.messages.empty();
    }
    const bool stopping = !outcome && outcome.error().code == ErrorCode::Cancelled;
    if (!stopping && (!outcome || responder.abandoned()))
      putBack(std::exchange(handout.messages, {}));
    answer(responder, outcome.map([&] { return std::move(handout.messages); }));
    co_return {};
  }

  /// For messages that never left.
  void putBack(const std::vector<Received>& messages) {
    Ids ids;
    for (const auto& message : messages) {
      if (backlog().current(message.receipt)) ids.push_back(message.receipt.id);
    }
    engine_->giveBack(std::move(ids), Cause::PutBack);
  }

  Task<Result<void>> awaitRoom(AwaitRoom request, Responder<void> responder) {
    const auto done = [&] { return responder.abandoned() || engine_->hasRoom(request.queue); };
    auto outcome =
        co_await waitInLine(engine_->senders(), request.queue, request.wait, std::ref(done));
    answer(responder, std::move(outcome));
    co_return {};
  }

  Task<Result<void>> finishList(std::vector<DeadLetter> letters, ContentBatch contentBatch,
                                Responder<std::vector<DeadLetter>> responder) {
    const auto outcome = co_await engine_->contents().complete(contentBatch);
    answer(responder, outcome.map([&] { return unpack(std::move(letters), contentBatch); }));
    co_return {};
  }

  /// Until `take` gives true, now or at a turn, or `wait` has passed.
  static Task<Result<void>> waitInLine(Waiters& waiters, std::string queue, Duration wait,
                                       std::function<bool()> take) {
    if (take()) co_return {};
    if (waiters.size() >= maxWaiters)
      co_return fail(ErrorCode::Unavailable, "too many requests are waiting at the broker");
    Bell bell;
    const Waiter waiter(waiters, {queue}, bell, take);
    for (; wait > Duration::zero(); wait -= abandonmentCheck) {
      PERDURE_CHECK(co_await bell.wait(std::min(wait, abandonmentCheck)));
      if (waiter.served() || take()) break;
    }
    co_return {};
  }

  /// It is the broker's task that was cancelled, not the asker's, who should try again.
  template <class T>
  static void answer(Responder<T>& responder, Result<T> result) {
    if (!result && result.error().code == ErrorCode::Cancelled) {
      result = fail(ErrorCode::Unavailable, "the broker is stopping");
    }
    responder.reply(std::move(result));
  }

  template <class Act>
  Result<std::vector<Stale>> redeem(const std::vector<Receipt>& receipts, Act act) {
    if (auto checked = checkCount(receipts.size()); !checked) return fail(checked.error());
    Ids ids;
    std::vector<Stale> stale;
    for (const auto receipt : receipts) {
      if (backlog().current(receipt)) {
        ids.push_back(receipt.id);
      } else {
        stale.push_back({receipt, receipt.id < backlog().nextId() && !backlog().job(receipt.id)});
      }
    }
    act(distinct(std::move(ids)));
    return stale;
  }

  template <class Act>
  Result<std::uint32_t> withDead(const std::string& queue, Ids ids, Act act) {
    const auto checked = checkName(queue).and_then([&] { return checkCount(ids.size()); });
    if (!checked) return fail(checked.error());
    ids = distinct(std::move(ids));
    std::erase_if(ids, [&](std::uint64_t id) {
      const auto* job = backlog().job(id);
      return !job || job->phase != Phase::Dead || backlog().queueOf(*job).name != queue;
    });
    const auto count = static_cast<std::uint32_t>(ids.size());
    act(std::move(ids));
    return count;
  }

  static Ids distinct(Ids ids) {
    if (!std::is_sorted(ids.begin(), ids.end())) std::sort(ids.begin(), ids.end());
    ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
    return ids;
  }

  BrokerOptions options_;
  std::optional<Engine> engine_;
  std::optional<beanstalk::Server> beanstalk_;
};

}  // namespace
}  // namespace perdure::queue::detail

namespace perdure::queue {

Result<Broker> spawnBroker(System& system, std::string_view name, BrokerOptions options) {
  return detail::check(options).map(
      [&] { return Broker(system.spawn<detail::BrokerActor>(name, options)); });
}

}  // namespace perdure::queue
