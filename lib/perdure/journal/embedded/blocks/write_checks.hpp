// What makes the block store refuse a write, apart from its epoch and its size. The third
// check, `checkOperations`, is shared with the other journals.
#pragma once

#include <cstdint>
#include <string_view>

#include "perdure/journal/detail/operations.hpp"
#include "perdure/journal/embedded/blocks/heads.hpp"

namespace perdure::detail::blocks {

/// Fenced unless `write` builds on `head`. Invalid if it is empty or changes the head impossibly.
Result<void> checkFollows(std::string_view key, const ActorHead& head, const AtomicWrite& write);

/// Checks that `frames` is `count` records within the limits. Gives whether any of them has a tag.
Result<bool> checkFrames(std::string_view key, std::string_view frames, std::uint32_t count);

}  // namespace perdure::detail::blocks
