#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "perdure/journal/detail/journal.hpp"

namespace perdure::detail {

class DurableShard;
class Ledger;
struct Reader;
struct StateType;

/// Reads back what one actor has stored: all of it exactly, or an error that says where it stopped.
class Recovery {
 public:
  /// The code of the error for an exception from the user's `apply` or `upgrade`.
  static constexpr ErrorCode userThrew = ErrorCode::Rejected;

  /// `key` and `head` outlive it.
  Recovery(DurableShard& shard, ActorKey key, const Head& head)
      : shard_(shard), key_(key), head_(head) {}

  Task<Result<void>> restoreState(const StateType& type, void* state);
  Task<Result<void>> restoreLedger(Ledger& ledger);

  /// Of the snapshot that was loaded; 0 if none was.
  std::uint64_t snapshotNumber() const { return snapshotNumber_; }
  std::size_t snapshotSize() const { return snapshotSize_; }
  /// The newest snapshot was unreadable, or of an old type.
  bool fellBack() const { return fellBack_; }

 private:
  Task<Result<void>> loadSnapshot(std::uint64_t number);
  Task<Result<void>> replayEvents();
  /// Stops at the end, or before a record whose type it has not met.
  Result<void> applyKnown(std::string_view& frames, std::uint64_t& number) const;

  DurableShard& shard_;
  ActorKey key_;
  const Head& head_;
  const StateType* type_ = nullptr;
  void* state_ = nullptr;
  std::vector<std::pair<std::uint64_t, const Reader*>> readers_;
  std::uint64_t snapshotNumber_ = 0;
  std::size_t snapshotSize_ = 0;
  bool fellBack_ = false;
};

}  // namespace perdure::detail
