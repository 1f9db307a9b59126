// This node's requests to one peer, from `send` to their answers.
//
// All actors share one connection to the peer. With one queue and one window for all, a destination
// that stops answering would fill the window and stop the others. So each destination has a *flow*:
// a queue, and a window that is a share of the room that is left. Destinations that stop answering,
// however many, thus leave room for the rest, and the flows that have room take turns.
//
// An envelope is in exactly one place until it is completed:
//
//     its flow's queue        there is no connection yet, or no room
//     awaitingStoreCheck_     a delivery or a release, until PeerStores has checked the peer's
//     store a slot                  it was transmitted, and the peer's answer will name that slot
//     the RefusalQueue        it has failed
//
// When a connection ends, what is in a slot fails with OutcomeUnknown, since it may have arrived.
// What is queued has had no effect, and can wait for the next connection.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "perdure/actor/detail/shard.hpp"
#include "perdure/core/detail/hash_chain.hpp"
#include "perdure/remote/detail/items.hpp"

namespace perdure::detail {

/// Completes refused envelopes a little later, since a dead-letter hook may do anything.
class RefusalQueue final : public Job {
 public:
  ~RefusalQueue() override { run(); }
  void add(Envelope& envelope, Error error);
  void run() override;

 private:
  Scheduler& scheduler_ = Scheduler::here();
  List<Envelope> refused_;
};

/// Used on shard 0. It outlasts a connection if requests are waiting for the next.
class Outbound {
 public:
  /// `checkStore` is called when deliveries wait for `admitDeliveries` or `refuseDeliveries`.
  Outbound(std::string peer, RefusalQueue& refusals,
           std::function<void(const std::string&)> checkStore)
      : peer_(std::move(peer)),
        refusals_(refusals),
        checkStore_(std::move(checkStore)),
        memory_(Shard::here()->requestMemory()) {}
  Outbound(const Outbound&) = delete;
  Outbound& operator=(const Outbound&) = delete;
  /// After `detach` and `refuseWaiting`.
  ~Outbound();

  const std::string& peer() const { return peer_; }
  /// Null between connections.
  ItemWriter* writer() const { return writer_; }
  bool hasWaiting() const { return waiting_ != 0 || !awaitingStoreCheck_.empty(); }
  /// Whether a node that stops now would lose something that nobody resends or waits for.
  bool isBusy() const;

  void send(Envelope& envelope);
  /// Transmits what waits, as far as there is room.
  void pump();
  /// Call it when a sender has stopped waiting. It cancels that request, now or soon.
  void lookForAbandoned();
  void readAnswer(Item item, WireReader& in, const BodyReader& bodies);
  void readBounce(WireReader& in);

  /// `relays` if the peer shares this node's journal.
  void attach(ItemWriter& writer, bool relays);
  /// The peer has the right store, so deliveries and releases may use this connection.
  void admitDeliveries();
  void refuseDeliveries(const Error& why);
  /// What is in flight fails; what waits stays.
  void detach(const Error& why);
  void refuseWaiting(const Error& why);

 private:
  struct Flow;
  struct Slot {
    Envelope* envelope = nullptr;
    Flow* flow = nullptr;
    std::uint32_t bytes = 0;
    bool cancelled = false;
  };

  Flow& flowTo(const TargetPtr& target);
  void refile(Flow& flow);
  bool hasRoom() const;
  bool hasRoom(const Flow& flow) const;
  void enqueue(Flow& flow, Envelope& envelope);
  Envelope& dequeue(Flow& flow, Envelope& envelope);
  Result<void> transmit(Flow& flow, Envelope& envelope);
  void writeRequest(const Envelope& envelope, std::uint32_t slot, const Payload& payload);
  FrameWriter& startRequest(const Envelope& envelope, Item item);
  std::size_t readSlot(WireReader& in) const;
  Envelope& freeSlot(std::size_t slot);
  void sweep();
  void auditCounts() const;

  std::string peer_;
  RefusalQueue& refusals_;
  std::function<void(const std::string&)> checkStore_;
  /// Deliveries and releases that wait, in order, until the peer's store is known.
  List<Envelope> awaitingStoreCheck_;
  bool admitted_ = false;
  ItemWriter* writer_ = nullptr;
  bool relays_ = false;
  HashChain<Flow> flows_;
  /// Flows with something waiting: those whose turn will come, and those whose window is full.
  List<Flow> ready_;
  List<Flow> blocked_;
  std::size_t waiting_ = 0;
  /// For what waits in the flows.
  MemoryShare memory_;
  std::vector<Slot> slots_;
  std::vector<std::uint32_t> freeSlots_;
  std::size_t openBytes_ = 0;
  std::size_t openNotices_ = 0;
  /// What the connection was last told.
  TargetPtr to_;
  std::optional<Token> token_;
  Origin origin_;
  MemberTimer<Outbound, &Outbound::sweep> sweeper_{*this};
};

/// The error for a message that did not leave.
Error notReached(std::string_view peer, const Error& why);

}  // namespace perdure::detail
