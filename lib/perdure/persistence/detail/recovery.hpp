// Reads back what one actor has stored: all of it exactly, or an error that says where it stopped
// (P8).
//
// The state comes from the newest snapshot that can be read, and the events after it. A snapshot is
// only a cache, so an unusable one gives way to the older one or to the events, as long as those
// are not deleted. An event is never skipped: a state that lacks one would look sound and be wrong.
// The ledger is replayed from its trim point.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "perdure/journal/detail/journal.hpp"
#include "perdure/persistence/detail/enumerator_pins.hpp"
#include "perdure/persistence/detail/state_decoder.hpp"

namespace perdure::detail {

class DurableShard;
class Ledger;

/// What the recoveries on one shard have learned about the store.
struct RecoveryMemory {
  EnumeratorPins pins;
  /// The states whose `apply` has been seen to disagree with a snapshot.
  std::set<const StateType*> changed;
};

/// recovery_check.cpp has the check of a snapshot that another build made.
class Recovery {
 public:
  /// The code of the error for an exception from the user's `apply` or `upgrade`.
  static constexpr ErrorCode userThrew = ErrorCode::Rejected;

  /// `key` and `head` outlive it.
  Recovery(DurableShard& shard, ActorKey key, const Head& head)
      : shard_(shard), key_(key), head_(head) {}

  Task<Result<void>> restoreState(const StateType& type, void* state);
  Task<Result<void>> restoreLedger(Ledger& ledger);

  /// Of the snapshot that was loaded. If none was, or if the journal still holds a wrong one, it is
  /// the event at which the state is empty: 0, or the last that was purged.
  std::uint64_t snapshotNumber() const { return stale_ ? head_.purged : snapshotNumber_; }
  std::size_t snapshotSize() const { return snapshotSize_; }
  /// The newest snapshot was unreadable, wrong or of an old type.
  bool fellBack() const { return fellBack_ || stale_; }

 private:
  using Decoder = StateDecoder;
  struct Loaded {
    std::size_t size = 0;
    bool upgraded = false;
    /// The state's bytes, if they are to be checked against the events.
    std::optional<std::string> unchecked{};
  };
  /// The state at each kept snapshot, as the events give it.
  struct Replayed {
    std::string older;
    std::string newest;
  };

  /// Whether the stored bytes or the user's code are to blame, so that trying again is no use.
  static bool isLasting(const Error& error);

  /// Whether all the events since the empty state are there.
  bool hasWholeHistory() const { return head_.trimmed.events == head_.purged; }

  /// Calls `work`, on another thread if a state of `bytes` is large.
  template <class T>
  Task<Result<T>> workOn(std::size_t bytes, std::function<Result<T>()> work) {
    Result<T> result;
    auto running = runWork(bytes, [&] { result = work(); });
    co_await running;
    co_return result;
  }
  Task<void> runWork(std::size_t bytes, std::function<void()> work);

  Task<Result<Decoder>> decoderFor(const Schema& stored, Purpose purpose);
  Task<Result<Loaded>> loadSnapshot(std::uint64_t number, void* state);
  /// On any thread.
  Result<Loaded> decodeSnapshot(Snapshot snapshot, Decoder decoder, void* state) const;
  static Result<void> readSnapshot(const Reader& reader, std::string_view bytes, void* state);
  Task<Result<void>> replayEvents(std::uint64_t after, std::uint64_t last, void* state);
  /// Stops at the end, or before a record whose type it has not met.
  Result<void> applyKnown(std::string_view& frames, std::uint64_t& number, void* state) const;

  /// `stored` is the encoding of the state as it was loaded.
  Task<Result<void>> checkSnapshot(std::string stored, bool upgraded);
  static Result<std::string> encodeState(const ValueType& type, const void* state);
  /// From the snapshot `older` if `fromOlder`, and else from the first event.
  Task<Result<Replayed>> replayToSnapshot(std::uint64_t older, bool fromOlder, void* scratch);
  Task<Result<void>> rebuildSnapshots(std::uint64_t older, Replayed replayed);
  Task<bool> replaceSnapshot(std::uint64_t number, std::string_view bytes);

  DurableShard& shard_;
  ActorKey key_;
  const Head& head_;
  const StateType* type_ = nullptr;
  void* state_ = nullptr;
  std::vector<std::pair<std::uint64_t, Decoder>> decoders_;
  std::uint64_t snapshotNumber_ = 0;
  std::size_t snapshotSize_ = 0;
  bool fellBack_ = false;
  bool stale_ = false;
};

}  // namespace perdure::detail
