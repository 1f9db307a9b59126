#include "cli/queue_receive.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <utility>
#include <vector>

#include "cli/queue_output.hpp"
#include "cli/queue_worker.hpp"
#include "perdure/core/detail/text.hpp"

namespace perdure::cli {
namespace {

using namespace std::chrono_literals;
using Receipts = std::vector<queue::Receipt>;

/// Polls are short, so that a closed output is noticed, and an interruption can wait for the
/// answer.
constexpr Duration pollSlice = 500ms;
/// From SIGTERM to SIGKILL.
constexpr Duration workerGrace = 5s;
constexpr Duration longestRetryDelay = 15min;
/// A shell's exit codes for a command that it cannot execute, and for one that it cannot find.
constexpr int notExecutable = 126;
constexpr int notFound = 127;

class Consumer {
 public:
  Consumer(System& system, queue::Receiver receiver, ReceiveArguments arguments)
      : system_(system), receiver_(std::move(receiver)), arguments_(std::move(arguments)) {
    if (arguments_.command.empty()) output_.emplace();
  }

  Task<Result<void>> run() {
    if (!output_) PERDURE_CHECK(watchdog_.start());
    TaskGroup watcher;
    watcher.spawn(noticeInterruption());
    const std::uint64_t batch = output_ ? arguments_.batch : 1;
    for (auto left = arguments_.count; left > 0 && !interrupted_;) {
      const auto limit = static_cast<std::uint32_t>(std::min(left, batch));
      PERDURE_TRY(const auto messages, co_await take(limit));
      if (messages.empty()) break;
      if (interrupted_) co_return co_await putBack(queue::receiptsOf(messages));
      auto consuming = output_ ? print(messages) : execute(messages.front());
      PERDURE_CHECK(co_await std::move(consuming));
      left -= messages.size();
    }
    co_return {};
  }

 private:
  Task<Result<void>> noticeInterruption() {
    co_await system_.stopRequested();
    interrupted_ = true;
    co_return {};
  }

  /// Gives no messages at the end of `--wait`, or after an interruption.
  Task<Result<std::vector<queue::Received>>> take(std::uint32_t limit) {
    for (Duration wait = arguments_.wait;;) {
      const Duration part = std::min(wait, pollSlice);
      auto messages = co_await unlessInterrupted(
          system_, receiver_.poll(limit, part, arguments_.visibility), finishingTime);
      if (!messages && messages.error().code == ErrorCode::Cancelled) messages.emplace();
      wait -= part;
      if (!messages || !messages->empty() || wait == 0s || interrupted_) co_return messages;
      PERDURE_CHECK(LineOutput::checkOpen());
    }
  }

  Task<Result<void>> print(const std::vector<queue::Received>& messages) {
    output_->clear();
    for (const auto& message : messages) output_->add(message.body);
    const Receipts receipts = queue::receiptsOf(messages);
    std::size_t deleted = 0;
    auto feeding = unlessInterrupted(system_, feed(receipts, deleted), finishingTime);
    auto first = co_await whenAny(std::move(feeding), keepHidden(receipts));
    Result<void> fed = std::get<0>(std::move(first));
    if (!fed && fed.error().code == ErrorCode::Cancelled) fed = {};

    const auto removed = co_await remove(slice(receipts, deleted, output_->consumed()));
    PERDURE_CHECK(co_await putBack(slice(receipts, output_->consumed(), receipts.size())));
    PERDURE_CHECK(removed);
    co_return fed;
  }

  /// What a slow reader has consumed is deleted on the way, so that a kill repeats little.
  Task<Result<void>> feed(const Receipts& receipts, std::size_t& deleted) {
    for (;;) {
      PERDURE_CHECK(co_await offload([this] { return output_->advance(); }));
      if (output_->done()) co_return {};
      PERDURE_CHECK(co_await remove(slice(receipts, deleted, output_->consumed())));
      deleted = output_->consumed();
      if (interrupted_) output_->dropUnbegun();
    }
  }

  Task<Result<void>> execute(const queue::Received& message) {
    const Receipts receipts{message.receipt};
    auto first = co_await whenAny(runCommand(message), keepHidden(receipts));
    Result<int> code = std::get<0>(std::move(first));
    if (code == 0) co_return co_await remove(receipts);
    if (const auto open = LineOutput::checkOpen(); !open && !interrupted_)
      code = fail(open.error());
    // These would be the same for any message, so they are not this one's attempt.
    if (!code || interrupted_ || *code == notExecutable || *code == notFound) {
      PERDURE_CHECK(co_await putBack(receipts));
      if (!code) co_return fail(code.error());
      if (interrupted_) co_return {};
      co_return fail(ErrorCode::NotFound,
                     fmt::format("the command of --exec exited with {}: it, or a program that it "
                                 "runs, was not found or cannot be executed",
                                 *code));
    }
    warn(fmt::format("attempt {} at message {} failed: the command exited with {}",
                     message.attempts, message.receipt.id, *code));
    co_return co_await settle(receiver_.release(receipts, retryDelay(message.attempts)));
  }

  Task<Result<int>> runCommand(const queue::Received& message) {
    PERDURE_CHECK(LineOutput::checkOpen());
    WorkerProcess worker(watchdog_);
    PERDURE_CHECK(worker.start(arguments_.command, message));
    const auto code = co_await unlessInterrupted(system_, worker.wait());
    if (!code && code.error().code == ErrorCode::Cancelled) {
      co_return co_await worker.terminate(workerGrace);
    }
    // A service manager signals all processes at once, and ours may be the last to notice.
    if (code == 128 + SIGTERM || code == 128 + SIGINT) co_await sleep(ioSlice);
    co_return code;
  }

  Duration retryDelay(std::uint32_t attempts) const {
    Duration delay = arguments_.retryDelay;
    for (; attempts > 1 && delay > 0s && delay < longestRetryDelay; --attempts) {
      delay = std::min(2 * delay, longestRetryDelay);
    }
    return delay;
  }

  /// Until it is cancelled. The first extension is early, as the queue's own timeout is not known.
  Task<void> keepHidden(const Receipts& receipts) {
    const auto visibility = arguments_.visibility.value_or(queue::QueueOptions().visibility);
    const Duration period = visibility / 3;
    for (auto pause = std::min<Duration>(period, 50ms);; pause = period) {
      co_await sleep(pause);
      [[maybe_unused]] const auto shownByTheDelete =
          co_await receiver_.extend(receipts, visibility);
    }
  }

  Task<Result<void>> remove(Receipts receipts) {
    if (receipts.empty()) co_return {};
    co_return co_await settle(receiver_.remove(std::move(receipts)));
  }

  Task<Result<void>> putBack(Receipts receipts) {
    if (receipts.empty()) co_return {};
    co_return co_await settle(receiver_.putBack(std::move(receipts)));
  }

  Task<Result<void>> settle(Task<Result<std::vector<queue::Stale>>> request) {
    PERDURE_TRY(const auto stale,
                co_await unlessInterrupted(system_, std::move(request), finishingTime));
    const auto late = std::ranges::count(stale, false, &queue::Stale::deleted);
    if (late > 0) warn(fmt::format("{} messages had timed out, and will come again", late));
    co_return {};
  }

  static Receipts slice(const Receipts& receipts, std::size_t from, std::size_t to) {
    return {receipts.begin() + static_cast<std::ptrdiff_t>(from),
            receipts.begin() + static_cast<std::ptrdiff_t>(to)};
  }

  System& system_;
  queue::Receiver receiver_;
  ReceiveArguments arguments_;
  /// Absent with `--exec`, when the messages go to a command instead.
  std::optional<LineOutput> output_;
  Watchdog watchdog_;
  bool interrupted_ = false;
};

}  // namespace

void warn(std::string_view problem) {
  const auto line = fmt::format("perdure: {}\n", detail::printable(problem));
  std::fputs(line.c_str(), stderr);
}

Task<Result<void>> receiveMessages(System& system, queue::Receiver receiver,
                                   ReceiveArguments arguments) {
  // A closed output must leave time to put messages back, and a worker's exit code must be kept.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
  Consumer consumer(system, std::move(receiver), std::move(arguments));
  co_return co_await consumer.run();
}

}  // namespace perdure::cli
