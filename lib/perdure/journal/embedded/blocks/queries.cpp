#include "perdure/journal/embedded/blocks/queries.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "perdure/core/detail/text.hpp"
#include "perdure/journal/embedded/blocks/purges.hpp"
#include "perdure/journal/embedded/blocks/snapshots.hpp"
#include "perdure/journal/embedded/blocks/tags.hpp"

namespace perdure::detail::blocks {
namespace {

/// How much one transaction copies out. While it lasts, the writer cannot reuse freed space.
/// Less takes more transactions for one read. `queue-depth` loads snapshots; no benchmark reads
/// tags.
constexpr std::size_t snapshotBytesAtOnce = std::size_t{8} << 20;
constexpr std::size_t taggedBytesAtOnce = std::size_t{1} << 20;
constexpr std::size_t tagEntriesAtOnce = 4096;

void checkKind(std::string_view kind) {
  if (kind.size() <= maxKindSize) return;
  throw StoreFailure(ErrorCode::Invalid, fmt::format("a kind has at most {} bytes", maxKindSize));
}

/// Keeps the least `limit` of `items`, sorted and without repeats.
template <class T>
void keepLeast(std::vector<T>& items, std::size_t limit) {
  // An item is there twice at most: once from memory and once from the store.
  if (limit < items.size() / 2) {
    const auto end = items.begin() + static_cast<std::ptrdiff_t>(2 * limit);
    std::nth_element(items.begin(), end, items.end());
    items.erase(end, items.end());
  }
  std::ranges::sort(items);
  items.erase(std::unique(items.begin(), items.end()), items.end());
  if (items.size() > limit) items.resize(limit);
}

/// Copies the next slice of a snapshot. False once it is whole.
bool copySnapshotSlice(ReadTransaction& view, const StoredSnapshot& stored, std::string& payload) {
  payload.reserve(stored.size);
  const std::uint64_t end = std::min(stored.size, payload.size() + snapshotBytesAtOnce);
  while (payload.size() < end) payload.append(snapshotPart(view, stored, payload.size()));
  return payload.size() < stored.size;
}

struct TagSlice {
  /// Without their types, times and payloads.
  std::vector<TaggedEvent> events;
  std::vector<RunPosition> runs;
  std::uint64_t end = 0;
};

TagSlice readTagSlice(SharedBlocks& shared, std::string_view tag, std::uint64_t after,
                      std::size_t limit) {
  const auto view = shared.store->beginRead();
  TagSlice slice;
  slice.end = tagEnd(*view, tag);
  if (after > slice.end) {
    throw StoreFailure(ErrorCode::Invalid,
                       fmt::format("tag \"{}\" ends at position {}, before position {}",
                                   printable(tag), slice.end, after));
  }
  scanTag(*view, tag, after, [&](const TagEntry& entry) {
    slice.events.push_back({entry.position, std::string(entry.key), entry.number, {}, 0, {}});
    slice.runs.push_back(entry.run);
    return slice.events.size() < limit;
  });
  return slice;
}

/// The live events of `slice`. It moves `after` over what it gives or passes, and unless
/// `skipDeleted` it stops at a deleted event.
std::vector<TaggedEvent> fetchTagged(SharedBlocks& shared, TagSlice& slice, std::uint64_t& after,
                                     std::size_t limit, bool skipDeleted) {
  std::vector<std::string_view> keys;
  keys.reserve(slice.events.size());
  for (const TaggedEvent& event : slice.events) keys.emplace_back(event.key);
  HeadsView heads(shared, keys);
  TaggedReader reader(heads.view());
  std::vector<TaggedEvent> found;
  std::size_t bytes = 0;
  std::size_t i = 0;
  const TrimPointOf trimmed = [&](std::string_view) {
    return heads.head(i).streams.events.trimmed;
  };
  for (; i < keys.size() && found.size() < limit && bytes < taggedBytesAtOnce; ++i) {
    const TaggedEvent& event = slice.events[i];
    const TagEntry entry{event.position, keys[i], event.number, slice.runs[i]};
    const EventFate fate = fateOf(heads.view(), entry, trimmed);
    if (!skipDeleted && (fate == EventFate::Deleted || entry.positions().first > after + 1)) break;
    after = entry.position;
    if (fate != EventFate::Live) continue;
    const RecordView record = reader.record(entry);
    found.push_back({event.position, event.key, event.number, reader.time(), record.type,
                     std::string(record.payload)});
    bytes += record.payload.size();
  }
  return found;
}

}  // namespace

HeadsView::HeadsView(SharedBlocks& shared, std::span<const std::string_view> keys)
    : shared_(shared), keys_(keys), known_(keys.size()) {
  view_ = shared.beginRead([this](ReadTransaction&, const RecentHeads& heads) {
    version_ = shared_.version;
    for (std::size_t i = 0; i < keys_.size(); ++i) {
      const RecentHead* recent = heads.find(keys_[i]);
      if (recent == nullptr) {
        known_[i].head = shared_.cache.find(keys_[i]);
      } else if (!recent->partial) {
        known_[i] = {recent->head, recent->deferred};
      }
    }
  });
}

ActorHead HeadsView::head(std::size_t index) {
  checkKey(keys_[index]);
  auto& [known, deferred] = known_[index];
  if (known) return deferred ? completed(storedHead(*view_, keys_[index]), *known) : *known;
  known = storedHead(*view_, keys_[index]);
  found_.push_back(index);
  return *known;
}

Head HeadsView::published(std::size_t index, std::uint64_t epoch) {
  Head result = head(index).published(epoch);
  // Without its purge point an actor's events count as deleted, which fails only what needs them.
  result.purged = readUnlessDamaged([&] {
                    return purgePoint(*view_, keys_[index], result.trimmed.events);
                  }).value_or(0);
  return result;
}

void HeadsView::cacheFound() {
  if (found_.empty() || shared_.follows) return;
  const std::scoped_lock lock(shared_.mutex);
  // After further commits, an actor may have written and left the recent heads again.
  if (shared_.version != version_) return;
  for (const std::size_t index : found_) {
    if (shared_.heads.find(keys_[index]) == nullptr)
      shared_.cache.put(keys_[index], known_[index].head.value());
  }
}

void checkKey(std::string_view key) {
  if (ActorKey(key).valid()) return;
  throw StoreFailure(ErrorCode::Invalid,
                     fmt::format("an actor's name has 1 to {} bytes and its kind at most {}",
                                 maxNameSize, maxKindSize));
}

void checkTag(std::string_view tag) {
  if (!tag.empty() && tag.size() <= maxTagSize) return;
  throw StoreFailure(ErrorCode::Invalid, fmt::format("a tag has 1 to {} bytes", maxTagSize));
}

Chunk read(SharedBlocks& shared, std::string_view key, Stream stream, std::uint64_t from,
           std::uint64_t to, std::size_t maxBytes) {
  if (from == 0) throw StoreFailure(ErrorCode::Invalid, "records are numbered from 1");
  HeadsView heads(shared, {&key, 1});
  const StreamHead head = heads.head(0).streams[stream];
  return ChainReader(heads.view()).read(key, stream, head, from, to, maxBytes);
}

Chunk readUnchecked(SharedBlocks& shared, std::string_view key, std::uint64_t number) {
  HeadsView heads(shared, {&key, 1});
  return ChainReader(heads.view())
      .readUnchecked(key, heads.head(0).streams[Stream::Events], number);
}

Snapshot loadSnapshot(SharedBlocks& shared, std::string_view key, std::uint64_t number) {
  checkKey(key);
  Snapshot snapshot;
  snapshot.number = number;
  namingSnapshot(key, number, [&] {
    for (PieceSet copying; snapshot.type == nullptr;) {
      const auto view = shared.store->beginRead();
      const auto stored = findSnapshot(*view, key, number);
      if (!stored) {
        throw StoreFailure(ErrorCode::NotFound,
                           fmt::format("{} does not exist", snapshotName(key, number)));
      }
      // It may have been replaced since the last slice.
      if (std::exchange(copying, stored->pieces) != stored->pieces) snapshot.payload.clear();
      if (copySnapshotSlice(*view, *stored, snapshot.payload)) continue;
      snapshot.type = &readType(*view, stored->type);
    }
  });
  return snapshot;
}

std::vector<std::string> kinds(SharedBlocks& shared) {
  std::set<std::string, std::less<>> found;
  const auto view = shared.beginRead([&](ReadTransaction&, const RecentHeads& heads) {
    heads.forEach([&](const RecentHead& item) {
      const std::string_view kind = ActorKey(item.key).kind();
      if (item.head.exists() && !found.contains(kind)) found.emplace(kind);
    });
  });
  const Key table(Table::Heads);
  const std::string lastName(maxNameSize, '\xff');
  for (Key from = table; const auto entry = seekWithin(*view, table, from);) {
    checkKeyOf(*entry);
    const std::string_view kind = ActorKey(entry->key.substr(1)).kind();
    found.emplace(kind);
    from = Key(table).add(ActorKey::make(kind, lastName)).successor();
  }
  return {found.begin(), found.end()};
}

std::vector<std::string> names(SharedBlocks& shared, std::string_view kind, std::string_view after,
                               std::size_t limit) {
  checkKind(kind);
  std::vector<std::string> found;
  if (limit == 0) return found;
  const std::string prefix = ActorKey::make(kind, {});
  const auto view = shared.beginRead([&](ReadTransaction&, const RecentHeads& heads) {
    std::vector<std::string_view> recent;
    heads.forEach([&](const RecentHead& item) {
      if (!item.key.starts_with(prefix) || !item.head.exists()) return;
      if (const auto name = ActorKey(item.key).name(); name > after) recent.push_back(name);
    });
    keepLeast(recent, limit);
    found.assign(recent.begin(), recent.end());
  });
  const Key table = Key(Table::Heads).add(prefix);
  std::size_t stored = 0;
  scan(*view, table, Key(table).add(after.substr(0, maxNameSize)).successor(),
       [&](const KeyValue& entry) {
         found.emplace_back(entry.key.substr(1 + prefix.size()));
         return ++stored < limit;
       });
  keepLeast(found, limit);
  return found;
}

std::vector<WakeEntry> wakeEntries(SharedBlocks& shared, std::string_view kind,
                                   const std::optional<WakeEntry>& after, std::size_t limit) {
  checkKind(kind);
  if (limit == 0) return {};
  using Due = std::pair<Timestamp, std::string_view>;
  const Due start = after ? Due(after->due, after->name) : Due(Timestamp::min(), {});
  const std::string prefix = ActorKey::make(kind, {});
  std::vector<WakeEntry> found;
  shared.beginRead([&](ReadTransaction& view, const RecentHeads& heads) {
    std::vector<Due> dues;
    heads.forEach([&](const RecentHead& item) {
      if (item.head.wake == never || item.head.wake == RecentHead::unknownWake) return;
      if (!item.key.starts_with(prefix)) return;
      const Due due(item.head.wake, ActorKey(item.key).name());
      if (due > start) dues.push_back(due);
    });
    keepLeast(dues, limit);
    const std::optional<Due> end = dues.size() == limit ? std::optional(dues.back()) : std::nullopt;
    std::size_t stored = 0;
    const Key from = wakeKey(kind, start.first, start.second.substr(0, maxNameSize)).successor();
    scan(view, wakePrefix(kind), from, [&](const KeyValue& indexed) {
      const WakeEntry entry = wakeEntryIn(indexed.key);
      if (end && Due(entry.due, entry.name) > *end) return false;
      // The index follows the stored heads, so a recent head overrules it.
      const RecentHead* recent = heads.find(prefix + entry.name);
      if (recent != nullptr && recent->head.wake != RecentHead::unknownWake) return true;
      dues.emplace_back(entry.due, indexed.key.substr(indexed.key.size() - entry.name.size()));
      return ++stored < limit;
    });
    keepLeast(dues, limit);
    for (const auto& [due, name] : dues) found.push_back({due, std::string(name)});
  });
  return found;
}

std::vector<TaggedEvent> readTag(SharedBlocks& shared, std::string_view tag, std::uint64_t after,
                                 std::size_t limit, bool skipDeleted) {
  checkTag(tag);
  for (std::size_t wanted = std::min(limit, tagEntriesAtOnce);; wanted = tagEntriesAtOnce) {
    TagSlice slice = readTagSlice(shared, tag, after, wanted);
    if (after == slice.end || limit == 0) return {};
    std::vector<TaggedEvent> found = fetchTagged(shared, slice, after, limit, skipDeleted);
    if (!found.empty()) return found;
    if (!slice.events.empty() && after == slice.events.back().position) continue;
    if (!skipDeleted) {
      throw StoreFailure(ErrorCode::NotFound,
                         fmt::format("the event at position {} of tag \"{}\" is deleted", after + 1,
                                     printable(tag)));
    }
    return {};
  }
}

}  // namespace perdure::detail::blocks
