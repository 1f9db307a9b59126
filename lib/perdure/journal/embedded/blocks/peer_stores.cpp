#include "perdure/journal/embedded/blocks/peer_stores.hpp"

namespace perdure::detail::blocks {

std::optional<std::string> findPeerStore(ReadTransaction& view, std::string_view peer) {
  const auto store = find(view, Key(Table::PeerStores).add(peer));
  if (!store) return std::nullopt;
  return std::string(*store);
}

void putPeerStore(Editor& editor, std::string_view peer, std::string_view store) {
  editor.put(Key(Table::PeerStores).add(peer), store);
}

void forEachPeerStore(
    ReadTransaction& view,
    const std::function<void(std::string_view peer, std::string_view store)>& visit) {
  scanAll(view, Key(Table::PeerStores),
          [&](const KeyValue& entry) { visit(entry.key.substr(1), bodyOf(entry)); });
}

}  // namespace perdure::detail::blocks
