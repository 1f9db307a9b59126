// What an outbox and an inbox say to each other.
//
// The path between them may lose anything, but must not let a transmission arrive after a release
// that was sent later: the release drops the receipt that would show it to be a duplicate. A sender
// that moves between the nodes of a shared journal has several paths to a peer. Its release
// therefore names its Origin, and the receiver refuses transmissions of earlier epochs from then
// on.
#pragma once

#include <cstdint>

#include "perdure/delivery/delivery_id.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

/// A partition of a shared journal, and the epoch in which a sender ran there. Otherwise all zero.
struct Origin {
  std::uint64_t partition = 0;
  std::uint64_t epoch = 0;
  bool operator==(const Origin&) const = default;
};

struct Transmission {
  RawId id;
  /// The delivery before this one to the same destination, if the sender has not seen it settled.
  RawId predecessor;
  Origin origin{};

  bool isFirst() const { return predecessor.sequence == 0; }
};

/// The numbers are sent between nodes.
enum class Verdict : std::uint8_t {
  /// Not consumed, because of an error. Resend after the back-off.
  Failed = 0,
  Confirmed = 1,
  Rejected = 2,
  /// There was no room, or its predecessor is not consumed. Resend as earlier ones settle. Never
  /// the answer to a transmission without a predecessor.
  Deferred = 3,
  /// An earlier copy is being handled, and will be answered.
  InProgress = 4,
  /// It is consumed, but its handler failed or wrote again after that. Do not resend it.
  PartlyDone = 5,
};

}  // namespace perdure::detail

#pragma GCC visibility pop
