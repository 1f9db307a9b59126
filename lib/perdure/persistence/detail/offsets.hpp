// What an Offset says, and whether a query may resume from it.
//
// A reader keeps its place outside the store. If the store is then restored, the numbers after the
// backup are given to other events, and a reader that resumed by number alone would pass over them.
// So an offset names the generation that wrote its event (see lineage.hpp), and carries a checksum
// of the event for a rollback that began no generation.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "perdure/journal/detail/journal.hpp"
#include "perdure/persistence/event_stream.hpp"

namespace perdure::detail {

/// The events that a query follows: those of one actor, or those with one tag.
struct Topic {
  Sequence sequence = Sequence::Actor;
  /// The bytes of an ActorKey, or a tag.
  std::string name;
};

/// The last event that a reader has seen, with what the reader knows of it.
struct ResumePoint {
  /// A bare number can only be trusted as far as generation 0 reaches.
  static ResumePoint ofNumber(std::uint64_t number) { return {number, Generation(), {}, true}; }

  /// 0 is the beginning.
  std::uint64_t position = 0;
  std::optional<Generation> writer{};
  std::optional<std::uint64_t> checksum{};
  bool bareNumber = false;
  /// Not 0 if an upgrade made several events of that one, and the reader has seen only so many.
  std::uint64_t partsSeen = 0;
};

Offset offsetOf(const TaggedEvent& event, Generation writer, std::string_view storeId,
                const Topic& topic, std::uint64_t partsSeen);
/// Invalid unless it is an offset of that topic in that store.
Result<ResumePoint> resumePointOf(const Offset& offset, std::string_view storeId,
                                  const Topic& topic);

/// What a store has at a resume point.
struct EventAtPoint {
  bool pastTheEnd = false;
  /// Null also if it is deleted or damaged.
  const TaggedEvent* event = nullptr;
};

/// Invalid, saying why and what to do, unless the store has the history that the reader has seen.
Result<void> checkResumable(const ResumePoint& point, const Topic& topic,
                            const Provenance& provenance, EventAtPoint found);

}  // namespace perdure::detail
