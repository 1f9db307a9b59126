// Keeps the idempotency keys of one incarnation: it looks them up, stores them and drops them.
//
// Keys are ledger records, so they are atomic with the events of their write in every journal. They
// are never written again. The ledger is only kept from being trimmed past them, until they expire.
// The index is loaded when the first keyed request comes, and not with the actor.
#pragma once

#include <cstdint>
#include <optional>

#include "perdure/delivery/detail/key_index.hpp"
#include "perdure/delivery/detail/ledger.hpp"
#include "perdure/persistence/detail/key_reads.hpp"
#include "perdure/runtime/detail/timer_wheel.hpp"

namespace perdure::detail {

class DurableCell;

class KeyKeeper final : Timer {
 public:
  /// Nothing if the key is new.
  using Found = Result<std::optional<KeyReads::Known>>;

  /// Where a record lies in the open batch.
  struct Appended {
    std::uint64_t number = 0;
    std::uint64_t ticket = 0;
    Extent frame;
  };

  KeyKeeper(DurableCell& cell, Ledger& ledger);

  /// Whether `takeFound` can answer for this key. If not, it reads the journal, and then lets the
  /// cell go on.
  bool lookUp(const Token& key);
  Found takeFound(const Token& key);

  /// Its key was looked up. The caller seals the record into a write.
  Appended append(const KeyRecord& record);
  /// Puts `record` in the place of `earlier`. False unless that is still the end of the open batch.
  bool replace(const Appended& earlier, const KeyRecord& record);
  /// For a write that trims all of the ledger before it.
  void dropAll();
  void halt() { cancelTimer(); }

 private:
  Task<Result<void>> read(Token key);
  Task<Found> find(Token key);
  std::string& frames() const;
  void setTimer();
  void expired() override;

  DurableCell& cell_;
  Ledger& ledger_;
  const Timestamp::duration keptFor_;
  KeyIndex index_;
  bool loaded_;
  bool reading_ = false;
  /// Counts the times that keys were dropped, which outdates a read that is under way.
  std::uint32_t drops_ = 0;
  /// The ticket of the write with the last key.
  std::uint64_t lastTicket_ = 0;
  Token foundKey_{};
  std::optional<Found> found_;
};

}  // namespace perdure::detail
