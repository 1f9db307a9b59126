#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "perdure/journal/detail/write_batch.hpp"
#include "perdure/persistence/detail/draft_operations.hpp"
#include "perdure/persistence/detail/instruction.hpp"
#include "perdure/persistence/persistent_actor.hpp"

namespace perdure::detail {

/// One call of `persist`, encoded and checked against the limits before any of it takes effect. A
/// shard uses one draft over and over.
class Draft {
 public:
  static constexpr std::size_t maxWriteSize = std::size_t{256} << 20;
  static constexpr std::size_t maxTimerKeySize = 255;

  struct PendingEvent {
    const EventType* type;
    const void* value;
    /// If not null, it is applied from `payload` and not from `value`.
    ApplyStored applyStored;
    Extent payload;
  };
  struct PendingRecord {
    const Instruction* instruction;
    /// Null if it has no message.
    const Schema* schema;
    Extent payload;
  };

  /// The events go straight into `batch`. Whatever the outcome, `discard` takes them out again.
  Result<void> prepare(std::span<const WritePart> parts, const StateType& state, WriteBatch& batch);
  static bool marksMayBeLost(std::span<const WritePart> parts);
  void discard() { batch_->frames.events.resize(start_); }

  /// Throws what the user's `apply` throws.
  void apply(void* state);

  std::span<const PendingEvent> events() const { return events_; }
  std::span<const PendingRecord> records() const { return records_; }
  std::string_view payloadOf(const PendingRecord& record) const {
    return std::string_view(payloads_).substr(record.payload.offset, record.payload.size);
  }
  DraftOperations& operations() { return operations_; }
  /// The Consume and Reject instructions that name a Responder.
  std::span<const Instruction* const> responders() const { return responders_; }
  /// Null unless it rejects its own task's message.
  const std::string* rejection() const { return rejection_; }
  bool keepsPending() const { return keepsPending_; }
  bool mayBeLost() const { return mayBeLost_; }
  bool empty() const { return events_.empty() && records_.empty() && operations_.empty(); }
  /// Of its events and messages.
  std::size_t bytes() const { return batch_->frames.events.size() - start_ + payloads_.size(); }
  bool tagged() const { return tagged_; }
  /// It may use the reserve of a full store.
  bool drains() const { return allowedWhenFull_ || (events_.empty() && !addsRecords_); }

 private:
  Result<void> addEvent(const EventType& type, const void* value, ApplyStored applyStored);
  Result<void> endTagged(const EventType& type, const void* value, std::size_t start);
  Result<void> addRecord(const Record& record, const StateType& state);
  Result<void> addMeaning(const Instruction& instruction);
  void addOperation(const Instruction& instruction);
  Result<void> checkSize(const Schema& schema, std::size_t size) const;

  WriteBatch* batch_ = nullptr;
  std::size_t start_ = 0;
  std::vector<PendingEvent> events_;
  std::vector<PendingRecord> records_;
  DraftOperations operations_;
  std::vector<const Instruction*> responders_;
  const std::string* rejection_ = nullptr;
  std::string payloads_;
  /// The last event that was decoded, whose strings the next one uses again.
  BodyPtr decoded_;
  bool keepsPending_ = false;
  bool mayBeLost_ = false;
  bool tagged_ = false;
  bool addsRecords_ = false;
  bool allowedWhenFull_ = false;
};

}  // namespace perdure::detail
