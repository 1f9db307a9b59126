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

/// Decides which transmissions an actor handles: each delivery once, and in order. A receipt is a
/// watermark for one token, and stays until its sender releases it.
class Inbox : public Pooled {
 public:
  struct Judgement {
    /// Empty if the delivery is to be handled. It is then open until `close`.
    std::optional<Verdict> verdict;
    std::string_view reason;
  };

  /// One that is not stored knows nothing of the deliveries before the first that it saw.
  enum class Memory : std::uint8_t { Stored, Fleeting };

  explicit Inbox(Memory memory = Memory::Stored) : memory_(memory) {}
  Inbox(const Inbox&) = delete;
  Inbox& operator=(const Inbox&) = delete;
  ~Inbox() { receipts_.deleteAll(); }

  Judgement judge(const Transmission& transmission);
  /// These two return what a persistent actor has to store.
  Fact& consume(const RawId& id);
  Fact& reject(const RawId& id, std::string_view reason);
  /// The delivery has been answered, consumed or not. Returns a release that came while deliveries
  /// were open, and is to be applied again now that none is.
  [[nodiscard]] std::optional<RawId> close(const RawId& id);
  /// The sender has stored the settlement of all deliveries of this token up to this one. Returns
  /// whether that dropped anything.
  bool release(const RawId& upTo);

  std::size_t size() const { return receipts_.size() + rejections_; }

 private:
  struct Rejection final : Fact {
    void write(std::string& frames) const override;
    RawId id;
    std::string reason;
  };

  struct Receipt final : Fact, Pooled {
    std::uint64_t hash() const { return consumed.token[0]; }
    void write(std::string& frames) const override;
    bool isOpen(std::uint64_t sequence) const;
    bool anyOpen() const { return firstOpen < open.size(); }

    Receipt* nextInBucket = nullptr;
    RawId consumed;
    /// The watermark does not speak for sequences below this.
    std::uint64_t since = 0;
    /// The highest release that found a delivery open, as an abandoned one can be.
    std::uint64_t releasedEarly = 0;
    std::map<std::uint64_t, Rejection> rejections;
    std::vector<std::uint64_t, PoolAllocator<std::uint64_t>> open;  // sorted, from firstOpen on
    std::size_t firstOpen = 0;
  };

  Receipt* find(const Token& token) const;
  Receipt& findOrAdd(const Token& token);
  void erase(Receipt& receipt);

  HashChain<Receipt> receipts_;
  std::size_t rejections_ = 0;
  Memory memory_;
};

}  // namespace perdure::detail
