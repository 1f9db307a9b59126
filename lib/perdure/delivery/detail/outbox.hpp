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

/// A token that a lane's destination may keep a receipt for. It is stored from its first delivery
/// until the destination has acknowledged its last release, so no crash can leave a receipt behind.
struct LaneToken final : LedgerEntry, ListHook<Lane>, Pooled {
  enum class Release : std::uint8_t { Idle, InFlight, Failed };

  LaneToken(Lane& owner, const Token& drawn) : lane(owner), token(drawn) {}
  void write(std::string& frames) const override;

  Lane& lane;
  const Token token;
  /// The deliveries for which the destination has to keep its receipt.
  std::size_t deliveries = 0;
  /// The destination could drop more than the last release let it.
  bool owed = false;
  /// False while every transmission so far is known to have left no receipt.
  bool reached = true;
  Release release = Release::Idle;
};

/// A delivery that is not settled for good.
struct Outgoing final : LedgerEntry, ListHook<Lane>, Pooled {
  enum class Stage : std::uint8_t {
    Unsettled,
    /// Sent on as if unsettled until the abandonment is durable. Were it skipped sooner, a crash
    /// would bring it back behind the receiver's watermark, to be confirmed but never handled.
    Abandoned,
    /// Out of the lane's queue, until the sender's `onRejected` has retired it.
    Rejected,
    /// These two are out of the queue until someone decides. In the second it was `onRejected`
    /// that was partly done.
    PartlyDone,
    PartlyCompensated,
  };

  explicit Outgoing(std::string_view message) : payload(message) {}
  std::uint64_t hash() const { return id.sequence; }
  void write(std::string& frames) const override;
  bool isQueued() const { return stage == Stage::Unsettled || stage == Stage::Abandoned; }
  bool isPartlyDone() const {
    return stage == Stage::PartlyDone || stage == Stage::PartlyCompensated;
  }
  /// Whether it waits for a decision.
  bool isHeld() const { return isPartlyDone() || (inDoubt && stage == Stage::Unsettled); }

  Outgoing* nextInBucket = nullptr;
  Lane* lane = nullptr;
  /// Null once it is set aside: its record then says how it stands, and the receiver may forget it.
  LaneToken* token = nullptr;
  RawId id;
  std::uint64_t type = 0;
  Timestamp created;
  PooledBytes payload;
  /// Of the store, when the delivery was made or last cleared of doubt.
  std::uint64_t generation = 0;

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
  /// The store was restored, and the lost part of its history may have settled this one and
  /// released its receipt. It is not sent, and neither are those behind it.
  bool inDoubt : 1 = false;
  /// The answer to one of its transmissions has left open whether that was consumed.
  bool answerWasVague : 1 = false;
  /// The last answer to what was then its latest transmission was Failed.
  bool failedLast : 1 = false;
};

/// The deliveries to one destination, sent in order through a window (go-back-N).
///
/// The window shrinks to what the receiver took when it defers one, and grows back as they settle.
/// So a full mailbox slows the lane without stopping it. Only a failure stops it, until `rewind`.
class Lane : public ListHook<Lane>, public Pooled {
 public:
  /// For whoever drives the lane; destroyed with it.
  struct Attachment {
    virtual ~Attachment() = default;
  };

  Lane(Address destination, std::uint64_t hash) : destination_(destination.bytes()), hash_(hash) {}

  ~Lane();

  Address destination() const { return Address(destination_.view()); }
  std::uint64_t hash() const { return hash_; }
  /// Its deliveries, without the rejected ones.
  std::size_t size() const { return size_; }
  /// An estimate of the memory that all of its deliveries take.
  std::size_t bytes() const { return bytes_; }
  const List<Outgoing, Lane>& queue() const { return queue_; }
  const List<Outgoing, Lane>& rejected() const { return rejected_; }
  /// Those that are partly done or partly compensated.
  const List<Outgoing, Lane>& aside() const { return aside_; }
  const List<LaneToken, Lane>& tokens() const { return tokens_; }
  LaneToken* findToken(const Token& token) const;
  /// Calls `visit` with each of its deliveries.
  template <class Visit>
  void forEach(Visit visit) const {
    for (const auto* list : {&aside_, &rejected_, &queue_}) {
      for (Outgoing* each = list->front(); each != nullptr; each = list->after(*each)) visit(*each);
    }
  }
  bool stopped() const { return stopped_; }
  /// Transmissions of its queue that have had no answer.
  std::size_t unanswered() const { return unanswered_; }

  /// The delivery to transmit next, if the window has room for it.
  Outgoing* next(std::size_t window) const;
  /// Records that `next` is being transmitted.
  Transmission transmit();
  /// Starts loading the deliveries that follow this one. A backlog is cold (`deliver`).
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
  /// The token for new deliveries, if this incarnation has drawn one.
  LaneToken* current = nullptr;

 private:
  friend class Outbox;
  void append(Outgoing& delivery);
  void takeOut(Outgoing& delivery);
  void goBackTo(Outgoing& delivery);

  PooledBytes destination_;
  std::uint64_t hash_;
  List<Outgoing, Lane> queue_;
  List<Outgoing, Lane> rejected_;
  List<Outgoing, Lane> aside_;
  List<LaneToken, Lane> tokens_;
  Outgoing* cursor_ = nullptr;
  std::size_t size_ = 0;
  std::size_t bytes_ = 0;
  std::size_t sent_ = 0;
  std::size_t sentBytes_ = 0;
  std::size_t unanswered_ = 0;
  /// In eighths of a message; 0 until the receiver has deferred one.
  std::size_t allowance_ = 0;
  bool stopped_ = false;
};

/// How an Outgoing stands in a DeliverWithStanding record. The numbers are stored.
enum class StoredStage : std::uint8_t {
  Queued = 0,
  Rejected = 1,
  PartlyDone = 2,
  PartlyCompensated = 3
};
Outgoing::Stage stageOf(StoredStage storedStage);

/// One sender's unsettled deliveries. Every operation costs the same whatever the backlog.
class Outbox {
 public:
  Outbox() = default;
  Outbox(const Outbox&) = delete;
  Outbox& operator=(const Outbox&) = delete;
  ~Outbox();

  /// All deliveries, the rejected ones too.
  std::size_t size() const { return deliveries_.size(); }
  /// Those that are unsettled or held.
  std::size_t unconfirmed() const { return unconfirmed_; }
  std::size_t held() const { return held_; }
  std::size_t tokens() const { return tokens_; }
  /// Those that a recovery would find after the write being made: all but the abandoned.
  std::size_t stored() const { return size() - abandoned_; }
  const List<Lane, Lane>& lanes() const { return laneList_; }
  Lane* findLane(Address destination) const;
  Outgoing* find(const RawId& id) const;
  Outgoing* findSequence(std::uint64_t sequence) const;

  Lane& laneTo(Address destination);
  LaneToken& tokenOf(Lane& lane, const Token& token);
  Outgoing& add(Lane& lane, const RawId& id, std::uint64_t type, Timestamp created,
                std::string_view payload);
  /// Puts the lanes in order after a replay, in which rewritten records come late. No sequence so
  /// far is above `lastSequence`.
  void replayed(std::uint64_t lastSequence);

  /// Applies any verdict but Confirmed, for which there is `remove`, and PartlyDone, for which
  /// there is `setAside`. `error` goes with Failed and Rejected.
  void answered(Outgoing& delivery, std::uint32_t serial, Verdict verdict,
                std::optional<Error> error);
  /// Gives it a stage outside the queue that no longer rests on the receiver's receipt. The caller
  /// stores it again.
  void setAside(Outgoing& delivery, Outgoing::Stage stage, std::string_view reason,
                bool receiverKeepsVerdict = true);
  void setInDoubt(Outgoing& delivery, bool inDoubt);
  void abandon(Outgoing& delivery);
  /// The lane stays, even if empty, until `eraseIfEmpty`.
  void remove(Outgoing& delivery);

  /// What the token's destination may forget once all changes so far are durable.
  RawId releaseFor(const LaneToken& token) const;
  void erase(LaneToken& token);
  /// Destroys a lane that has no deliveries and no tokens.
  bool eraseIfEmpty(Lane& lane);

 private:
  bool countsAgree() const;
  /// Adds it to the counts of its stage, or with -1 takes it out.
  void count(const Outgoing& delivery, int change);
  void setStage(Outgoing& delivery, Outgoing::Stage stage);
  void detach(Outgoing& delivery, bool receiverKeepsVerdict);

  HashChain<Outgoing> deliveries_;
  HashChain<Lane> lanes_;
  List<Lane, Lane> laneList_;
  std::size_t unconfirmed_ = 0;
  std::size_t abandoned_ = 0;
  std::size_t held_ = 0;
  std::size_t tokens_ = 0;
  std::uint64_t newestRemoved_ = 0;
};

}  // namespace perdure::detail
