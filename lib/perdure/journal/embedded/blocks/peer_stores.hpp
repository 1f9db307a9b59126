// Which store each peer is known to have. See Journal::pinPeerStore.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "perdure/journal/embedded/blocks/tables.hpp"

namespace perdure::detail::blocks {

std::optional<std::string> findPeerStore(ReadTransaction& view, std::string_view peer);
void putPeerStore(Editor& editor, std::string_view peer, std::string_view store);
void forEachPeerStore(
    ReadTransaction& view,
    const std::function<void(std::string_view peer, std::string_view store)>& visit);

}  // namespace perdure::detail::blocks
