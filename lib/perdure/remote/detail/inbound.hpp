// The requests that come over one connection, from their arrival to their answers.
//
// Each request is routed as it is read. One that has to wait for room waits at its mailbox, so the
// connection never stops for a slow actor. The sender's window bounds how many can wait, and a peer
// that exceeds the window breaks the protocol.
//
// A request holds its slot until its one answer is written. An actor may keep the envelope for
// longer than that: after a Cancel, or after the connection has ended. The envelope is then
// detached from its slot, and whatever the actor answers is dropped.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "perdure/actor/detail/router.hpp"
#include "perdure/remote/detail/exposure.hpp"
#include "perdure/remote/detail/items.hpp"

namespace perdure::detail {

/// Used on shard 0, and abandoned before that closes. The `read` functions throw MalformedBytes.
class Inbound {
 public:
  Inbound(std::shared_ptr<Router> router, const Exposure& exposure, ItemWriter& writer)
      : router_(std::move(router)), exposure_(exposure), writer_(writer) {}
  Inbound(const Inbound&) = delete;
  Inbound& operator=(const Inbound&) = delete;
  ~Inbound() { abandonAll(); }

  void readDestination(WireReader& in);
  void readToken(WireReader& in);
  void readOrigin(WireReader& in);
  void readRequest(Item item, WireReader& in, const BodyReader& bodies);
  /// The request is bounced unless the peer is a member of the cluster.
  void readRelayed(WireReader& in, const BodyReader& bodies, bool fromMember);
  void readCancel(WireReader& in);

  /// The answers so far are on their way.
  void drained() { sinceDrained_ = 0; }
  /// Nothing more is written. Actors that hold a request see it abandoned.
  void abandonAll();

 private:
  class Request;

  Result<void> checkExposed(const Body* message);
  std::size_t readSlot(WireReader& in);
  Transmission readTransmission(Item item, WireReader& in) const;
  Request& open(Item item, std::size_t slot, const Transmission& transmission, BodyPtr body,
                std::size_t bytes);
  void route(Request& request);
  void detach(Request& request);
  void answer(Request& request);
  Result<void> writeReply(std::size_t slot, const Body& value);
  void writeBounce(std::size_t slot);
  void writeFailure(std::size_t slot, Verdict verdict, const Error& error);

  std::shared_ptr<Router> router_;
  const Exposure& exposure_;
  ItemWriter& writer_;
  TargetPtr to_;
  bool exposed_ = false;
  /// The last type of message that was found to be exposed at `to_`.
  const Schema* allowed_ = nullptr;
  Token token_{};
  Origin origin_;
  std::vector<Request*> slots_;
  std::size_t open_ = 0;
  std::size_t openBytes_ = 0;
  /// Requests read since the answers were last taken for sending.
  std::size_t sinceDrained_ = 0;
};

}  // namespace perdure::detail
