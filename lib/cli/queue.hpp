// What the subcommands of `perdure queue` share.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cli/commands.hpp"
#include "perdure/perdure.hpp"
#include "perdure/queue/queue.hpp"

namespace perdure::cli {

inline constexpr std::string_view defaultBrokerAddress = "127.0.0.1:7411";
inline constexpr std::string_view brokerName = "queue";

void addQueueServe(CLI::App& queue, Action& chosen);
void addQueueClients(CLI::App& queue, Action& chosen);

void addTlsOptions(CLI::App& command, TlsOptions& tls);
/// Whom to trust without TLS.
void addTrustOptions(CLI::App& command, NetworkOptions& network);
/// The peer's name for one of `addresses`, which stands for whichever node answers there.
std::string peerNameOf(const std::string& address, const std::vector<std::string>& addresses);
/// An option in seconds, which may have a fraction.
CLI::Option* addSeconds(CLI::App& command, const std::string& name,
                        std::function<void(Duration)> set, const std::string& description);

/// Runs `app` without logging its error, which the command prints. SIGHUP and SIGQUIT stop it as
/// SIGTERM does.
Result<void> runQuietly(Options options, App app);

/// Completes `grace` after SIGINT or SIGTERM.
Task<void> interruption(System& system, Duration grace);

/// Cancelled, if `task` has not ended `grace` after SIGINT or SIGTERM.
template <class T>
Task<Result<T>> unlessInterrupted(System& system, Task<Result<T>> task, Duration grace = {}) {
  auto first = co_await whenAny(std::move(task), interruption(system, grace));
  if (first.index() == 0) co_return std::get<0>(std::move(first));
  co_return fail(ErrorCode::Cancelled, "interrupted");
}

}  // namespace perdure::cli
