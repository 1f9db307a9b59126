#include "perdure/system/detail/held_deliveries.hpp"

#include <algorithm>
#include <concepts>
#include <iterator>
#include <optional>

#include "perdure/persistence/detail/durable_shard.hpp"
#include "perdure/runtime/clock.hpp"
#include "perdure/runtime/detail/promised.hpp"
#include "perdure/runtime/sleep.hpp"
#include "perdure/system/detail/node.hpp"

namespace perdure::detail {
namespace {

template <std::invocable<DurableShard&> Question>
auto askShard(Node& node, unsigned index, Question question) {
  const Promised<std::invoke_result_t<Question, DurableShard&>> answer;
  node.onShard(index, [answer, question](DurableShard& shard) { answer.keep(question(shard)); });
  return answer.value();
}

Task<Result<bool>> hasWokenSenders(Node& node, unsigned index) {
  return askShard(node, index, [](DurableShard& shard) { return shard.hasWokenSenders(); });
}

Task<Result<std::uint64_t>> lastRecovery(Node& node, unsigned index) {
  return askShard(node, index, [](DurableShard& shard) { return shard.lastRecovery(); });
}

Task<Result<bool>> hasEndedRecoveries(Node& node, unsigned index, std::uint64_t last) {
  return askShard(node, index,
                  [last](DurableShard& shard) { return shard.hasEndedRecoveriesUpTo(last); });
}

Task<Result<std::vector<Unconfirmed>>> heldOnShard(Node& node, unsigned index, std::size_t limit) {
  return askShard(node, index,
                  [limit](DurableShard& shard) { return shard.heldDeliveries(limit); });
}

/// Later recoveries are not waited for, or a busy node would never be ready.
Task<Result<void>> awaitSenders(Node& node, unsigned index,
                                std::chrono::steady_clock::time_point began) {
  constexpr Duration lookEvery = std::chrono::milliseconds(5);
  for (std::optional<std::uint64_t> last;;) {
    PERDURE_TRY(const bool woken, co_await hasWokenSenders(node, index));
    if (woken && !last) {
      PERDURE_TRY(last, co_await lastRecovery(node, index));
    }
    if (last) {
      PERDURE_TRY(const bool loaded, co_await hasEndedRecoveries(node, index, *last));
      if (loaded) co_return {};
    }
    if (monotonicNow() - began > node.options().limits.timeout) {
      co_return fail(ErrorCode::TimedOut,
                     "the actors that have unsettled deliveries are still loading: ask again");
    }
    co_await sleep(lookEvery);
  }
}

}  // namespace

Task<Result<std::vector<Unconfirmed>>> listHeldDeliveries(Node& node, std::size_t limit) {
  const auto began = monotonicNow();
  std::vector<Unconfirmed> all;
  // Shard 0 comes first, as it wakes the entities of them all.
  for (unsigned index = 0; index < node.options().threads; ++index) {
    PERDURE_CHECK(co_await awaitSenders(node, index, began));
    PERDURE_TRY(auto held, co_await heldOnShard(node, index, limit - all.size()));
    std::ranges::move(held, std::back_inserter(all));
  }
  co_return all;
}

}  // namespace perdure::detail
