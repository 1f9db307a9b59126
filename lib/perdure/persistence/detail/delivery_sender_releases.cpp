// How a delivery sender lets receivers forget.
//
// A receiver keeps a receipt until the sender's release arrives, and a release can be lost like any
// message. So the sender stores each token, sends its release again after a failure or a restart,
// and drops the token only when the receiver says that it has stored the last release.
#include "perdure/core/detail/probe.hpp"
#include "perdure/persistence/detail/durable_cell.hpp"
#include "perdure/persistence/detail/durable_shard.hpp"
#include "perdure/persistence/detail/ledger_manager.hpp"
#include "perdure/persistence/detail/send_attempt.hpp"

namespace perdure::detail {

void DeliverySender::sendReleases(Route& route) {
  const auto& tokens = route.lane.tokens();
  for (LaneToken *token = tokens.front(), *next = nullptr; token != nullptr; token = next) {
    next = tokens.after(*token);
    if (!token->owed || token->release != LaneToken::Release::Idle) continue;
    if (!token->reached) {
      // The lane may have got a new delivery since it emptied, earlier in this tick.
      token->owed = false;
      if (token->deliveries == 0) cell_.ledgerManager().forget(*token);
      continue;
    }
    token->owed = false;
    token->release = LaneToken::Release::InFlight;
    // Only an earlier incarnation can have left a transmission on another node's path.
    const Origin origin = token != route.lane.current ? originOn(route) : Origin();
    // The gate holds it until the settlements that it speaks of are durable.
    cell_.gate().pass(
        attempt(Envelope::Type::Release, route, nullptr, {outbox_.releaseFor(*token), {}, origin}));
  }
}

void DeliverySender::releaseAnswered(const SendAttempt& release) {
  LaneToken* token = release.lane->findToken(release.transmission.id.token);
  invariant(token != nullptr && token->release == LaneToken::Release::InFlight,
            "a token is kept while its release is in flight");
  Route& route = routeOf(*release.lane);
  touch(route);
  token->release = LaneToken::Release::Idle;
  if (const Error* error = release.answer.error.get()) {
    probe<"delivery: a release fails">();
    token->owed = true;
    route.releaseCameEarly_ = error->code == ErrorCode::Full;
    if (mayHaveAppeared(release, *error)) return;
    token->release = LaneToken::Release::Failed;
    return cell_.durableShard().addStalled(route);
  }
  if (token->deliveries == 0 && !token->owed) cell_.ledgerManager().forget(*token);
}

LaneToken* DeliverySender::failedRelease(const Lane& lane) {
  LaneToken* token = lane.tokens().front();
  while (token != nullptr && token->release != LaneToken::Release::Failed) {
    token = lane.tokens().after(*token);
  }
  return token;
}

void DeliverySender::retryReleases(Route& route) {
  while (LaneToken* token = failedRelease(route.lane)) token->release = LaneToken::Release::Idle;
  touch(route);
}

}  // namespace perdure::detail
