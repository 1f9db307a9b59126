// What makes the block store refuse a write, apart from its epoch and its size. The third
// check, `checkOperations`, is shared with the other journals.
#pragma once

#include <cstdint>
#include <string_view>

#include "perdure/journal/detail/operations.hpp"
#include "perdure/journal/embedded/blocks/heads.hpp"

namespace perdure::detail::blocks {

/// Whether a write, in either of its forms, has a record, trims only what its ledger has, and wakes
/// in 1970 or later. The commit log acknowledges by this, so the store must refuse by nothing more.
template <class Write>
bool isPossible(const Write& write) {
  return (write.count.events != 0 || write.count.ledger != 0) &&
         write.trimLedger <= write.expected.ledger + write.count.ledger &&
         (!write.wake || *write.wake >= atOnce);
}

/// Fenced unless `write` builds on `head`. Invalid unless it `isPossible`.
Result<void> checkFollows(std::string_view key, const ActorHead& head, const AtomicWrite& write);

/// Checks that `frames` is `count` records within the limits. Gives whether any of them has a tag.
Result<bool> checkFrames(std::string_view key, std::string_view frames, std::uint32_t count);

}  // namespace perdure::detail::blocks
