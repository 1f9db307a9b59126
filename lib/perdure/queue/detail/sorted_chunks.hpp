#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "perdure/queue/detail/self_checks.hpp"

namespace perdure::queue::detail {

/// A short array that gives up its first value without moving the others, as a queue mostly asks.
template <class T>
class Chunk {
 public:
  Chunk() = default;
  explicit Chunk(std::span<const T> values) : values_(values.begin(), values.end()) {}

  const T* begin() const { return values_.data() + erased_; }
  const T* end() const { return values_.data() + values_.size(); }
  const T& front() const { return *begin(); }
  const T& back() const { return values_.back(); }
  bool empty() const { return begin() == end(); }
  std::size_t size() const { return values_.size() - erased_; }
  std::size_t capacity() const { return values_.capacity(); }
  void reserve(std::size_t count) { values_.reserve(count); }

  T& insert(const T* place, const T& value) {
    const std::ptrdiff_t index = place - begin();
    if (values_.size() == values_.capacity()) {
      values_.erase(values_.begin(), values_.begin() + std::exchange(erased_, 0));
    }
    if (begin() + index == end()) return values_.emplace_back(value);
    return *values_.insert(values_.begin() + erased_ + index, value);
  }
  void erase(const T* place) {
    if (place == begin()) {
      ++erased_;
    } else {
      values_.erase(values_.begin() + (place - values_.data()));
    }
  }

 private:
  std::vector<T> values_;
  /// So many at the start of `values_` no longer count.
  std::uint32_t erased_ = 0;
};

/// An ordered set of small values with distinct `key()`s. They are packed in short arrays, so that
/// ten million cost little more than their own size and no change moves more than one array.
/// Inserting and erasing invalidate every pointer into the set. Even reading it is for one thread.
template <class T>
class SortedChunks {
 public:
  using Key = decltype(std::declval<T>().key());

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const T& front() const { return chunks_.begin()->second.front(); }

  /// The first value whose key is not below `key`, or null.
  const T* lowerBound(Key key) const {
    if (empty() || key > ceiling_) return nullptr;
    auto chunk = chunkFor(key);
    const T* place = placeIn(chunk->second, key);
    if (place != chunk->second.end()) return place;
    return ++chunk == chunks_.end() ? nullptr : chunk->second.begin();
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
    for (auto chunk = chunkFor(key); chunk != chunks_.end(); ++chunk) {
      for (const T* place = placeIn(chunk->second, key); place != chunk->second.end(); ++place) {
        if (!visit(*place)) return;
      }
    }
  }

  /// Its key must be new.
  T& insert(const T& value) {
    // Most are appended, to the chunk that took the one before (`queue`).
    if (!empty() && value.key() > ceiling_ && recent_.chunk) {
      auto& last = (*recent_.chunk)->second;
      if (last.back().key() == ceiling_ && last.size() < chunkSize) {
        ceiling_ = value.key();
        ++size_;
        return last.insert(last.end(), value);
      }
    }
    ceiling_ = empty() ? value.key() : std::max(ceiling_, value.key());
    auto& values = roomFor(value.key());
    const T* place = placeIn(values, value.key());
    invariant(place == values.end() || place->key() != value.key(),
              "a message is entered into a table or an index of the queue only once");
    ++size_;
    return values.insert(place, value);
  }

  /// Gives whether there was such a value.
  bool erase(Key key) {
    if (empty()) return false;
    // Most are the first (`queue`).
    const bool isFirst = key == front().key();
    const auto chunk = isFirst ? chunks_.begin() : chunkFor(key);
    auto& values = chunk->second;
    const T* place = isFirst ? values.begin() : placeIn(values, key);
    if (place == values.end() || place->key() != key) return false;
    values.erase(place);
    --size_;
    if (values.empty()) {
      recent_.chunk.reset();
      chunks_.erase(chunk);
    } else if (isWorthShrinking(values)) {
      values = Chunk<T>({values.begin(), values.end()});
    }
    return true;
  }

 private:
  /// Tuning: longer arrays need fewer tree nodes, and move more values in each change. The
  /// benchmark `queue-depth` measures both the memory and the rate.
  static constexpr std::size_t chunkSize = 64;

  using Chunks = std::map<Key, Chunk<T>>;

  /// The chunk that was last looked up. A copy or a move of the set forgets it.
  struct Recent {
    Recent() = default;
    Recent(const Recent& /*other*/) {}
    Recent(Recent&& other) noexcept { other.chunk.reset(); }
    Recent& operator=(Recent /*other*/) noexcept {
      chunk.reset();
      return *this;
    }
    ~Recent() = default;

    std::optional<typename Chunks::iterator> chunk;
  };

  static bool isWorthShrinking(const Chunk<T>& values) {
    return values.size() * 4 <= values.capacity() && values.capacity() > chunkSize / 8;
  }

  // A batch names neighbours, so the last chunk that was used is tried first (`queue`).
  typename Chunks::iterator chunkFor(Key key) const {
    if (recent_.chunk) {
      const auto chunk = *recent_.chunk;
      if (key >= chunk->first && key <= chunk->second.back().key()) return chunk;
    }
    return recent_.chunk.emplace(search(const_cast<Chunks&>(chunks_), key));
  }

  // Queues work at their two ends, so those are tried before the tree is searched.
  static typename Chunks::iterator search(Chunks& chunks, Key key) {
    const auto first = chunks.begin();
    if (key <= first->second.back().key()) return first;
    const auto last = std::prev(chunks.end());
    return key >= last->first ? last : std::prev(chunks.upper_bound(key));
  }

  static const T* placeIn(const Chunk<T>& values, Key key) {
    if (values.empty() || key <= values.front().key()) return values.begin();
    if (key > values.back().key()) return values.end();
    if constexpr (std::is_integral_v<Key>) {
      // Ids mostly have no gaps.
      const std::size_t guess = key - values.front().key();
      if (guess < values.size() && values.begin()[guess].key() == key)
        return values.begin() + guess;
      // Or else their gaps are spread evenly, and a binary search would touch more cache lines
      // (`queue/priorities`).
      const auto span = static_cast<double>(values.back().key() - values.front().key());
      const auto share = static_cast<double>(guess) / span;
      const T* place =
          values.begin() + static_cast<std::size_t>(share * static_cast<double>(values.size() - 1));
      while (place->key() < key) ++place;
      while ((place - 1)->key() >= key) --place;
      return place;
    } else {
      return std::partition_point(values.begin(), values.end(),
                                  [&](const T& value) { return value.key() < key; });
    }
  }

  Chunk<T>& roomFor(Key key) {
    if (empty()) return recent_.chunk.emplace(chunks_.try_emplace(key).first)->second;
    auto chunk = chunkFor(key);
    if (key < chunk->first) {
      recent_.chunk.reset();
      auto node = chunks_.extract(chunk);
      node.key() = key;
      chunk = chunks_.insert(chunks_.begin(), std::move(node));
    }
    auto& values = chunk->second;
    if (values.size() < chunkSize) return values;
    const auto next = std::next(chunk);
    if (next == chunks_.end() && key > values.back().key()) {
      auto& fresh = recent_.chunk.emplace(chunks_.try_emplace(next, key))->second;
      fresh.reserve(chunkSize);
      return fresh;
    }
    const T* middle = values.begin() + chunkSize / 2;
    const auto upper = chunks_.try_emplace(next, middle->key(), std::span(middle, values.end()));
    values = Chunk<T>({values.begin(), middle});
    return key < upper->first ? values : upper->second;
  }

  /// Each chunk is filed under a key that is above all those in the previous chunk, and not above
  /// any of its own. No chunk is empty.
  Chunks chunks_;
  mutable Recent recent_;
  std::size_t size_ = 0;
  /// No key is above it.
  Key ceiling_{};
};

}  // namespace perdure::queue::detail
