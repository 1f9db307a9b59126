#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/core/detail/address.hpp"
#include "perdure/core/detail/hash_chain.hpp"
#include "perdure/delivery/detail/ledger_log.hpp"
#include "perdure/delivery/detail/transmission.hpp"
#include "perdure/runtime/detail/pooled_bytes.hpp"

namespace perdure::detail {

class Lane;

/// A delivery that is not settled for good.
struct Outgoing final : Fact, Link<Lane>, Pooled {
  enum class Stage : std::uint8_t {
    Unsettled,
    /// Sent on as if unsettled until the abandonment is durable. Were it skipped sooner, a crash
    /// would bring it back behind the receiver's watermark, to be confirmed but never handled.
    Abandoned,
    /// Out of the lane's queue, until the sender's `onRejected` has retired it.
    Rejected,
  };

  explicit Outgoing(std::string_view message) : payload(message) {}
  std::uint64_t hash() const { return id.sequence; }
  void write(std::string& frames) const override;

  Outgoing* nextInBucket = nullptr;
  Lane* lane = nullptr;
  RawId id;
  std::uint64_t type = 0;
  Timestamp created;
  PooledBytes payload;

  /// The sender's write that stores it; it is not sent before that is durable.
  std::uint64_t ticket = 0;
  std::unique_ptr<Error> lastError;
  /// Counts its transmissions, to tell the answer to the latest from the others.
  std::uint32_t serial = 0;
  /// Transmissions that were not merely deferred.
  std::uint32_t attempts = 0;
  std::uint32_t unanswered = 0;
  Stage stage = Stage::Unsettled;
  /// It is before the lane's cursor.
  bool sent = false;
  /// Whether the hook for its stage has been started.
  bool announced = false;
};

/// The deliveries to one destination, sent in order through a window (go-back-N).
///
/// The window shrinks to what the receiver took when it defers one, and grows back as they settle.
/// So a full mailbox slows the lane without stopping it. Only a failure stops it, until `rewind`.
class Lane : public Link<Lane>, public Pooled {
 public:
  /// For whoever drives the lane; destroyed with it.
  struct Attachment {
    virtual ~Attachment() = default;
  };

  Lane(Address destination, std::uint64_t hash) : destination_(destination.bytes()), hash_(hash) {}

  Address destination() const { return Address(destination_.view()); }
  std::uint64_t hash() const { return hash_; }
  /// Without the rejected.
  std::size_t size() const { return size_; }
  const List<Outgoing, Lane>& queue() const { return queue_; }
  const List<Outgoing, Lane>& rejected() const { return rejected_; }
  bool stopped() const { return stopped_; }

  /// The delivery to transmit next, if the window has room for it.
  Outgoing* next(std::size_t window) const;
  /// Records that `next` is being transmitted.
  Transmission transmit();
  /// Starts loading the deliveries that follow this one.
  void prefetchAfter(const Outgoing& delivery) const {
    const Outgoing* next = queue_.after(delivery);
    if (next == nullptr) return;
    prefetch(queue_.after(*next), sizeof(Outgoing));
    next->payload.prefetchStart();
  }
  /// Starts again from the oldest.
  void rewind();

  Lane* nextInBucket = nullptr;
  std::unique_ptr<Attachment> attachment;

 private:
  friend class Outbox;
  void append(Outgoing& delivery);
  void takeOut(Outgoing& delivery);
  void goBackTo(Outgoing& delivery);

  PooledBytes destination_;
  std::uint64_t hash_;
  List<Outgoing, Lane> queue_;
  List<Outgoing, Lane> rejected_;
  Outgoing* cursor_ = nullptr;
  std::size_t size_ = 0;
  std::size_t sent_ = 0;
  std::size_t sentBytes_ = 0;
  std::size_t unanswered_ = 0;
  /// In eighths of a message; 0 until the receiver has deferred one.
  std::size_t allowance_ = 0;
  bool stopped_ = false;
  /// The tokens whose receipts or rejections may now be of no use.
  std::vector<Token, PoolAllocator<Token>> toRelease_;
};

/// One sender's unsettled deliveries. Every operation costs the same whatever the backlog.
class Outbox {
 public:
  Outbox() = default;
  Outbox(const Outbox&) = delete;
  Outbox& operator=(const Outbox&) = delete;
  ~Outbox();

  /// With the rejected.
  std::size_t size() const { return deliveries_.size(); }
  std::size_t unconfirmed() const { return unconfirmed_; }
  /// Those that a recovery would find after the write being made: all but the abandoned.
  std::size_t stored() const { return size() - abandoned_; }
  const List<Lane, Lane>& lanes() const { return laneList_; }
  Lane* findLane(Address destination) const;
  Outgoing* find(const RawId& id) const;
  Outgoing* findSequence(std::uint64_t sequence) const;

  Outgoing& add(Address destination, const RawId& id, std::uint64_t type, Timestamp created,
                std::string_view payload);
  /// Puts the lanes in order after a replay, in which rewritten records come late.
  void sort();

  /// Applies any verdict but Confirmed, for which there is `remove`. `error` goes with Failed and
  /// Rejected.
  void answered(Outgoing& delivery, std::uint32_t serial, Verdict verdict,
                std::optional<Error> error);
  void abandon(Outgoing& delivery);
  /// The lane stays, even if empty, until `takeReleases`.
  void remove(Outgoing& delivery);

  /// Calls `send` with each release that the lane owes its destination, to be sent once all
  /// removals so far are durable. Destroys the lane if it is empty, and then returns false.
  template <class Send>
  bool takeReleases(Lane& lane, Send send) {
    for (const Token& token : lane.toRelease_) send(limitRelease(lane, token));
    lane.toRelease_.clear();
    return !eraseIfEmpty(lane);
  }

 private:
  RawId limitRelease(const Lane& lane, const Token& token) const;
  bool eraseIfEmpty(Lane& lane);

  HashChain<Outgoing> deliveries_;
  HashChain<Lane> lanes_;
  List<Lane, Lane> laneList_;
  std::size_t unconfirmed_ = 0;
  std::size_t abandoned_ = 0;
  std::uint64_t newestRemoved_ = 0;
};

}  // namespace perdure::detail
