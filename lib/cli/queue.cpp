#include "cli/queue.hpp"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <limits>

namespace perdure::cli {
namespace {

Task<Result<void>> keepOutcome(Task<Result<void>> task, Result<void>* outcome) {
  *outcome = co_await std::move(task);
  co_return {};
}

/// Makes `signal` ask for the same orderly stop as SIGTERM, unless it is ignored, as under nohup.
void treatAsSigterm(int signal) {
  struct sigaction action{};
  if (sigaction(signal, nullptr, &action) != 0 || action.sa_handler == SIG_IGN) return;
  action.sa_handler = [](int /*signal*/) { kill(getpid(), SIGTERM); };
  action.sa_flags = SA_RESTART;
  sigaction(signal, &action, nullptr);
}

}  // namespace

void addQueueCommands(CLI::App& app, Action& chosen) {
  auto& queue = *app.add_subcommand("queue", "Run a durable message queue, or use one");
  queue.require_subcommand(1);
  addQueueServe(queue, chosen);
  addQueueClients(queue, chosen);
}

void addTlsOptions(CLI::App& command, TlsOptions& tls) {
  command.add_option("--tls-certificate", tls.certificate, "This end's certificate (PEM)")
      ->type_name("FILE");
  command.add_option("--tls-key", tls.key, "Its private key")->type_name("FILE");
  command.add_option("--tls-authority", tls.authority, "Who signs the other end's certificate")
      ->type_name("FILE");
}

void addTrustOptions(CLI::App& command, NetworkOptions& network) {
  command
      .add_option("--trust-user", network.trustedUsers,
                  "Another user of this machine whom the other end may run as; repeat it for more")
      ->allow_extra_args(false)
      ->default_str("")
      ->type_name("USER");
  command.add_flag("--insecure", network.insecure,
                   "Without authentication, trust every user and allow addresses beyond loopback");
}

// A name cannot hold the slashes of a path, so unix sockets are numbered.
std::string peerNameOf(const std::string& address, const std::vector<std::string>& addresses) {
  if (!address.starts_with("unix:")) return address;
  return "unix:" + std::to_string(std::ranges::find(addresses, address) - addresses.begin() + 1);
}

CLI::Option* addSeconds(CLI::App& command, const std::string& name,
                        std::function<void(Duration)> set, const std::string& description) {
  const auto convert = [name, set = std::move(set)](double seconds) {
    const bool inRange = seconds >= 0 && seconds <= std::numeric_limits<std::uint32_t>::max();
    if (!inRange) throw CLI::ValidationError(name, "must be from 0 to 4294967295 seconds");
    set(std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds)));
  };
  return command.add_option_function<double>(name, convert, description)->type_name("SECONDS");
}

Result<void> runQuietly(Options options, App app) {
  treatAsSigterm(SIGHUP);
  treatAsSigterm(SIGQUIT);
  Result<void> outcome;
  const auto ran =
      run(std::move(options), [&](System& system) { return keepOutcome(app(system), &outcome); });
  if (!outcome || ran) return outcome;
  return fail(ran.error().code, "");  // `run` has logged it
}

Task<void> interruption(System& system, Duration grace) {
  co_await system.stopRequested();
  co_await sleep(grace);
}

}  // namespace perdure::cli
