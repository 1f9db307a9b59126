#include "perdure/journal/embedded/blocks/write_checks.hpp"

#include <fmt/format.h>

#include "perdure/core/detail/probe.hpp"

namespace perdure::detail::blocks {
namespace {

bool wellFormedTags(std::string_view tags) {
  for (std::size_t count = 0; !tags.empty(); ++count) {
    const std::size_t size = static_cast<unsigned char>(tags.front());
    if (size == 0 || size >= tags.size() || count == maxTagsPerRecord) return false;
    tags.remove_prefix(1 + size);
  }
  return true;
}

}  // namespace

Result<bool> checkFrames(std::string_view key, std::string_view frames, std::uint32_t count) {
  bool tagged = false;
  std::uint64_t found = 0;
  for (RecordView record; takeRecord(frames, record); ++found) {
    if (record.payload.size() > maxRecordSize) {
      return fail(ErrorCode::TooLarge,
                  fmt::format("a record of actor {} has {} bytes, and the limit is {}", nameOf(key),
                              record.payload.size(), maxRecordSize));
    }
    if (record.tags.empty()) continue;
    tagged = true;
    if (!wellFormedTags(record.tags)) {
      return fail(ErrorCode::Invalid,
                  fmt::format("an event of actor {} must have at most {} tags of 1 to {} bytes",
                              nameOf(key), maxTagsPerRecord, maxTagSize));
    }
  }
  if (found == count && frames.empty()) return tagged;
  return fail(ErrorCode::Invalid,
              fmt::format("the records of a write of actor {} are malformed", nameOf(key)));
}

Result<void> checkFollows(std::string_view key, const ActorHead& head, const AtomicWrite& write) {
  const PerStream<std::uint64_t> last = head.last();
  if (last != write.expected) {
    probe<"journal: a write did not follow its actor's head">();
    return fail(ErrorCode::Fenced,
                fmt::format("a write of actor {} follows event {} and ledger record {}, but the "
                            "journal is at {} and {}: recover the actor",
                            nameOf(key), write.expected.events, write.expected.ledger, last.events,
                            last.ledger));
  }
  if (!isPossible(write)) {
    return fail(ErrorCode::Invalid,
                fmt::format("a write of actor {} is empty, trims past the end of its ledger or "
                            "wakes before 1970",
                            nameOf(key)));
  }
  return {};
}

}  // namespace perdure::detail::blocks
