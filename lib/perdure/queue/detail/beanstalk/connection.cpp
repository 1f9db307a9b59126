#include "perdure/queue/detail/beanstalk/connection.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "perdure/queue/detail/beanstalk/session.hpp"
#include "perdure/runtime/task_group.hpp"

namespace perdure::queue::detail::beanstalk {
namespace {

/// Reading pauses at this much unexecuted input, and executing at this much unsent output.
constexpr std::size_t inputLimit = 64 << 10;
constexpr std::size_t outputLimit = 256 << 10;
/// Tuning: the buffer starts small, because most of many connections are idle, and grows so that a
/// busy one needs few reads. The benchmark `queue/beanstalk` exercises it.
constexpr std::size_t smallestRead = 1 << 10;
constexpr std::size_t largestRead = 64 << 10;
/// A worker whose machine vanishes would otherwise keep its reservations, and go on taking jobs.
constexpr Duration shortestSilence = std::chrono::minutes(1);
constexpr Duration longestSilence = std::chrono::hours(12);
/// A client of another protocol may finish its request, so that it sees an end and not a reset.
constexpr Duration lingerTime = std::chrono::milliseconds(500);

/// Executes whatever has arrived and then waits once for the disk, so that pipelined commands share
/// a commit. A second task reads meanwhile, and so notices a client that leaves during a reserve.
class Connection {
 public:
  Connection(ServerState& server, Socket socket)
      : engine_(server.engine),
        socket_(std::move(socket)),
        session_(server),
        parser_(engine_.options().beanstalk.maxJobSize) {}

  Task<Result<void>> run() {
    TaskGroup reader;
    reader.spawn(read());
    const auto ended = co_await converse();
    if (!ended && ended.error().code == ErrorCode::Cancelled) co_return ended;
    while (session_.releaseSome()) co_await engine_.context().durable();
    if (foreign_) (void)co_await timeout(lingerTime, discardInput());
    co_return {};
  }

 private:
  Task<Result<void>> discardInput() {
    while (!inputEnded_) {
      input_.clear();
      inputTaken_.notify();
      PERDURE_CHECK(co_await notifier_.wait());
    }
    co_return {};
  }

  Task<Result<void>> read() {
    std::string buffer(smallestRead, '\0');
    for (;;) {
      while (input_.size() >= inputLimit) PERDURE_CHECK(co_await inputTaken_.wait());
      const auto size = co_await socket_.read(buffer);
      notifier_.notify();
      if (!size || *size == 0) break;
      input_.append(buffer, 0, *size);
      if (*size == buffer.size()) buffer.resize(std::min(4 * buffer.size(), largestRead));
    }
    inputEnded_ = true;
    co_return {};
  }

  Task<Result<void>> converse() {
    while (!quit_ && !(input_.empty() && inputEnded_)) {
      if (input_.empty()) {
        PERDURE_CHECK(co_await notifier_.wait());
        continue;
      }
      while (engine_.context().congested()) co_await engine_.context().durable();
      if (input_.size() >= inputLimit) inputTaken_.notify();
      PERDURE_CHECK(co_await execute(std::exchange(input_, {})));
      PERDURE_CHECK(co_await sendReplies());
    }
    co_return {};
  }

  Task<Result<void>> execute(std::string input) {
    std::string_view rest = input;
    while (!quit_) {
      auto command = parser_.next(rest);
      if (!command) break;
      foreign_ = command->foreign;
      const auto limit = limitOf(*command);
      const auto next = session_.execute(std::move(*command));
      quit_ = next == Session::Next::Close;
      if (next == Session::Next::Wait) PERDURE_CHECK(co_await awaitJob(limit));
      while (next == Session::Next::Kick && session_.kickSome())
        co_await engine_.context().durable();
      if (session_.replies().size() >= outputLimit) PERDURE_CHECK(co_await sendReplies());
    }
    co_return {};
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
      if (session_.reserveNext()) co_return {};
    }
    const auto soon = session_.untilDeadlineSoon();
    const bool deadlineFirst = soon && (!limit || *soon <= *limit);
    if (deadlineFirst) limit = soon;
    if (!limit || *limit > Duration::zero()) {
      const Waiter waiter(engine_.receivers(), session_.watchedNames(), notifier_, [this] {
        const bool reserved = session_.reserveNext();
        if (reserved) session_.setWaiting(false);
        return reserved;
      });
      session_.setWaiting(true);
      auto wait = limit ? timeout(*limit, awaitTurn(waiter)) : awaitTurn(waiter);
      const auto waited = co_await std::move(wait);
      session_.setWaiting(false);
      if (!waited && waited.error().code != ErrorCode::TimedOut) co_return waited;
      if (waiter.served()) co_return {};
      if (waited) {
        session_.replies().add("TIMED_OUT\r\n");
        co_return {};
      }
    }
    session_.replies().add(deadlineFirst ? "DEADLINE_SOON\r\n" : "TIMED_OUT\r\n");
    co_return {};
  }

  Task<Result<void>> awaitTurn(const Waiter& waiter) {
    while (!waiter.served() && !inputEnded_) PERDURE_CHECK(co_await notifier_.wait());
    co_return {};
  }

  Task<Result<void>> sendReplies() {
    if (session_.replies().empty()) co_return {};
    const auto bytes = co_await session_.replies().take(engine_);
    co_return co_await timeout(engine_.options().beanstalk.writeTimeout, socket_.write(bytes));
  }

  Engine& engine_;
  Socket socket_;
  Session session_;
  Parser parser_;
  std::string input_;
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
