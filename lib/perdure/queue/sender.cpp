#include <deque>

#include "perdure/queue/client.hpp"
#include "perdure/queue/detail/bell.hpp"
#include "perdure/queue/detail/link.hpp"
#include "perdure/queue/detail/validation.hpp"
#include "perdure/runtime/task_group.hpp"

namespace perdure::queue {
namespace detail {

/// Keeps one Send under way, with all that gathered during the one before. With a second, a retry
/// could overtake.
class Pump {
 public:
  Pump(Link link, std::string queue)
      : link_(std::move(link)),
        batch_{.queue = std::move(queue)},
        broken_(checkName(batch_.queue)) {}

  bool hasRoom() const {
    return idle() ||
           (held() < link_.options().bufferedMessages && bytes_ < link_.options().bufferedBytes);
  }
  bool idle() const { return held() == 0; }
  const Result<void>& broken() const { return broken_; }
  std::uint64_t acknowledged() const { return batch_.sequence; }

  void add(Message message) {
    bytes_ += sizeOf(message);
    waiting_.push_back(std::move(message));
    start();
  }

  Task<Result<void>> awaitProgress() {
    start();
    PERDURE_CHECK(co_await progress_.wait());
    co_return broken_;
  }

 private:
  static constexpr std::size_t batchBytes = 512 << 10;

  static std::size_t sizeOf(const Message& message) {
    return message.body.size() + message.key.size();
  }
  std::size_t held() const { return batch_.messages.size() + waiting_.size(); }

  void start() {
    if (running_ || !broken_) return;
    running_ = true;
    task_.emplace().spawn(run());
  }

  // It is cancelled along with the call that started it. The next call then starts it again.
  Task<Result<void>> run() {
    try {
      auto outcome = co_await sendAll();
      if (!outcome && outcome.error().code != ErrorCode::Cancelled) broken_ = std::move(outcome);
    } catch (
        const Cancelled&) {  // NOLINT(bugprone-empty-catch): the batch is kept for the next run
    }
    running_ = false;
    progress_.ring();
    co_return {};
  }

  Task<Result<void>> sendAll() {
    if (batch_.producer == 0) {
      const OpenProducer open;
      PERDURE_TRY(batch_.producer, co_await link_.ask(&open));
    }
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
      progress_.ring();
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
      const auto accepted = co_await link_.ask(&batch_);
      if (accepted) co_return accepted->count;
      if (accepted.error().code != ErrorCode::Full) co_return fail(accepted.error());
      link_.report(accepted.error());
      // Only a full queue can be waited for at the broker. A full store or mailbox is polled.
      co_await backoff.pause();
      const AwaitRoom wait{batch_.queue, longestPoll};
      PERDURE_CHECK(co_await link_.ask(&wait, longestPoll));
    }
  }

  Link link_;
  Send batch_;
  Result<void> broken_;
  std::deque<Message> waiting_;
  std::size_t bytes_ = 0;
  bool running_ = false;
  Bell progress_;
  std::optional<TaskGroup> task_;
};

}  // namespace detail

Sender::Sender(std::vector<Broker> brokers, std::string queue, ClientOptions options)
    : pump_(std::make_unique<detail::Pump>(detail::Link(std::move(brokers), std::move(options)),
                                           std::move(queue))) {}
Sender::Sender(Sender&& other) noexcept = default;
Sender& Sender::operator=(Sender&& other) noexcept = default;
Sender::~Sender() = default;

Task<Result<void>> Sender::send(std::string body, std::string key, std::uint32_t priority,
                                Duration delay) {
  Message message{std::move(body), std::move(key), priority, delay};
  PERDURE_CHECK(detail::check(message));
  PERDURE_CHECK(pump_->broken());
  while (!pump_->hasRoom()) PERDURE_CHECK(co_await pump_->awaitProgress());
  pump_->add(std::move(message));
  co_return {};
}

Task<Result<void>> Sender::flush() {
  PERDURE_CHECK(pump_->broken());
  while (!pump_->idle()) PERDURE_CHECK(co_await pump_->awaitProgress());
  co_return {};
}

std::uint64_t Sender::acknowledged() const { return pump_->acknowledged(); }

}  // namespace perdure::queue
