// The journal has one checksum for many messages, and cannot say which of them a flipped bit is in.
// So an event carries a Digest: the sum of its contents' hashes, and that sum with each hash
// multiplied by its position. One damaged content changes both, the second by its position times as
// much as the first. That finds it for 16 bytes an event, however many messages the event has.
#pragma once

#include <vector>

#include "perdure/queue/detail/events.hpp"

namespace perdure::queue::detail {

Digest digestOf(const Sent& event);
Digest digestOf(const std::vector<Content>& contents);

/// The contents that `change` holds, by id.
std::vector<Content> contentsOf(Change change);
/// The same for an event that fails the journal's checksum: those that its digest proves intact.
/// That is none if it has no digest, or if more than one is damaged.
std::vector<Content> intactContentsOf(Change change);

}  // namespace perdure::queue::detail
