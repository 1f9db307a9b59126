#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <map>
#include <utility>
#include <vector>

#include "perdure/queue/detail/self_checks.hpp"

namespace perdure::queue::detail {

/// An ordered set of small values with distinct `key()`s. They are packed in short arrays, so that
/// ten million cost little more than their own size and no change moves more than one array.
/// Inserting and erasing invalidate every pointer into the set.
template <class T>
class SortedChunks {
 public:
  using Key = decltype(std::declval<T>().key());

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const T& front() const { return chunks_.begin()->second.front(); }

  /// The first value whose key is not below `key`, or null.
  const T* lowerBound(Key key) const {
    if (empty()) return nullptr;
    auto chunk = chunkFor(chunks_, key);
    const auto place = placeIn(chunk->second, key);
    if (place != chunk->second.end()) return &*place;
    return ++chunk == chunks_.end() ? nullptr : chunk->second.data();
  }
  const T* find(Key key) const {
    const T* value = lowerBound(key);
    return value && value->key() == key ? value : nullptr;
  }
  T* find(Key key) { return const_cast<T*>(std::as_const(*this).find(key)); }

  /// Calls `visit` in order, from `key` on, while it returns true.
  template <class Visit>
  void forEachFrom(Key key, Visit visit) const {
    if (empty()) return;
    for (auto chunk = chunkFor(chunks_, key); chunk != chunks_.end(); ++chunk) {
      for (auto place = placeIn(chunk->second, key); place != chunk->second.end(); ++place) {
        if (!visit(*place)) return;
      }
    }
  }

  /// Its key must be new.
  T& insert(const T& value) {
    auto& values = roomFor(value.key());
    const auto place = placeIn(values, value.key());
    invariant(place == values.end() || place->key() != value.key(),
              "a message is entered into a table or an index of the queue only once");
    ++size_;
    return *values.insert(place, value);
  }

  /// Gives whether there was such a value.
  bool erase(Key key) {
    if (empty()) return false;
    const auto chunk = chunkFor(chunks_, key);
    auto& values = chunk->second;
    const auto place = placeIn(values, key);
    if (place == values.end() || place->key() != key) return false;
    values.erase(place);
    --size_;
    if (values.empty()) {
      chunks_.erase(chunk);
    } else if (isWorthShrinking(values)) {
      values.shrink_to_fit();
    }
    return true;
  }

 private:
  /// Tuning: longer arrays need fewer tree nodes, and move more values in each change. The
  /// benchmark `queue-depth` measures both the memory and the rate.
  static constexpr std::size_t chunkSize = 64;

  static bool isWorthShrinking(const std::vector<T>& values) {
    return values.size() * 4 <= values.capacity() && values.capacity() > chunkSize / 8;
  }

  // Queues work at their two ends, so those are tried before the tree is searched.
  template <class Chunks>
  static auto chunkFor(Chunks& chunks, Key key) {
    const auto first = chunks.begin();
    if (key <= first->second.back().key()) return first;
    const auto last = std::prev(chunks.end());
    return key >= last->first ? last : std::prev(chunks.upper_bound(key));
  }

  template <class Values>
  static auto placeIn(Values& values, Key key) {
    if (values.empty() || key <= values.front().key()) return values.begin();
    if (key > values.back().key()) return values.end();
    return std::partition_point(values.begin(), values.end(),
                                [&](const T& value) { return value.key() < key; });
  }

  std::vector<T>& roomFor(Key key) {
    if (empty()) return chunks_[key];
    auto chunk = chunkFor(chunks_, key);
    if (key < chunk->first) {
      auto node = chunks_.extract(chunk);
      node.key() = key;
      chunk = chunks_.insert(chunks_.begin(), std::move(node));
    }
    auto& values = chunk->second;
    if (values.size() < chunkSize) return values;
    const auto next = std::next(chunk);
    if (next == chunks_.end() && key > values.back().key()) {
      auto& fresh = chunks_.try_emplace(next, key)->second;
      fresh.reserve(chunkSize);
      return fresh;
    }
    const auto middle = values.begin() + chunkSize / 2;
    const auto upper = chunks_.try_emplace(next, middle->key(), middle, values.end());
    values.erase(middle, values.end());
    values.shrink_to_fit();
    return key < upper->first ? values : upper->second;
  }

  /// Each chunk is filed under a key that is above all those in the previous chunk, and not above
  /// any of its own. No chunk is empty.
  std::map<Key, std::vector<T>> chunks_;
  std::size_t size_ = 0;
};

}  // namespace perdure::queue::detail
