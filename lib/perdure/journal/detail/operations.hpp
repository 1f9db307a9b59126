// What a write does beside adding records: it updates its actor's entries in an index, or purges
// the actor.
//
// Operations lie side by side as bytes, as records do, so a write that has none pays for none. They
// take effect in order, after the write's records. Each changes only what belongs to its own actor,
// so the writes of different actors may be applied in any order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "perdure/core/result.hpp"
#include "perdure/journal/detail/write_batch.hpp"

namespace perdure::detail {

inline constexpr std::size_t maxIndexNameSize = 100;
inline constexpr std::size_t maxIndexKeySize = 255;
inline constexpr std::size_t maxIndexKeys = 64;
inline constexpr std::size_t maxIndexValueSize = 1024;
/// For the index's name, one key, and the actor's kind and name together, since they make one key
/// of LMDB. A zero byte in the key counts twice.
inline constexpr std::size_t maxIndexEntrySize = 500;

/// Replaces all the entries that the actor has in one index, with one for each key.
///
///     u8 1, the name, u8 count of keys, each key, u16 size of the value, the value
///
/// The name and each key follow their size in one byte.
struct IndexUpdate {
  std::string_view index;
  /// Sorted, without repeats. None takes the actor out of the index.
  std::vector<std::string_view> keys{};
  std::string_view value{};
  bool operator==(const IndexUpdate&) const = default;
};

/// Deletes the actor's events up to `upTo`, all its snapshots and all its index entries, and sets
/// `Head::purged`. `upTo` is the last event before the write, or one within it.
///
///     u8 2, u64 upTo
struct Purge {
  std::uint64_t upTo = 0;
};

using WriteOperation = std::variant<IndexUpdate, Purge>;

/// `update` has passed `checkIndexUpdate`.
void addOperation(std::string& out, const IndexUpdate& update);
void addOperation(std::string& out, Purge purge);
/// Takes the first off `bytes`, into which it then points. False at the end, and at one that is
/// malformed, which leaves `bytes` not empty.
bool takeOperation(std::string_view& bytes, WriteOperation& operation);

/// Invalid or TooLarge, naming the limit.
Result<void> checkIndexName(std::string_view index);
Result<void> checkIndexUpdate(ActorKey actor, const IndexUpdate& update);
/// It depends on nothing but the write. Operations that pass are never refused.
Result<void> checkOperations(const WriteBatch& batch, const AtomicWrite& write);
/// The same, for a write that takes its actor from event `before` to event `last`.
Result<void> checkOperations(ActorKey actor, std::string_view operations, std::uint64_t before,
                             std::uint64_t last);

}  // namespace perdure::detail
