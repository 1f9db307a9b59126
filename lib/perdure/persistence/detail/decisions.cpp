#include "perdure/persistence/detail/decisions.hpp"

#include <fmt/format.h>

#include <array>

#include "perdure/actor/detail/kind.hpp"
#include "perdure/core/detail/logger.hpp"
#include "perdure/persistence/detail/durable_cell.hpp"
#include "perdure/persistence/detail/durable_shard.hpp"
#include "perdure/persistence/detail/ledger_manager.hpp"
#include "perdure/runtime/detail/promised.hpp"

namespace perdure::detail {
namespace {

using DecisionOutcome = Promised<Result<void>>;

tl::unexpected<Error> notHeld(const Target& sender, DeliveryId id) {
  return fail(ErrorCode::NotFound, fmt::format("{} holds no delivery {} on this node",
                                               toString(sender.address()), toString(id)));
}

Task<Result<void>> storeDecision(DurableCell& cell, DeliveryId id, std::optional<Hold> hold,
                                 Decision decision) {
  constexpr std::array<std::string_view, 3> verbs{"abandon", "resend", "compensate"};
  if (!cell.isStoring()) co_return fail(ErrorCode::Unavailable, cell.name() + " is restarting");
  const Outgoing* delivery = cell.ledgerManager().ledger.outbox.find(rawId(id));
  if (delivery == nullptr || !delivery->isHeld()) co_return notHeld(*cell.target(), id);
  // After someone else's decision it may be held again, for something that this one has not seen.
  if (hold && cell.ledgerManager().sender.describe(*delivery).hold() != hold) {
    co_return fail(ErrorCode::NotFound,
                   fmt::format("the delivery {} of {} is now held for another reason", toString(id),
                               cell.name()));
  }
  const Record record = Persistence::decide(id, decision);
  const WritePart part{.records = {&record, 1}};
  const Write write = cell.write({&part, 1});
  try {
    co_await write;
  } catch (const WriteFailed& failure) {
    co_return fail(failure.error());
  }
  cell.shard().logger().info(fmt::format("it was decided to {} the delivery {} of {}",
                                         verbs.at(static_cast<std::size_t>(decision)), toString(id),
                                         cell.name()));
  co_return {};
}

Task<Result<void>> keepOutcome(Task<Result<void>> storing, DecisionOutcome outcome) {
  Result<void> stored = co_await storing;
  outcome.keep(std::move(stored));
  co_return {};
}

Task<Result<Result<void>>> postDecision(const TargetPtr& sender, DeliveryId id,
                                        std::optional<Hold> hold, Decision decision) {
  const DecisionOutcome outcome;
  Router& router = *sender->router();
  router.port(router.shardOf(*sender))->post([sender, id, hold, decision, outcome] {
    Shard* shard = Shard::here();
    Cell* cell = shard != nullptr ? shard->find(*sender) : nullptr;
    if (cell == nullptr || cell->kind().state == nullptr) return outcome.keep(notHeld(*sender, id));
    auto& durable = static_cast<DurableCell&>(*cell);
    if (!durable.isStoring()) {
      return outcome.keep(fail(ErrorCode::Unavailable, cell->name() + " is restarting"));
    }
    cell->startTask(Handling::Role::Internal,
                    keepOutcome(storeDecision(durable, id, hold, decision), outcome));
  });
  return outcome.value();
}

}  // namespace

Task<Result<void>> Decisions::decide(Unconfirmed held, Decision decision) {
  if (!held.sender_) co_return fail(ErrorCode::Invalid, "this Unconfirmed is of no delivery");
  auto outcome = co_await postDecision(held.sender_, held.id(), held.hold(), decision);
  if (outcome) co_return std::move(*outcome);
  if (outcome.error().code == ErrorCode::Cancelled) co_return fail(outcome.error());
  co_return fail(ErrorCode::OutcomeUnknown, held.sender() + " ended during the decision");
}

}  // namespace perdure::detail
