#include "perdure/runtime/detail/resolve.hpp"

#include <fmt/format.h>

#include <memory>

#include "perdure/runtime/channel.hpp"
#include "perdure/runtime/detail/driver.hpp"
#include "perdure/runtime/detail/scheduler.hpp"

namespace perdure::detail {
namespace {

using LookupAnswer = Channel<Result<std::vector<Endpoint>>>;

// Look-ups that nobody waits for any more are skipped, so a dead name server builds no backlog.
std::shared_ptr<LookupAnswer> startLookup(std::string host) {
  Scheduler& scheduler = Scheduler::here();
  auto answer = std::make_shared<LookupAnswer>(1);
  scheduler.platform().sharedWorkers().post([resolver = scheduler.driver().resolver(),
                                             host = std::move(host),
                                             wanted = std::weak_ptr(answer)] {
    if (const auto channel = wanted.lock()) (void)channel->trySend(resolver(host));
  });
  return answer;
}

}  // namespace

Task<Result<std::vector<Endpoint>>> resolveAddress(std::string address) {
  PERDURE_TRY(const auto literal, parseAddress(address));
  if (literal) co_return std::vector<Endpoint>(1, *literal);
  PERDURE_TRY(const HostAndPort parts, splitAddress(address));
  const auto answer = startLookup(parts.host);
  auto found = co_await answer->receive();
  if (!found) {
    co_return fail(ErrorCode::Cancelled, fmt::format("cancelled while resolving {:?}", parts.host));
  }
  PERDURE_TRY(auto endpoints, std::move(*found));
  for (Endpoint& endpoint : endpoints) endpoint.port = parts.port;
  co_return endpoints;
}

}  // namespace perdure::detail
