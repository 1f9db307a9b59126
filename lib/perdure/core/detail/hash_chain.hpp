#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/core/detail/prefetch.hpp"

namespace perdure::detail {

/// An intrusive hash table that owns nothing and allocates only its buckets. `T` has `hash()` and
/// a member `T* nextInBucket`.
template <class T>
class HashChain {
 public:
  std::size_t size() const { return size_; }

  template <class Matches>
  T* find(std::uint64_t hash, Matches matches) const {
    if (size_ == 0) return nullptr;
    T* item = buckets_[hash & (buckets_.size() - 1)];
    while (item != nullptr && (item->hash() != hash || !matches(*item))) item = item->nextInBucket;
    return item;
  }

  void prefetchBucket(std::uint64_t hash) const {
    prefetch(buckets_.data() + (hash & (buckets_.size() - 1)));
  }

  void insert(T& item) {
    if (bucketsFor(++size_) > buckets_.size()) grow();
    link(item);
  }

  void erase(T& item) {
    T** place = &buckets_[item.hash() & (buckets_.size() - 1)];
    for (; *place != &item; place = &(*place)->nextInBucket) {
      invariant(*place != nullptr, "an erased item is in its table, under the hash that it had");
    }
    *place = item.nextInBucket;
    --size_;
  }

  /// `visit` neither inserts nor erases.
  template <class Visit>
  void forEach(Visit visit) const {
    for (T* item : buckets_) {
      for (; item != nullptr; item = item->nextInBucket) visit(*item);
    }
  }

  /// Empties the table and deletes its items.
  void deleteAll() {
    size_ = 0;
    drain([](T& item) { delete &item; }, 0);
  }

 private:
  /// Each wrong item in a chain costs a cache miss, so a table of middling size stays sparse
  /// (`persist-many`). Small tables are many and huge ones are costly, so both stay dense
  /// (`idle-memory`).
  static std::size_t bucketsFor(std::size_t items) {
    constexpr std::size_t sparseFrom = 256;
    constexpr std::size_t sparseUpTo = 16'384;
    constexpr std::size_t sparseBucketsPerItem = 4;
    return items >= sparseFrom && items <= sparseUpTo ? items * sparseBucketsPerItem : items;
  }

  void link(T& item) {
    T*& bucket = buckets_[item.hash() & (buckets_.size() - 1)];
    item.nextInBucket = bucket;
    bucket = &item;
  }

  void grow() {
    drain([this](T& item) { link(item); }, std::max<std::size_t>(2, buckets_.size() * 2));
  }

  template <class Take>
  void drain(Take take, std::size_t newBuckets) {
    std::vector<T*> old(newBuckets);
    old.swap(buckets_);
    for (T* item : old) {
      while (item != nullptr) {
        T* next = item->nextInBucket;
        take(*item);
        item = next;
      }
    }
  }

  std::vector<T*> buckets_;
  std::size_t size_ = 0;
};

}  // namespace perdure::detail
