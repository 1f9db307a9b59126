#include "perdure/persistence/detail/decisions.hpp"

#include <fmt/format.h>

#include <array>

#include "perdure/core/detail/logger.hpp"
#include "perdure/persistence/detail/bookkeeper.hpp"
#include "perdure/persistence/detail/durable_cell.hpp"
#include "perdure/persistence/detail/durable_shard.hpp"

namespace perdure::detail {
namespace {

Task<Result<void>> carryOutDecision(DurableCell& cell, Decisions::Decide request) {
  constexpr std::array<std::string_view, 3> verbs{"abandon", "resend", "compensate"};
  const auto index = static_cast<std::size_t>(request.decision);
  if (index >= verbs.size()) co_return fail(ErrorCode::Invalid, "that is no Decision");
  const Outgoing* delivery = cell.books().ledger.outbox.find(rawId(request.id));
  if (delivery == nullptr || !delivery->isHeld()) {
    co_return fail(ErrorCode::NotFound,
                   fmt::format("{} holds no delivery {}", cell.name(), toString(request.id)));
  }
  const Record record = Persistence::decide(request.id, request.decision);
  const WritePart part{.records = {&record, 1}};
  const Write write = cell.write({&part, 1});
  co_await write;
  cell.shard().logger().info(fmt::format("it was decided to {} the delivery {} of {}", verbs[index],
                                         toString(request.id), cell.name()));
  co_return {};
}

Invocation invokeDecision(ActorBase& actor, Body& body, Handling&) {
  auto& cell = static_cast<DurableCell&>(ActorAccess::cell(actor));
  return invocationOf<void>(carryOutDecision(cell, valueOf<Decisions::Decide>(body)));
}

}  // namespace

std::span<const Handler> Decisions::handlers() {
  static constexpr std::array all{Handler{&valueType<Decide>, invokeDecision}};
  return all;
}

Task<Result<void>> Decisions::decide(const Unconfirmed& held, Decision decision) {
  return request<void>(Envelope::Type::Ask, held.sender_, makeBody<Decide>(held.id(), decision),
                       std::nullopt);
}

}  // namespace perdure::detail
