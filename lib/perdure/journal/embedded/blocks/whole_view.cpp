#include "perdure/journal/embedded/blocks/whole_view.hpp"

#include <algorithm>
#include <vector>

#include "perdure/journal/embedded/blocks/chains.hpp"
#include "perdure/journal/embedded/blocks/snapshots.hpp"

namespace perdure::detail::blocks {

WholeView::WholeView(KeyValueStore& store) : view_(store.beginRead()) { heads_.catchUp(*view_); }

void WholeView::forEachActor(std::string_view prefix,
                             const std::function<void(std::string_view)>& visit) {
  if (prefix.size() > 1 + maxKindSize + maxNameSize) return;
  std::vector<std::string_view> recent;
  heads_.forEach([&](const RecentHead& item) {
    if (item.key.starts_with(prefix) && item.head.exists()) recent.emplace_back(item.key);
  });
  std::ranges::sort(recent);
  auto next = recent.begin();
  scanAll(*view_, Key(Table::Heads).add(prefix), [&](const KeyValue& entry) {
    const std::string_view key = entry.key.substr(1);
    for (; next != recent.end() && *next <= key; ++next) {
      if (*next != key) visit(*next);
    }
    visit(key);
  });
  std::for_each(next, recent.end(), visit);
}

void WholeView::forEachChunk(std::string_view key, const ActorHead& head, Stream stream,
                             std::uint64_t after, const std::function<void(const Chunk&)>& visit) {
  const StreamHead& end = head.streams[stream];
  ChainReader chains(*view_);
  for (after = std::max(after, end.trimmed); after < end.last;) {
    const Chunk chunk = chains.read(key, stream, end, after + 1, end.last, archiveItemSize);
    visit(chunk);
    after += chunk.count;
  }
}

void WholeView::forEachPart(std::string_view key, std::uint64_t number,
                            const std::function<void(const SnapshotPart&)>& visit) {
  StoredSnapshot stored;
  SnapshotPart part;
  part.number = number;
  do {
    namingSnapshot(key, number, [&] {
      if (part.offset == 0) {
        const auto found = findSnapshot(*view_, key, number);
        if (!found) corrupt("it is missing");
        stored = *found;
      }
      part.bytes = snapshotPart(*view_, stored, part.offset);
    });
    part.type = stored.type;
    part.size = stored.size;
    visit(part);
    part.offset += part.bytes.size();
  } while (part.offset < part.size);
}

}  // namespace perdure::detail::blocks
