#include "perdure/queue/broker.hpp"

#include <algorithm>
#include <optional>
#include <type_traits>
#include <utility>

#include "perdure/queue/client.hpp"
#include "perdure/queue/detail/beanstalk/server.hpp"
#include "perdure/queue/detail/broker_actor_base.hpp"
#include "perdure/queue/detail/engine.hpp"
#include "perdure/queue/detail/listings.hpp"
#include "perdure/queue/detail/self_checks.hpp"
#include "perdure/queue/detail/validation.hpp"
#include "perdure/queue/detail/withdrawals.hpp"
#include "perdure/system/system.hpp"

namespace perdure::queue::detail {
namespace {

/// The most receivers that may wait at a broker, and the most senders.
constexpr std::size_t maxWaiters = 100'000;
/// A long wait looks this often whether its asker is still there.
constexpr Duration abandonmentCheck = std::chrono::seconds(10);

/// Messages that have been leased and are on their way to a receiver.
struct LeasedBatch {
  std::vector<Received> messages;
  ContentBatch contents;
};

/// Moves the contents of a complete content batch into `messages`.
template <class T>
std::vector<T> unpack(std::vector<T> messages, ContentBatch& batch) {
  for (std::size_t i = 0; i < messages.size(); ++i) {
    auto& content = batch.contents()[i];
    messages[i].body = std::move(content.body);
    messages[i].key = std::move(content.key);
    messages[i].sentAt = content.sentAt;
    if constexpr (std::is_same_v<T, DeadLetter>) messages[i].damaged = batch.lost(content.id);
  }
  return messages;
}

/// Answers the native protocol. No handler waits: each decides, starts its write and returns, and
/// the output gate holds its answer until that write is durable.
class BrokerActor final : public BrokerActorBase {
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
    const auto* latest = backlog().producerState(request.producer);
    if (!latest) {
      probe<"queue: a send names an unknown producer">();
      co_return fail(ErrorCode::Rejected,
                     "the broker does not remember this producer, and so cannot tell whether the "
                     "Send is a repeat: open a new producer");
    }
    if (latest->accepted.count == 0 || request.sequence > latest->sequence)
      co_return store(std::move(request));
    if (request.sequence == latest->sequence) {
      probe<"queue: a repeated send gets its first answer">();
      co_return latest->accepted;
    }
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
    if (responder.abandoned() || withdrawals_.isWithdrawn(request.id)) co_return;
    auto leased = leaseBatch(request);
    if (leased.contents.complete() &&
        (!leased.messages.empty() || request.wait == Duration::zero())) {
      withdrawals_.recordAnswer(request.id, leased.messages, backlog());
      co_return responder.reply(unpack(std::move(leased.messages), leased.contents));
    }
    background(finishReceive(std::move(request), std::move(leased), std::move(responder)));
  }

  Task<void> handle(Withdraw request) { co_return putBack(withdrawals_.withdraw(request.id)); }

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
    std::vector<DeadLetter> letters = deadLettersOf(backlog(), request);
    Ids ids;
    for (const DeadLetter& letter : letters) ids.push_back(letter.id);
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
    std::map<std::string, std::uint64_t> waiting;
    for (const auto& line : engine_->receivers().lines()) waiting[line.first] = line.second.size();
    Stats stats = statsOf(backlog(), waiting);
    stats.compactionError = engine_->compactor().lastError();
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

  LeasedBatch leaseBatch(const Receive& request) {
    const auto* queue = backlog().queue(request.queue);
    if (!queue || queue->ready.empty()) return {};
    const auto ids = engine_->nextBatch(*queue, std::min<std::size_t>(request.limit, maxBatch));
    const auto visibility =
        request.visibility.value_or(engine_->optionsOf(request.queue).visibility);
    LeasedBatch leased{{}, engine_->lease(ids, visibility, false)};
    leased.messages.reserve(ids.size());
    for (const auto id : ids) {
      const auto jobHistory = backlog().jobHistory(id);
      leased.messages.push_back(
          {.receipt = {id, jobHistory.leases}, .attempts = jobHistory.attempts});
    }
    return leased;
  }

  Task<Result<void>> finishReceive(Receive request, LeasedBatch leased,
                                   Responder<std::vector<Received>> responder) {
    Notifier notifier;
    const Withdrawals::Watch watch(withdrawals_, request.id, notifier);
    const auto unwanted = [&] {
      return responder.abandoned() || withdrawals_.isWithdrawn(request.id);
    };
    const auto take = [&] {
      if (unwanted()) return true;
      if (leased.messages.empty()) leased = leaseBatch(request);
      return !leased.messages.empty();
    };
    const auto end = engine_->now() + request.wait;
    Result<void> outcome;
    // A batch whose messages all prove to be damaged is no answer.
    for (bool again = true; again;) {
      const Duration wait = end - engine_->now();
      outcome =
          co_await waitInLine(engine_->receivers(), request.queue, wait, notifier, std::ref(take));
      if (outcome) outcome = co_await engine_->contents().complete(leased.contents);
      if (!outcome || leased.messages.empty()) break;
      leased.messages = unpack(std::move(leased.messages), leased.contents);
      std::erase_if(leased.messages, [&](const Received& message) {
        return leased.contents.lost(message.receipt.id);
      });
      leased.contents = {};
      again = leased.messages.empty();
    }
    const bool stopping = !outcome && outcome.error().code == ErrorCode::Cancelled;
    if (!stopping && (!outcome || unwanted()))
      putBack(receiptsOf(std::exchange(leased.messages, {})));
    if (outcome) withdrawals_.recordAnswer(request.id, leased.messages, backlog());
    answer(responder, outcome.map([&] { return std::move(leased.messages); }));
    co_return {};
  }

  /// Ends the leases of messages that never reached their receiver, without counting an attempt.
  void putBack(const std::vector<Receipt>& receipts) {
    Ids ids;
    for (const auto receipt : receipts) {
      if (backlog().current(receipt)) ids.push_back(receipt.id);
    }
    if (!ids.empty()) probe<"queue: leased messages that never left are put back">();
    engine_->giveBack(std::move(ids), Cause::PutBack);
  }

  Task<Result<void>> awaitRoom(AwaitRoom request, Responder<void> responder) {
    const auto done = [&] { return responder.abandoned() || engine_->hasRoom(request.queue); };
    Notifier notifier;
    auto outcome = co_await waitInLine(engine_->senders(), request.queue, request.wait, notifier,
                                       std::ref(done));
    answer(responder, std::move(outcome));
    co_return {};
  }

  Task<Result<void>> finishList(std::vector<DeadLetter> letters, ContentBatch batch,
                                Responder<std::vector<DeadLetter>> responder) {
    const auto outcome = co_await engine_->contents().complete(batch);
    answer(responder, outcome.map([&] { return unpack(std::move(letters), batch); }));
    co_return {};
  }

  /// Waits until `take` gives true, at once, at a turn in the line or when `notifier` is notified,
  /// or until `wait` has passed.
  static Task<Result<void>> waitInLine(Waiters& waiters, std::string queue, Duration wait,
                                       Notifier& notifier, std::function<bool()> take) {
    if (take()) co_return {};
    if (waiters.size() >= maxWaiters)
      co_return fail(ErrorCode::Unavailable, "too many requests are waiting at the broker");
    const Waiter waiter(waiters, {queue}, notifier, take);
    for (; wait > Duration::zero(); wait -= abandonmentCheck) {
      PERDURE_CHECK(co_await notifier.wait(std::min(wait, abandonmentCheck)));
      if (waiter.served() || take()) break;
    }
    co_return {};
  }

  /// Cancelled would tell the asker that its own task was cancelled. Here the broker's was, and the
  /// asker should try again.
  template <class T>
  static void answer(Responder<T>& responder, Result<T> result) {
    if (!result && result.error().code == ErrorCode::Cancelled) {
      result = fail(ErrorCode::Unavailable, "the broker is stopping");
    }
    responder.reply(std::move(result));
  }

  /// Calls `act` with the messages whose receipts are current, and gives the other receipts.
  template <class Act>
  Result<std::vector<Stale>> redeem(const std::vector<Receipt>& receipts, Act act) {
    if (auto checked = checkCount(receipts.size()); !checked) return fail(checked.error());
    Ids ids;
    std::vector<Stale> stale;
    for (const auto receipt : receipts) {
      if (backlog().current(receipt)) {
        ids.push_back(receipt.id);
      } else {
        probe<"queue: a receipt is stale">();
        stale.push_back({receipt, receipt.id < backlog().nextId() && !backlog().job(receipt.id)});
      }
    }
    act(distinct(std::move(ids)));
    return stale;
  }

  /// Calls `act` with those of `ids` that are dead letters of `queue`, and gives their number.
  template <class Act>
  Result<std::uint32_t> withDead(const std::string& queue, Ids ids, Act act) {
    const auto checked = checkName(queue).and_then([&] { return checkCount(ids.size()); });
    if (!checked) return fail(checked.error());
    ids = distinct(std::move(ids));
    std::erase_if(ids, [&](std::uint64_t id) {
      const auto* job = backlog().job(id);
      return !job || job->state != JobState::Dead || backlog().queueOf(*job).name != queue;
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
  Withdrawals withdrawals_;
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
