// The client that stores each message once and in order, over a connection that can lose answers.
//
// Simply repeating a Send whose answer was lost could store its messages twice. So a Sender opens a
// *producer* at the broker, and numbers its Sends. The broker remembers each producer's latest
// Send, and answers a repeat of it without storing anything. Only one Send is under way at a time,
// because the retry of an earlier one could otherwise arrive after a later one. To make up for
// that, each Send carries all the messages that gathered during the one before.
#include <fmt/format.h>

#include <deque>
#include <memory>
#include <utility>

#include "perdure/actor/detach.hpp"
#include "perdure/queue/client.hpp"
#include "perdure/queue/detail/broker_client.hpp"
#include "perdure/queue/detail/notifier.hpp"
#include "perdure/queue/detail/self_checks.hpp"
#include "perdure/queue/detail/validation.hpp"
#include "perdure/runtime/when.hpp"

namespace perdure::queue {
namespace detail {

/// The messages that are not yet durable. It is shared between a Sender and the detached task that
/// sends them, so that they outlive the Sender.
class SendBuffer : public std::enable_shared_from_this<SendBuffer> {
 public:
  SendBuffer(BrokerClient client, std::string queue)
      : client_(std::move(client)),
        batch_{.queue = std::move(queue)},
        status_(checkName(batch_.queue)) {}

  bool hasRoom() const {
    return idle() || (held() < client_.options().bufferedMessages &&
                      bytes_ < client_.options().bufferedBytes);
  }
  bool idle() const { return held() == 0; }
  bool running() const { return running_; }
  const Result<void>& status() const { return status_; }
  std::uint64_t acknowledged() const { return batch_.sequence; }

  void add(Message message) {
    bytes_ += sizeOf(message);
    waiting_.push_back(std::move(message));
    start();
  }

  Task<Result<void>> awaitProgress() {
    PERDURE_CHECK(co_await progress_.wait());
    co_return status_;
  }

  /// The Sender is gone, and with it whatever its `onRetry` refers to.
  void disown() {
    client_.stopReporting();
    owned_ = false;
    if (running_) givingUp_.notify();
  }

  void abandon() {
    abandoned_ = true;
    if (status_) status_ = fail(ErrorCode::Stopped, "the Sender was abandoned");
    if (running_) givingUp_.notify();
  }

 private:
  /// Tuning: larger Sends need fewer commits, and take longer to repeat. The benchmark `queue`
  /// sends through this path.
  static constexpr std::size_t batchBytes = 512 << 10;

  static std::size_t sizeOf(const Message& message) {
    return message.body.size() + message.key.size();
  }
  std::size_t held() const { return batch_.messages.size() + waiting_.size(); }

  /// Ends a run even if its task is destroyed where it stands, so that no caller waits for ever.
  class RunGuard {
   public:
    explicit RunGuard(std::shared_ptr<SendBuffer> buffer) : buffer_(std::move(buffer)) {
      buffer_->running_ = true;
    }
    RunGuard(const RunGuard&) = delete;
    RunGuard& operator=(const RunGuard&) = delete;
    ~RunGuard() {
      if (buffer_->status_ && !buffer_->idle()) {
        buffer_->status_ = fail(ErrorCode::OutcomeUnknown, "the Sender's task was cut short");
      }
      buffer_->running_ = false;
      buffer_->progress_.notify();
    }
    SendBuffer& buffer() const { return *buffer_; }

   private:
    std::shared_ptr<SendBuffer> buffer_;
  };

  void start() {
    if (!running_) detach(batch_.queue, drive(std::make_unique<RunGuard>(shared_from_this())));
  }

  static Task<Result<void>> drive(std::unique_ptr<RunGuard> run) {
    SendBuffer& buffer = run->buffer();
    while (buffer.status_ && !buffer.idle()) {
      auto first = co_await whenAny(buffer.sendAll(), buffer.awaitGivingUp());
      if (buffer.status_) buffer.status_ = std::visit([](auto& outcome) { return outcome; }, first);
    }
    Result<void> outcome = buffer.abandoned_ ? Result<void>() : buffer.status_;
    if (!outcome) {
      outcome.error().message = fmt::format("{} messages for the queue are unconfirmed: {}",
                                            buffer.held(), outcome.error().message);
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
      if (batch_.messages.empty()) {
        // A caller that is only giving way has more to add, which would cost a commit of its own.
        for (std::size_t seen = 1; seen < waiting_.size() && !fillsBatch();) {
          seen = waiting_.size();
          co_await yield();
        }
        gather();
      }
      PERDURE_TRY(const std::size_t count, co_await sendBatch());
      if (count > batch_.messages.size())
        co_return fail(ErrorCode::Invalid, "the broker accepted more than it was sent");
      const auto end = batch_.messages.begin() + static_cast<std::ptrdiff_t>(count);
      for (auto message = batch_.messages.begin(); message != end; ++message)
        bytes_ -= sizeOf(*message);
      batch_.messages.erase(batch_.messages.begin(), end);
      batch_.sequence += count;
      invariant(!idle() || bytes_ == 0, "a Sender counts the bytes of just the messages it holds");
      inDoubt_ = false;
      if (!idle()) progress_.notify();
    }
    co_return {};
  }

  bool fillsBatch() const { return bytes_ >= batchBytes || waiting_.size() >= maxBatch; }

  void gather() {
    for (std::size_t bytes = 0;
         !waiting_.empty() && bytes < batchBytes && batch_.messages.size() < maxBatch;) {
      bytes += sizeOf(waiting_.front());
      batch_.messages.push_back(std::move(waiting_.front()));
      waiting_.pop_front();
    }
  }

  Task<Result<std::uint32_t>> sendBatch() {
    const auto noteDoubt = [this] { inDoubt_ = true; };
    for (Backoff backoff;;) {
      if (batch_.producer == 0) {
        const OpenProducer open;
        PERDURE_TRY(batch_.producer, co_await client_.ask(&open));
      }
      const auto accepted = co_await client_.ask(&batch_, Duration::zero(), noteDoubt);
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
  /// The Send that is under way. Its `sequence` is the number of messages accepted before it.
  Send batch_;
  /// Once it is an error, nothing more is sent.
  Result<void> status_;
  std::deque<Message> waiting_;
  std::size_t bytes_ = 0;
  bool running_ = false;
  /// An earlier attempt at `batch_` may have been stored.
  bool inDoubt_ = false;
  bool owned_ = true;
  bool abandoned_ = false;
  Notifier progress_;
  Notifier givingUp_;
};

}  // namespace detail

Sender::Sender(std::vector<Broker> brokers, std::string queue, ClientOptions options)
    : buffer_(std::make_shared<detail::SendBuffer>(
          detail::BrokerClient(std::move(brokers), std::move(options)), std::move(queue))) {}
Sender::Sender(Sender&& other) noexcept = default;

Sender& Sender::operator=(Sender&& other) noexcept {
  Sender replaced(std::move(other));
  buffer_.swap(replaced.buffer_);
  return *this;
}

Sender::~Sender() {
  if (buffer_ != nullptr) buffer_->disown();
}

Task<Result<void>> Sender::send(std::string body, std::string key, std::uint32_t priority,
                                Duration delay) {
  Message message{std::move(body), std::move(key), priority, delay};
  PERDURE_CHECK(detail::check(message));
  PERDURE_CHECK(buffer_->status());
  while (!buffer_->hasRoom()) PERDURE_CHECK(co_await buffer_->awaitProgress());
  buffer_->add(std::move(message));
  co_return buffer_->status();
}

Task<Result<void>> Sender::flush() {
  PERDURE_CHECK(buffer_->status());
  while (buffer_->running()) PERDURE_CHECK(co_await buffer_->awaitProgress());
  co_return {};
}

std::uint64_t Sender::acknowledged() const { return buffer_->acknowledged(); }

void Sender::abandon() { buffer_->abandon(); }

}  // namespace perdure::queue
