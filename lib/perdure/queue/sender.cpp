#include <fmt/format.h>

#include <deque>
#include <memory>
#include <utility>

#include "perdure/actor/detach.hpp"
#include "perdure/queue/client.hpp"
#include "perdure/queue/detail/bell.hpp"
#include "perdure/queue/detail/broker_client.hpp"
#include "perdure/queue/detail/validation.hpp"
#include "perdure/runtime/when.hpp"

namespace perdure::queue {
namespace detail {

/// Keeps one Send under way, with all that gathered during the one before. With a second, a retry
/// could overtake. It is shared between a Sender and the detached task that sends, so that what was
/// buffered does not depend on the Sender's lifetime.
class Pump : public std::enable_shared_from_this<Pump> {
 public:
  Pump(BrokerClient client, std::string queue)
      : client_(std::move(client)),
        batch_{.queue = std::move(queue)},
        broken_(checkName(batch_.queue)) {}

  bool hasRoom() const {
    return idle() || (held() < client_.options().bufferedMessages &&
                      bytes_ < client_.options().bufferedBytes);
  }
  bool idle() const { return held() == 0; }
  bool running() const { return running_; }
  const Result<void>& broken() const { return broken_; }
  std::uint64_t acknowledged() const { return batch_.sequence; }

  void add(Message message) {
    bytes_ += sizeOf(message);
    waiting_.push_back(std::move(message));
    start();
  }

  Task<Result<void>> awaitProgress() {
    PERDURE_CHECK(co_await progress_.wait());
    co_return broken_;
  }

  /// The Sender is gone, and with it whatever its `onRetry` refers to.
  void disown() {
    client_.stopReporting();
    owned_ = false;
    if (running_) givingUp_.ring();
  }

  void abandon() {
    abandoned_ = true;
    if (broken_) broken_ = fail(ErrorCode::Stopped, "the Sender was abandoned");
    if (running_) givingUp_.ring();
  }

 private:
  static constexpr std::size_t batchBytes = 512 << 10;

  static std::size_t sizeOf(const Message& message) {
    return message.body.size() + message.key.size();
  }
  std::size_t held() const { return batch_.messages.size() + waiting_.size(); }

  /// Ends a run even if its task is destroyed where it stands, so that no caller waits for ever.
  class Run {
   public:
    explicit Run(std::shared_ptr<Pump> pump) : pump_(std::move(pump)) { pump_->running_ = true; }
    Run(const Run&) = delete;
    Run& operator=(const Run&) = delete;
    ~Run() {
      if (pump_->broken_ && !pump_->idle()) {
        pump_->broken_ = fail(ErrorCode::OutcomeUnknown, "the Sender's task was cut short");
      }
      pump_->running_ = false;
      pump_->progress_.ring();
    }
    Pump& pump() const { return *pump_; }

   private:
    std::shared_ptr<Pump> pump_;
  };

  void start() {
    if (!running_) detach(batch_.queue, drive(std::make_unique<Run>(shared_from_this())));
  }

  static Task<Result<void>> drive(std::unique_ptr<Run> run) {
    Pump& pump = run->pump();
    while (pump.broken_ && !pump.idle()) {
      auto first = co_await whenAny(pump.sendAll(), pump.awaitGivingUp());
      if (pump.broken_) pump.broken_ = std::visit([](auto& outcome) { return outcome; }, first);
    }
    Result<void> outcome = pump.abandoned_ ? Result<void>() : pump.broken_;
    if (!outcome) {
      outcome.error().message = fmt::format("{} messages for the queue are unconfirmed: {}",
                                            pump.held(), outcome.error().message);
    }
    // At once, so that the next message starts a run of its own.
    run.reset();
    co_return outcome;
  }

  Task<Result<void>> awaitGivingUp() {
    while (owned_ && !abandoned_) PERDURE_CHECK(co_await givingUp_.wait());
    if (!abandoned_) co_await sleep(client_.options().linger);
    co_return fail(ErrorCode::TimedOut, "their Sender is gone, and ClientOptions::linger is over");
  }

  Task<Result<void>> sendAll() {
    while (!idle()) {
      if (batch_.messages.empty()) gather();
      PERDURE_TRY(const std::size_t count, co_await sendBatch());
      if (count > batch_.messages.size())
        co_return fail(ErrorCode::Invalid, "the broker accepted more than it was sent");
      const auto end = batch_.messages.begin() + static_cast<std::ptrdiff_t>(count);
      for (auto message = batch_.messages.begin(); message != end; ++message)
        bytes_ -= sizeOf(*message);
      batch_.messages.erase(batch_.messages.begin(), end);
      batch_.sequence += count;
      inDoubt_ = false;
      if (!idle()) progress_.ring();
    }
    co_return {};
  }

  void gather() {
    for (std::size_t bytes = 0;
         !waiting_.empty() && bytes < batchBytes && batch_.messages.size() < maxBatch;) {
      bytes += sizeOf(waiting_.front());
      batch_.messages.push_back(std::move(waiting_.front()));
      waiting_.pop_front();
    }
  }

  Task<Result<std::uint32_t>> sendBatch() {
    for (Backoff backoff;;) {
      if (batch_.producer == 0) {
        const OpenProducer open;
        PERDURE_TRY(batch_.producer, co_await client_.ask(&open));
      }
      const auto accepted = co_await client_.ask(&batch_, Duration::zero(), &inDoubt_);
      if (accepted) co_return accepted->count;
      if (accepted.error().code == ErrorCode::Rejected) {
        if (inDoubt_) co_return forgottenInDoubt();
        batch_.producer = 0;
        continue;
      }
      if (accepted.error().code != ErrorCode::Full) co_return fail(accepted.error());
      client_.report(accepted.error());
      // Only a full queue can be waited for at the broker. A full store or mailbox is polled.
      co_await backoff.pause();
      const AwaitRoom wait{batch_.queue, longestPoll};
      PERDURE_CHECK(co_await client_.ask(&wait, longestPoll));
    }
  }

  tl::unexpected<Error> forgottenInDoubt() const {
    return fail(ErrorCode::OutcomeUnknown,
                fmt::format("the broker's answer about {} messages was lost, and it no longer "
                            "remembers whether it stored them",
                            batch_.messages.size()));
  }

  BrokerClient client_;
  Send batch_;
  Result<void> broken_;
  std::deque<Message> waiting_;
  std::size_t bytes_ = 0;
  bool running_ = false;
  /// An earlier attempt at `batch_` may have been stored.
  bool inDoubt_ = false;
  bool owned_ = true;
  bool abandoned_ = false;
  Bell progress_;
  Bell givingUp_;
};

}  // namespace detail

Sender::Sender(std::vector<Broker> brokers, std::string queue, ClientOptions options)
    : pump_(std::make_shared<detail::Pump>(
          detail::BrokerClient(std::move(brokers), std::move(options)), std::move(queue))) {}
Sender::Sender(Sender&& other) noexcept = default;

Sender& Sender::operator=(Sender&& other) noexcept {
  Sender replaced(std::move(other));
  pump_.swap(replaced.pump_);
  return *this;
}

Sender::~Sender() {
  if (pump_ != nullptr) pump_->disown();
}

Task<Result<void>> Sender::send(std::string body, std::string key, std::uint32_t priority,
                                Duration delay) {
  Message message{std::move(body), std::move(key), priority, delay};
  PERDURE_CHECK(detail::check(message));
  PERDURE_CHECK(pump_->broken());
  while (!pump_->hasRoom()) PERDURE_CHECK(co_await pump_->awaitProgress());
  pump_->add(std::move(message));
  co_return pump_->broken();
}

Task<Result<void>> Sender::flush() {
  PERDURE_CHECK(pump_->broken());
  while (pump_->running()) PERDURE_CHECK(co_await pump_->awaitProgress());
  co_return {};
}

std::uint64_t Sender::acknowledged() const { return pump_->acknowledged(); }

void Sender::abandon() { pump_->abandon(); }

}  // namespace perdure::queue
