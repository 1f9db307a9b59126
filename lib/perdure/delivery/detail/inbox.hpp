// What one actor remembers of the deliveries that it has consumed.
//
// A set of all ids would grow for ever, and a set that forgets by count or by age would let a late
// duplicate through. But the deliveries of one token are consumed in order, so one *watermark* for
// each token says which are done. Only the verdicts other than Confirmed are kept one by one. All
// of it goes when the sender *releases* the token, which it does once it will never resend.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/core/detail/hash_chain.hpp"
#include "perdure/delivery/detail/ledger_log.hpp"
#include "perdure/delivery/detail/transmission.hpp"
#include "perdure/runtime/detail/pool.hpp"

namespace perdure::detail {

class Inbox : public Pooled {
 public:
  struct Judgement {
    /// Empty if the delivery is to be handled. It is then open until `close`.
    std::optional<Verdict> verdict;
    /// For Rejected and PartlyDone.
    std::string_view reason;
  };

  enum class Released : std::uint8_t {
    Nothing,
    Something,
    /// A delivery that it covers is being handled, as an abandoned one can be. Release it later.
    NotYet,
  };

  /// An inbox that is not stored knows nothing of the deliveries before the first that it saw.
  enum class Memory : std::uint8_t { Stored, Fleeting };

  explicit Inbox(Memory memory = Memory::Stored) : memory_(memory) {}
  Inbox(const Inbox&) = delete;
  Inbox& operator=(const Inbox&) = delete;
  ~Inbox() { receipts_.deleteAll(); }

  /// Gathers the facts for `decide` in exactly_once.hpp.
  Judgement judge(const Transmission& transmission);
  bool hasConsumed(const RawId& id) const;
  /// These three return what a persistent actor has to store.
  LedgerEntry& consume(const RawId& id);
  /// `verdict` is Rejected or PartlyDone, and replaces an earlier one.
  LedgerEntry& remember(const RawId& id, Verdict verdict, std::string_view reason);
  /// From now on, transmissions from earlier epochs of that partition get the verdict Failed.
  LedgerEntry& fence(const Origin& origin) { return consume({origin.epoch, fenceToken(origin)}); }
  /// The delivery has been answered, consumed or not.
  void close(const RawId& id);
  /// The sender has stored the settlement of all deliveries of this token up to this one.
  Released release(const RawId& upTo);

  std::size_t size() const { return receipts_.size() + verdicts_; }

 private:
  /// A delivery below the watermark that was not confirmed.
  struct KeptVerdict final : LedgerEntry {
    void write(std::string& frames) const override;
    RawId id;
    Verdict verdict = Verdict::Rejected;
    std::string reason;
  };

  struct Receipt final : LedgerEntry, Pooled {
    std::uint64_t hash() const { return consumed.token[0]; }
    void write(std::string& frames) const override;
    bool isOpen(std::uint64_t sequence) const;
    void markOpen(std::uint64_t sequence);
    bool anyOpen() const { return firstOpen < open.size(); }

    Receipt* nextInBucket = nullptr;
    RawId consumed;
    /// The watermark does not speak for sequences below this.
    std::uint64_t since = 0;
    std::map<std::uint64_t, KeptVerdict> verdicts;
    /// The sequences that are being handled, sorted, from `firstOpen` on.
    std::vector<std::uint64_t, PoolAllocator<std::uint64_t>> open;
    std::size_t firstOpen = 0;
  };

  /// A fence is a watermark of epochs, so it is kept as a receipt, which nobody releases.
  static Token fenceToken(const Origin& origin) { return {origin.partition, 0}; }
  Receipt* find(const Token& token) const;
  Receipt& findOrAdd(const Token& token);
  void erase(Receipt& receipt);

  HashChain<Receipt> receipts_;
  std::size_t verdicts_ = 0;
  Memory memory_;
};

}  // namespace perdure::detail
