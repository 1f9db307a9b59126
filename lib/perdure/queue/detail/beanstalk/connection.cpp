#include "perdure/queue/detail/beanstalk/connection.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "perdure/queue/detail/beanstalk/session.hpp"
#include "perdure/queue/detail/time_slice.hpp"
#include "perdure/runtime/task_group.hpp"

namespace perdure::queue::detail::beanstalk {
namespace {

/// Executing pauses at this much unsent output.
constexpr std::size_t outputLimit = 256 << 10;
/// Tuning: the buffer starts small, because most of many connections are idle, and grows so that a
/// busy one needs few reads. Reading pauses while a buffer's worth of input has not been executed.
/// The benchmark `queue/beanstalk` exercises it.
constexpr std::size_t smallestRead = 1 << 10;
constexpr std::size_t largestRead = 64 << 10;
constexpr Duration shrinkAfter = std::chrono::seconds(1);
/// The buffer itself, and up to twice as much both waiting and being executed.
constexpr std::size_t buffersOfInput = 5;
/// A body up to this size is not charged to the budget.
constexpr std::size_t smallBody = 4 << 10;
/// A worker whose machine vanishes would otherwise keep its reservations, and go on taking jobs.
constexpr Duration shortestSilence = std::chrono::minutes(1);
constexpr Duration longestSilence = std::chrono::hours(12);
/// A client of another protocol may finish its request, so that it sees an end and not a reset.
constexpr Duration lingerTime = std::chrono::milliseconds(500);

bool mayHaveLongReply(Verb verb) {
  using enum Verb;
  constexpr std::array verbs{Reserve,   ReserveWithTimeout, ReserveJob, Peek,
                             PeekReady, PeekDelayed,        PeekBuried, StatsJob,
                             ListTubes, ListTubesWatched};
  return std::ranges::find(verbs, verb) != verbs.end();
}

/// Executes whatever has arrived and then waits once for the disk, so that pipelined commands share
/// a commit. A second task reads meanwhile, and so notices a client that leaves during a reserve.
class Connection {
 public:
  Connection(ServerState& server, Socket socket)
      : engine_(server.engine),
        budget_(server.buffers),
        socket_(std::move(socket)),
        session_(server),
        parser_(engine_.options().beanstalk.maxJobSize) {}

  Task<Result<void>> run() {
    TaskGroup reader;
    reader.spawn(read());
    const auto ended = co_await converse();
    if (!ended && ended.error().code == ErrorCode::Cancelled) co_return ended;
    while (session_.releaseSome()) co_await endStep();
    if (foreign_) (void)co_await timeout(lingerTime, discardInput());
    co_return {};
  }

 private:
  /// Between the writes of a long job. If a step wrote nothing, `durable` does not wait.
  Task<void> endStep() {
    co_await engine_.context().durable();
    co_await yield();
  }

  Task<Result<void>> discardInput() {
    while (!inputEnded_) {
      input_.clear();
      inputTaken_.notify();
      PERDURE_CHECK(co_await notifier_.wait());
    }
    co_return {};
  }

  Task<Result<void>> read() {
    std::vector<char> buffer(smallestRead);
    const auto resize = [&](std::size_t size) {
      buffer = std::vector<char>(size);
      inputCharge_.set(buffersOfInput * (size - smallestRead));
    };
    for (;;) {
      while (input_.size() >= buffer.size()) PERDURE_CHECK(co_await inputTaken_.wait());
      const bool grown = buffer.size() > smallestRead;
      auto reading = socket_.read(buffer);
      if (grown) reading = timeout(shrinkAfter, std::move(reading));
      const auto size = co_await std::move(reading);
      if (grown && !size && size.error().code == ErrorCode::TimedOut) {
        if (input_.empty() && !executing_) resize(smallestRead);
        continue;
      }
      notifier_.notify();
      if (!size || *size == 0) break;
      input_.append(buffer.data(), *size);
      const std::size_t larger = std::min(4 * buffer.size(), largestRead);
      if (input_.size() >= buffer.size() && larger > buffer.size() &&
          budget_.canSpare(buffersOfInput * (larger - buffer.size()))) {
        resize(larger);
      }
    }
    inputEnded_ = true;
    co_return {};
  }

  Task<Result<void>> converse() {
    while (!quit_ && !(input_.empty() && inputEnded_)) {
      if (input_.empty()) {
        PERDURE_CHECK(co_await awaitInput());
        continue;
      }
      while (engine_.context().congested()) co_await engine_.context().durable();
      inputTaken_.notify();
      executing_ = true;
      PERDURE_CHECK(co_await execute(std::exchange(input_, {})));
      PERDURE_CHECK(co_await sendReplies());
      if (parser_.openBodySize() > smallBody && bodyCharge_.bytes() == 0) {
        while (budget_.exhausted()) PERDURE_CHECK(co_await budget_.awaitRoom());
        bodyCharge_.set(parser_.openBodySize());
        bodyBegan_ = monotonicNow();
      }
      executing_ = false;
    }
    co_return {};
  }

  /// Fails if the client is too slow with a body whose room others need.
  Task<Result<void>> awaitInput() {
    std::optional<Duration> limit;
    if (bodyCharge_.bytes() != 0) {
      const Duration patience = engine_.options().beanstalk.writeTimeout;
      const Duration left = patience - (monotonicNow() - bodyBegan_);
      if (left <= Duration::zero() && budget_.isAwaited())
        co_return fail(ErrorCode::TimedOut, "a client stalls in the middle of a job");
      limit = std::max<Duration>(left, std::chrono::seconds(1));
    }
    PERDURE_CHECK(co_await notifier_.wait(limit));
    co_return {};
  }

  Task<Result<void>> execute(std::string input) {
    std::string_view rest = input;
    for (TimeSlice slice; !quit_;) {
      auto command = parser_.next(rest);
      if (!command) break;
      bodyCharge_.set(0);
      while (budget_.exhausted() && mayHaveLongReply(command->verb))
        PERDURE_CHECK(co_await awaitRoom());
      foreign_ = command->foreign;
      const auto limit = limitOf(*command);
      const auto next = session_.execute(std::move(*command));
      quit_ = next == Session::Next::Close;
      if (next == Session::Next::Wait) PERDURE_CHECK(co_await awaitJob(limit));
      while (next == Session::Next::Kick && session_.kickSome()) co_await endStep();
      const std::size_t unsent = session_.replies().size();
      if (unsent >= outputLimit || (unsent > Replies::allowance && !budget_.canSpare(0)))
        PERDURE_CHECK(co_await sendReplies());
      if (!slice.usedUp()) continue;
      while (engine_.context().congested()) co_await engine_.context().durable();
      co_await slice.renew();
    }
    co_return {};
  }

  Task<Result<void>> awaitRoom() {
    PERDURE_CHECK(co_await sendReplies());
    co_return co_await budget_.awaitRoom();
  }

  /// beanstalkd keeps the timeout in an int, and waits for ever if that is negative.
  static std::optional<Duration> limitOf(const Command& command) {
    if (command.verb != Verb::ReserveWithTimeout ||
        command.seconds > std::uint32_t{std::numeric_limits<std::int32_t>::max()}) {
      return std::nullopt;
    }
    return std::chrono::seconds(command.seconds);
  }

  Task<Result<void>> awaitJob(std::optional<Duration> limit) {
    // No job is taken while a write to the client may be stuck.
    if (limit != Duration::zero() && !session_.replies().empty()) {
      PERDURE_CHECK(co_await sendReplies());
    }
    const auto began = monotonicNow();
    for (;;) {
      while (budget_.exhausted()) PERDURE_CHECK(co_await awaitRoom());
      if (session_.reserveNext()) co_return {};
      std::optional<Duration> left;
      if (limit) left = std::max<Duration>(*limit - (monotonicNow() - began), {});
      PERDURE_TRY(const bool answered, co_await waitInLine(left));
      if (answered) co_return {};
    }
  }

  /// Gives false if it left the line because there was no room for a job when its turn came.
  Task<Result<bool>> waitInLine(std::optional<Duration> limit) {
    const auto soon = session_.untilDeadlineSoon();
    const bool deadlineFirst = soon && (!limit || *soon <= *limit);
    if (deadlineFirst) limit = soon;
    if (!limit || *limit > Duration::zero()) {
      bool reserved = false;
      const Waiter waiter(engine_.receivers(), session_.watchedNames(), notifier_, [&] {
        if (budget_.exhausted()) return true;
        reserved = session_.reserveNext();
        if (reserved) session_.setWaiting(false);
        return reserved;
      });
      session_.setWaiting(true);
      auto wait = limit ? timeout(*limit, awaitTurn(waiter)) : awaitTurn(waiter);
      const auto waited = co_await std::move(wait);
      session_.setWaiting(false);
      if (!waited && waited.error().code != ErrorCode::TimedOut) co_return fail(waited.error());
      if (waiter.served()) co_return reserved;
      if (waited) {
        session_.replies().add("TIMED_OUT\r\n");
        co_return true;
      }
    }
    session_.replies().add(deadlineFirst ? "DEADLINE_SOON\r\n" : "TIMED_OUT\r\n");
    co_return true;
  }

  Task<Result<void>> awaitTurn(const Waiter& waiter) {
    while (!waiter.served() && !inputEnded_) PERDURE_CHECK(co_await notifier_.wait());
    co_return {};
  }

  Task<Result<void>> sendReplies() {
    if (session_.replies().empty()) co_return {};
    const auto bytes = co_await session_.replies().take(engine_);
    auto sent = co_await timeout(engine_.options().beanstalk.writeTimeout, socket_.write(bytes));
    session_.replies().sent();
    co_return sent;
  }

  Engine& engine_;
  BufferBudget& budget_;
  Socket socket_;
  Session session_;
  Parser parser_;
  std::string input_;
  BufferBudget::Charge inputCharge_{budget_};
  /// For the large body that the parser is in the middle of.
  BufferBudget::Charge bodyCharge_{budget_};
  std::chrono::steady_clock::time_point bodyBegan_;
  /// Input that has left `input_` is still covered by `inputCharge_`.
  bool executing_ = false;
  bool inputEnded_ = false;
  bool quit_ = false;
  bool foreign_ = false;
  /// Wakes `converse` when input arrives or ends, and when a job has been reserved.
  Notifier notifier_;
  Notifier inputTaken_;
};

}  // namespace

Task<Result<void>> serveConnection(ServerState& server, Socket socket) {
  const BeanstalkOptions& options = server.engine.options().beanstalk;
  if (server.connections >= options.maxConnections) co_return {};
  // The kernel's limit also ends a client that reads nothing, so it must not undercut ours.
  const auto probed =
      socket.keepAlive(std::clamp(options.writeTimeout, shortestSilence, longestSilence));
  if (!probed) server.engine.context().log(LogLevel::Warning, probed.error().message);
  Connection connection(server, std::move(socket));
  co_return co_await connection.run();
}

}  // namespace perdure::queue::detail::beanstalk
