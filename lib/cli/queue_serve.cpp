#include <fmt/format.h>
#include <sys/resource.h>

#include <atomic>
#include <charconv>
#include <csignal>
#include <cstdio>
#include <memory>

#include "cli/admin/console.hpp"
#include "cli/queue.hpp"
#include "cli/queue_metrics.hpp"

namespace perdure::cli {
namespace {

using namespace std::chrono_literals;

struct ServeArguments {
  Options system;
  queue::BrokerOptions broker;
  std::string metrics;
};

constexpr Duration probeInterval = 250ms;

std::atomic<bool> drainSignalled = false;

/// A broker serves just as well when its output is closed.
void announce(const std::string& line) {
  static_cast<void>(std::puts(line.c_str()));
  static_cast<void>(std::fflush(stdout));
  std::clearerr(stdout);
}

mode_t parseMode(const std::string& octal) {
  mode_t mode = 0;
  const char* end = octal.data() + octal.size();
  const auto [parsedTo, error] = std::from_chars(octal.data(), end, mode, 8);
  if (error == std::errc() && parsedTo == end && mode <= 0777) return mode;
  throw CLI::ValidationError("--socket-mode", "must be an octal number up to 777");
}

/// The usual soft limit of 1,024 is for programs that use select().
void raiseDescriptorLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

/// A cheap request, which also loads a broker that has just moved to another node.
Task<Result<void>> probe(queue::Broker broker) {
  if (drainSignalled) co_return co_await broker.ask<queue::Drain>();
  PERDURE_CHECK(co_await broker.ask<queue::OpenProducer>());
  co_return {};
}

bool transient(const Error& error) {
  return error.code == ErrorCode::Unavailable || error.code == ErrorCode::OutcomeUnknown ||
         error.code == ErrorCode::TimedOut || error.code == ErrorCode::Full;
}

/// Recovery takes as long as the backlog makes it.
Task<Result<void>> awaitRecovery(queue::Broker broker) {
  for (;;) {
    const auto answer = co_await probe(broker);
    if (answer || !transient(answer.error())) co_return answer;
    co_await sleep(probeInterval);
  }
}

/// Passes on SIGUSR1, and gives an error once the broker has failed for good. One error does not
/// show that: it may come from another node, which is handing the broker over.
Task<Result<void>> supervise(queue::Broker broker) {
  for (Duration failingFor{};;) {
    co_await sleep(probeInterval);
    const auto answer = co_await probe(broker);
    failingFor =
        answer || transient(answer.error()) ? Duration::zero() : failingFor + probeInterval;
    if (failingFor >= 20s) co_return answer;
  }
}

Task<Result<void>> serveQueue(System& system, const ServeArguments* arguments) {
  PERDURE_TRY(const auto broker, queue::spawnBroker(system, brokerName, arguments->broker));
  system.expose(broker);
  PERDURE_CHECK(co_await awaitRecovery(broker));
  announce("listening on " + system.address());
  if (!arguments->broker.beanstalk.listen.empty()) {
    PERDURE_TRY(const auto address, co_await broker.ask<queue::GetBeanstalkAddress>());
    announce("beanstalk on " + address);
  }
  TaskGroup tasks;
  if (!arguments->metrics.empty()) {
    const MetricsPort port{arguments->metrics, arguments->broker.beanstalk.socketMode,
                           arguments->system.network.insecure};
    PERDURE_TRY(const http::Server server, co_await listenForMetrics(system, broker, port));
    announce("metrics on " + server.address());
    tasks.spawn(server.run());
  }
  if (!system.adminAddress().empty()) announce("console on " + system.adminAddress());
  tasks.spawn(supervise(broker));
  announce("ready");
  co_return co_await tasks.join();
}

Task<Result<void>> serveUntilInterrupted(System& system, const ServeArguments* arguments) {
  const auto served = co_await unlessInterrupted(system, serveQueue(system, arguments));
  if (!served && served.error().code == ErrorCode::Cancelled) co_return {};
  co_return served;
}

}  // namespace

void addQueueServe(CLI::App& queue, Action& chosen) {
  auto arguments = std::make_shared<ServeArguments>();
  auto& system = arguments->system;
  auto& broker = arguments->broker;
  system.journal = "perdure-queue";
  system.listen = defaultBrokerAddress;

  auto& command = *queue.add_subcommand("serve", "Run a broker until SIGINT or SIGTERM");
  command.option_defaults()->always_capture_default();
  command.add_option("--journal", system.journal, "A directory, or postgresql://...")
      ->type_name("DIR");
  command
      .add_option("--journal-limit", system.maxJournalBytes,
                  "Sending stops when messages take 40% of it")
      ->transform(CLI::AsSizeValue(false))
      ->type_name("SIZE");
  command.add_flag_callback(
      "--shared", [&system] { system.journalAccess = JournalAccess::Shared; },
      "Let the umask decide who may open the journal's files, not the owner alone");
  command.add_option("--listen", system.listen, "For Perdure's own clients")->type_name("ADDR");
  command.add_option("--name", system.name, "This node's name among those that share a journal");
  command.add_option("--advertise", system.cluster.advertise, "Where those nodes reach this one")
      ->type_name("ADDR");
  addSeconds(
      command, "--lease", [&system](Duration value) { system.cluster.lease = value; },
      "How long after a node falls silent another takes over (6)");
  command.add_option("--beanstalk", broker.beanstalk.listen, "Serve the beanstalk protocol too")
      ->type_name("ADDR");
  command.add_option("--metrics", arguments->metrics, "Serve /metrics for Prometheus")
      ->type_name("ADDR");
  addAdminServerOptions(command, "--admin", system.admin);
  command.add_option("--admin-directory", system.admin.directory, "For its tokens (the journal's)")
      ->type_name("DIR");
  command
      .add_option_function<std::string>(
          "--socket-mode",
          [&broker](const std::string& octal) { broker.beanstalk.socketMode = parseMode(octal); },
          "Of the unix sockets of --beanstalk and --metrics (600)")
      ->type_name("OCTAL");
  addTrustOptions(command, system.network);
  addTlsOptions(command, system.network.tls);
  addSeconds(
      command, "--visibility", [&broker](Duration value) { broker.defaults.visibility = value; },
      "How long a received message stays hidden (10)");
  command.add_option("--max-attempts", broker.defaults.maxAttempts,
                     "Before a message is dead; 0 for no limit");
  command.add_option("--capacity", broker.capacity, "The most messages in all queues")
      ->check(CLI::PositiveNumber);
  command
      .add_option("--queue-capacity", broker.defaults.capacity, "The most messages in one queue")
      ->check(CLI::PositiveNumber);
  command.add_option("--max-job-size", broker.beanstalk.maxJobSize,
                     "The largest beanstalk job, in bytes");

  onCommand(command, chosen, [arguments] {
    arguments->broker.beanstalk.insecure = arguments->system.network.insecure;
    arguments->system.admin.insecure = arguments->system.network.insecure;
    raiseDescriptorLimit();
    static_cast<void>(std::signal(SIGUSR1, [](int) { drainSignalled = true; }));
    return runQuietly(arguments->system, [&](System& started) {
      return serveUntilInterrupted(started, arguments.get());
    });
  });
}

}  // namespace perdure::cli
