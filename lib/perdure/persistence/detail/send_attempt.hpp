// What a delivery sender sends, and how the answers find their way back to it.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "perdure/persistence/detail/delivery_sender.hpp"
#include "perdure/runtime/detail/scheduler.hpp"

namespace perdure::detail {

/// Where answers come back to, from any thread and at any time. It lasts until its delivery sender
/// and all attempts are gone. Those that come back while the delivery sender lives need no locked
/// instruction.
class DeliverySender::ReturnAddress : public Pooled {
 public:
  ReturnAddress(DeliverySender& owner, std::shared_ptr<Port> home)
      : sender(&owner), port(std::move(home)) {}

  /// These three are for the delivery sender's thread.
  void sent() { ++away_; }
  void returned() { orphaned_ ? dropped() : void(--away_); }
  void orphan() {
    orphaned_ = true;
    count(away_);
  }
  void dropped() { count(-1); }

  /// Null once it has halted.
  DeliverySender* sender;
  const std::shared_ptr<Port> port;

 private:
  // Until `orphan`, the balance only falls from zero.
  void count(std::int64_t change) {
    if (balance_.fetch_add(change, std::memory_order_acq_rel) + change == 0) delete this;
  }

  std::int64_t away_ = 0;
  std::atomic<std::int64_t> balance_ = 0;
  bool orphaned_ = false;
};

/// One transmission or release, which comes back with its answer without passing the sender's
/// mailbox.
class DeliverySender::SendAttempt final : public TrackedEnvelope {
 public:
  SendAttempt(Type what, const Route& route, BodyPtr message, const Transmission& header,
              ReturnAddress& home)
      : TrackedEnvelope(what, route.target, std::move(message), header),
        lane(&route.lane),
        home_(&home) {
    home.sent();
  }
  ~SendAttempt() override {
    if (home_ != nullptr) home_->dropped();
  }

  void completed() override {
    returning_ = true;
    Scheduler::send(home_->port, *this);
  }
  void run() override {
    if (!returning_) return TrackedEnvelope::run();
    const std::unique_ptr<SendAttempt> self(this);
    if (home_->sender != nullptr) home_->sender->returned(*this);
    std::exchange(home_, nullptr)->returned();
  }
  void drop() override { delete this; }

  /// For a release, whose token keeps the lane in being. The target cannot say which lane it is: an
  /// address that names this node as its peer makes the same target as one that names none.
  Lane* lane;
  std::uint32_t serial = 0;
  std::uint32_t nudgesBefore = 0;

 private:
  ReturnAddress* home_;
  bool returning_ = false;
};

}  // namespace perdure::detail
