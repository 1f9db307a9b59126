#include "perdure/journal/detail/write_batch.hpp"

#include <algorithm>

#include "perdure/core/detail/prefetch.hpp"

namespace perdure::detail {

AtomicWrite& WriteBatch::begin(ActorKey key, std::uint64_t epoch,
                               PerStream<std::uint64_t> expected) {
  PerStream<Extent> starts;
  if (!writes.empty()) {
    for (const Stream stream : {Stream::Events, Stream::Ledger}) {
      const Extent& last = writes.back().frames[stream];
      starts[stream].offset = last.offset + last.size;
    }
  }
  AtomicWrite& write = writes.emplace_back();
  prefetchAhead(&write, sizeof write);
  write.key = {keys.size(), key.bytes().size()};
  keys.append(key.bytes());
  write.epoch = epoch;
  write.expected = expected;
  write.frames = starts;
  return write;
}

void WriteBatch::addOperations(std::string_view bytes) {
  Extent& extent = writes.back().operations;
  if (extent.size == 0) extent.offset = operations.size();
  extent.size += bytes.size();
  operations.append(bytes);
}

void WriteBatch::addOtherType(const Schema& type) {
  if (std::ranges::find(types, &type) == types.end()) types.push_back(&type);
}

void WriteBatch::clear() {
  writes.clear();
  keys.clear();
  frames.events.clear();
  frames.ledger.clear();
  operations.clear();
  types.clear();
  failures.clear();
}

}  // namespace perdure::detail
