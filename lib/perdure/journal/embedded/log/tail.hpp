// Reads the frames that a store does not include yet.
//
// The log has no record of where it ends: that would take a second synced write. It ends at the
// first frame that is missing or fails its checksum. A power cut explains that, but so does damage,
// and taking damage for a torn write would drop acknowledged writes in silence. What tells the two
// apart is that a frame is written only once the one before it is durable. So the header of any
// later frame proves that the bad one was whole once.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "perdure/journal/embedded/log/frame.hpp"
#include "perdure/journal/embedded/log/mark.hpp"
#include "perdure/journal/embedded/log/window.hpp"

namespace perdure::detail::wal {

struct Tail {
  /// The writes of both windows, up to any damage.
  Window writes;
  /// Where the next frame would go if its window went on.
  FramePlace end;
  /// Set if acknowledged writes are lost, and says how.
  std::optional<std::string> damage;
};

/// Safe beside a writer, but then the result stands only if the store still has `mark` afterwards.
/// It returns once what it has read is durable. Throws StoreFailure.
Tail readTail(KeyValueStore& store, const LogMark& mark);
/// The same, but it takes any bad frame for the end, which spares it reading both files whole.
Tail readTailTrusting(KeyValueStore& store, const LogMark& mark);

/// Only the frames of the window that the store has some of, if there is one. Nothing if they are
/// not all there.
std::optional<Window> readPartlyApplied(KeyValueStore& store, const LogMark& mark);

/// Whether a frame follows `end`. Much cheaper than `readTail`.
bool tailHasGrown(KeyValueStore& store, const LogMark& mark, const FramePlace& end);

}  // namespace perdure::detail::wal
