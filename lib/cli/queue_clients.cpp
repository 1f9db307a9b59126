#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <system_error>

#include "cli/queue.hpp"
#include "cli/queue_output.hpp"
#include "cli/queue_receive.hpp"
#include "perdure/core/detail/text.hpp"

namespace perdure::cli {
namespace {

using namespace std::chrono_literals;
using detail::printable;

struct ClientArguments {
  std::vector<std::string> brokers{std::string(defaultBrokerAddress)};
  NetworkOptions network;
  std::string queue = "default";
  queue::Message message;
  ReceiveArguments receiving;
  std::vector<std::uint64_t> ids;
  bool all = false;
};

/// Gives an empty string if nothing came for a while, and no string at the end of the input.
Result<std::optional<std::string>> readInput() {
  pollfd input{STDIN_FILENO, POLLIN, 0};
  if (poll(&input, 1, ioSlice.count()) <= 0) return std::string();
  std::string bytes(std::size_t{64} << 10, '\0');
  const auto size = read(STDIN_FILENO, bytes.data(), bytes.size());
  if (size == 0) return std::nullopt;
  if (size < 0 && errno != EINTR && errno != EAGAIN) {
    return fail(ErrorCode::Unavailable,
                "could not read the input: " + std::generic_category().message(errno));
  }
  bytes.resize(static_cast<std::size_t>(std::max<ssize_t>(size, 0)));
  return bytes;
}

Task<Result<void>> writeOutput(std::string text) {
  for (std::string_view rest = text; !rest.empty();) {
    PERDURE_CHECK(co_await offload([&rest] { return writeSome(rest); }));
  }
  co_return {};
}

class QueueClient {
 public:
  QueueClient(System& system, const ClientArguments& arguments)
      : system_(system), arguments_(arguments) {
    for (const auto& address : arguments.brokers) {
      brokers_.push_back(system.remote<queue::Protocol>(
          fmt::format("{}/{}", peerNameOf(address, arguments.brokers), brokerName)));
    }
  }

  Task<Result<void>> send() {
    queue::Sender sender(brokers_, arguments_.queue, retrying());
    auto outcome = co_await unlessInterrupted(system_, sendLines(sender));
    const auto flushed = co_await unlessInterrupted(system_, sender.flush(), finishingTime);
    sender.abandon();
    if (outcome) outcome = flushed;
    if (!outcome)
      outcome.error().message +=
          fmt::format("; at least the first {} lines are stored", sender.acknowledged());
    co_return outcome;
  }

  Task<Result<void>> receive() {
    return receiveMessages(system_, queue::Receiver(brokers_, arguments_.queue, retrying()),
                           arguments_.receiving);
  }

  Task<Result<void>> stats() {
    PERDURE_TRY(const auto stats, co_await connect());
    std::size_t width = 5;
    for (const auto& q : stats.queues) width = std::max(width, q.name.size());
    const auto row = [width](std::string_view name, const auto&... cells) {
      return fmt::format("{:<{}}", printable(name), width) + (fmt::format(" {:>10}", cells) + ...) +
             '\n';
    };
    auto text =
        row("queue", "ready", "blocked", "delayed", "in-flight", "dead", "bytes", "receivers");
    for (const auto& q : stats.queues) {
      text += row(q.name, q.ready, q.blocked, q.delayed, q.inFlight, q.dead, q.bytes,
                  q.waitingReceivers);
    }
    if (!stats.compactionError.empty())
      warn("the broker cannot delete its history: " + stats.compactionError);
    co_return co_await print(std::move(text));
  }

  Task<Result<void>> dead() {
    PERDURE_CHECK(co_await connect());
    for (std::uint64_t after = 0;;) {
      PERDURE_TRY(const auto letters,
                  co_await broker_.ask<queue::ListDead>(arguments_.queue, after, page));
      if (letters.empty()) co_return {};
      std::string text;
      for (const auto& letter : letters) {
        text += fmt::format("{}\t{}\t{}\t{}{}\n", letter.id, letter.attempts, printable(letter.key),
                            printable(letter.body), letter.damaged ? "\tdamaged" : "");
      }
      PERDURE_CHECK(co_await print(std::move(text)));
      after = letters.back().position;
    }
  }

  /// `Request` is Requeue or Discard.
  template <class Request>
  Task<Result<void>> settle() {
    PERDURE_TRY(const auto stats, co_await connect());
    std::uint64_t done = 0;
    // Counted beforehand, because a requeued message may soon be dead again.
    std::uint64_t left = arguments_.ids.size();
    for (const auto& q : stats.queues)
      left += arguments_.all && q.name == arguments_.queue ? q.dead : 0;
    while (left > 0) {
      PERDURE_TRY(const auto ids, co_await nextIds(left));
      if (ids.empty()) break;
      PERDURE_TRY(const auto count, co_await broker_.ask<Request>(arguments_.queue, ids));
      done += count;
      left -= ids.size();
    }
    PERDURE_CHECK(co_await print(fmt::format("{}\n", done)));
    if (done >= arguments_.ids.size()) co_return {};
    co_return fail(ErrorCode::NotFound,
                   fmt::format("{} of the ids are not dead letters of queue {}",
                               arguments_.ids.size() - done, arguments_.queue));
  }

 private:
  static constexpr std::uint32_t page = queue::maxBatch;

  Task<Result<void>> print(std::string text) {
    return unlessInterrupted(system_, writeOutput(std::move(text)), finishingTime);
  }

  /// Says what it is waiting for, at most every few seconds.
  static queue::ClientOptions retrying() {
    using Clock = std::chrono::steady_clock;
    return {.onRetry = [quietUntil = Clock::time_point::min()](const Error& error) mutable {
      if (Clock::now() < quietUntil) return;
      quietUntil = Clock::now() + 10s;
      warn(error.message + "; waiting");
    }};
  }

  /// Picks the first broker that answers.
  Task<Result<queue::Stats>> connect() {
    Result<queue::Stats> stats;
    for (const auto& broker : brokers_) {
      broker_ = broker.withTimeout(10s);
      stats = co_await unlessInterrupted(system_, broker_.ask<queue::GetStats>());
      if (stats) break;
    }
    co_return stats;
  }

  Task<Result<std::vector<std::uint64_t>>> nextIds(std::uint64_t left) {
    const auto count = static_cast<std::uint32_t>(std::min<std::uint64_t>(left, page));
    std::vector<std::uint64_t> ids;
    if (arguments_.all) {
      PERDURE_TRY(const auto letters,
                  co_await broker_.ask<queue::ListDead>(arguments_.queue, 0U, count));
      for (const auto& letter : letters) ids.push_back(letter.id);
    } else {
      const auto first = arguments_.ids.end() - static_cast<std::ptrdiff_t>(left);
      ids.assign(first, first + count);
    }
    co_return ids;
  }

  Task<Result<void>> sendLines(queue::Sender& sender) {
    const auto& model = arguments_.message;
    std::string line;
    for (;;) {
      PERDURE_TRY(const auto bytes, co_await offload([] { return readInput(); }));
      if (!bytes) break;
      for (std::string_view rest = *bytes; !rest.empty();) {
        const auto end = rest.find('\n');
        line += rest.substr(0, end);
        if (line.size() > queue::maxBodySize) {
          co_return fail(ErrorCode::TooLarge,
                         fmt::format("a line is longer than {} bytes", queue::maxBodySize));
        }
        if (end == std::string_view::npos) break;
        rest.remove_prefix(end + 1);
        PERDURE_CHECK(
            co_await sender.send(std::exchange(line, {}), model.key, model.priority, model.delay));
      }
    }
    if (line.empty()) co_return {};
    co_return co_await sender.send(std::move(line), model.key, model.priority, model.delay);
  }

  System& system_;
  const ClientArguments& arguments_;
  std::vector<queue::Broker> brokers_;
  queue::Broker broker_;
};

using ClientWork = Task<Result<void>> (QueueClient::*)();

Task<Result<void>> runClient(System& system, const ClientArguments* arguments, ClientWork work) {
  QueueClient client(system, *arguments);
  co_return co_await (client.*work)();
}

}  // namespace

void addQueueClients(CLI::App& queue, Action& chosen) {
  auto arguments = std::make_shared<ClientArguments>();
  const auto add = [&](const char* name, const char* description, ClientWork work) -> CLI::App& {
    auto& command = *queue.add_subcommand(name, description);
    command
        .add_option("--broker", arguments->brokers, "Repeat it for the nodes that share a journal")
        ->allow_extra_args(false)
        ->type_name("ADDR")
        ->capture_default_str();
    addTlsOptions(command, arguments->network.tls);
    addTrustOptions(command, arguments->network);
    if (work != &QueueClient::stats)
      command.add_option("-q,--queue", arguments->queue)->type_name("NAME")->capture_default_str();
    onCommand(command, chosen, [arguments, work] {
      Options options;
      options.network = arguments->network;
      options.logLevel = LogLevel::Error;
      for (const auto& address : arguments->brokers) {
        options.peers[peerNameOf(address, arguments->brokers)] = address;
      }
      return runQuietly(options,
                        [&](System& system) { return runClient(system, arguments.get(), work); });
    });
    return command;
  };

  auto& send = add("send", "Send each line of standard input as a message", &QueueClient::send);
  send.add_option("--key", arguments->message.key,
                  "Messages with one key are received one at a time");
  send.add_option("--priority", arguments->message.priority, "Lower goes first")
      ->capture_default_str();
  addSeconds(
      send, "--delay", [arguments](Duration value) { arguments->message.delay = value; },
      "Before they can be received");

  auto& receive = add("receive", "Print messages or give them to a command, and delete them",
                      &QueueClient::receive);
  receive.add_option("-n,--count", arguments->receiving.count, "Stop after this many")
      ->check(CLI::NonNegativeNumber);
  auto* batch =
      receive.add_option("--batch", arguments->receiving.batch, "The most to ask for at once")
          ->check(CLI::Range(std::size_t{1}, queue::maxBatch))
          ->capture_default_str();
  addSeconds(
      receive, "--wait", [arguments](Duration value) { arguments->receiving.wait = value; },
      "Stop once the queue has had none for this long");
  addSeconds(
      receive, "--visibility",
      [arguments](Duration value) { arguments->receiving.visibility = value; },
      "Replaces the queue's visibility timeout");
  const auto notBlank = [](const std::string& command) -> std::string {
    return command.find_first_not_of(" \t\n") == std::string::npos ? "the command is empty" : "";
  };
  auto* exec = receive
                   .add_option("--exec", arguments->receiving.command,
                               "Run this shell command for each message, with the body as its "
                               "input, and delete the message if it exits with 0")
                   ->type_name("COMMAND")
                   ->check(notBlank)
                   ->excludes(batch);
  addSeconds(
      receive, "--retry-delay",
      [arguments](Duration value) { arguments->receiving.retryDelay = value; },
      "After the command first fails for a message (default 1); it doubles each time")
      ->needs(exec);

  add("stats", "Count the messages of each queue", &QueueClient::stats);
  add("dead", "List dead letters: id, attempts, key and body", &QueueClient::dead);
  for (auto* command : {&add("requeue", "Queue dead letters again, and print how many",
                             &QueueClient::settle<queue::Requeue>),
                        &add("discard", "Delete dead letters, and print how many",
                             &QueueClient::settle<queue::Discard>)}) {
    auto& which = *command->add_option_group("Which");
    which.add_option("id", arguments->ids, "As `dead` prints it");
    which.add_flag("--all", arguments->all, "Every dead letter of the queue");
    which.require_option(1);
  }
}

}  // namespace perdure::cli
