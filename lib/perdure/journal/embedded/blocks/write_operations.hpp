// Carries out the operations of a write.
#pragma once

#include <string_view>

#include "perdure/journal/embedded/blocks/chains.hpp"

namespace perdure::detail::blocks {

/// `operations` have passed `checkOperations`, and `head` has their write's records. Nothing
/// refuses them, damage included. True if they made the pieces of a snapshot loose.
bool stageOperations(Editor& editor, ChainWriter& chains, std::string_view key, ActorHead& head,
                     std::string_view operations);

}  // namespace perdure::detail::blocks
