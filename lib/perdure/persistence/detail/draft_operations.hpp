#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "perdure/core/detail/actor_key.hpp"
#include "perdure/core/result.hpp"

namespace perdure::detail {

struct Instruction;

/// The part of a Draft that updates indexes or purges the actor.
class DraftOperations {
 public:
  bool empty() const { return instructions_.empty(); }
  void clear() { instructions_.clear(); }
  /// An Index or a Purge, which outlives the draft's use.
  void add(const Instruction& instruction) { instructions_.push_back(&instruction); }

  /// Checks and encodes them. A purge comes first, wherever it was passed.
  Result<void> prepare(ActorKey actor, std::uint64_t lastEvent);
  /// These are for after `prepare`.
  bool purges() const { return purge_ != nullptr; }
  /// Whether the purge also takes durable timers and idempotency keys.
  bool purgesLedger() const;
  const std::string& encoded() const { return encoded_; }
  /// Empties the state if it purges. Throws what the state's constructor or assignment throws.
  void apply(void* state) const;

 private:
  std::vector<const Instruction*> instructions_;
  const Instruction* purge_ = nullptr;
  std::string encoded_;
};

}  // namespace perdure::detail
