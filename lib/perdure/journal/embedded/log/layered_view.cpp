#include "perdure/journal/embedded/log/layered_view.hpp"

namespace perdure::detail::wal {

std::optional<std::string_view> LayeredView::get(std::string_view key) {
  const auto change = layer_->find(key);
  if (change == layer_->end()) return base_->get(key);
  return change->second;
}

std::optional<KeyValue> LayeredView::atOrAfter(std::string_view key) {
  std::optional<KeyValue> below = base_->atOrAfter(key);
  for (auto change = layer_->lower_bound(key); change != layer_->end(); ++change) {
    const auto& [changed, value] = *change;
    if (below && below->key < changed) break;
    if (value) return KeyValue{changed, *value};
    if (below && below->key == changed) below = base_->atOrAfter(changed + '\0');
  }
  return below;
}

std::optional<KeyValue> LayeredView::before(std::string_view key) {
  std::optional<KeyValue> below = base_->before(key);
  for (auto change = layer_->lower_bound(key); change != layer_->begin();) {
    const auto& [changed, value] = *--change;
    if (below && below->key > changed) break;
    if (value) return KeyValue{changed, *value};
    if (below && below->key == changed) below = base_->before(changed);
  }
  return below;
}

}  // namespace perdure::detail::wal
