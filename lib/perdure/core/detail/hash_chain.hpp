#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/core/detail/prefetch.hpp"

namespace perdure::detail {

/// An intrusive hash table that owns nothing and allocates only its buckets. `T` has `hash()` and
/// a member `T* nextInBucket`. A large one grows over many insertions, so that none takes long.
template <class T>
class HashChain {
 public:
  std::size_t size() const { return size_; }

  template <class Matches>
  T* find(std::uint64_t hash, Matches matches) const {
    if (size_ == 0) return nullptr;
    T* item = const_cast<HashChain*>(this)->bucketOf(hash);
    while (item != nullptr && (item->hash() != hash || !matches(*item))) item = item->nextInBucket;
    return item;
  }

  void prefetchBucket(std::uint64_t hash) const {
    prefetch(buckets_.data() + (hash & (buckets_.size() - 1)));
  }

  /// For prefetching: the first item of the bucket, which is most often the one with this hash.
  const T* likely(std::uint64_t hash) const {
    return size_ != 0 ? buckets_[hash & (buckets_.size() - 1)] : nullptr;
  }

  void insert(T& item) {
    if (bucketsFor(++size_) > buckets_.size()) grow();
    if (growth_ != nullptr) [[unlikely]] {
      moveBuckets(bucketsMovedPerInsertion);
    }
    link(item);
  }

  void erase(T& item) {
    T** place = &bucketOf(item.hash());
    for (; *place != &item; place = &(*place)->nextInBucket) {
      invariant(*place != nullptr, "an erased item is in its table, under the hash that it had");
    }
    *place = item.nextInBucket;
    --size_;
  }

  /// `visit` neither inserts nor erases.
  template <class Visit>
  void forEach(Visit visit) const {
    const auto visitAll = [&](const std::vector<T*>& buckets) {
      for (T* item : buckets) {
        for (; item != nullptr; item = item->nextInBucket) visit(*item);
      }
    };
    visitAll(buckets_);
    if (growth_ != nullptr) visitAll(growth_->old);
  }

  /// Empties the table and deletes its items.
  void deleteAll() {
    if (growth_ != nullptr) moveBuckets(growth_->old.size());
    size_ = 0;
    for (T* item : std::exchange(buckets_, {})) {
      while (item != nullptr) delete std::exchange(item, item->nextInBucket);
    }
  }

 private:
  /// The buckets from before the table grew. Those from `moved` on still hold their items.
  struct Growth {
    std::vector<T*> old;
    std::size_t moved = 0;
  };

  /// More ends a growth sooner, and fewer spreads it more evenly.
  static constexpr std::size_t bucketsMovedPerInsertion = 256;

  /// Each wrong item in a chain costs a cache miss, so a table of middling size stays sparse
  /// (`persist-many`). Small tables are many and huge ones are costly, so both stay dense
  /// (`idle-memory`).
  static std::size_t bucketsFor(std::size_t items) {
    constexpr std::size_t sparseFrom = 256;
    constexpr std::size_t sparseUpTo = 16'384;
    constexpr std::size_t sparseBucketsPerItem = 4;
    return items >= sparseFrom && items <= sparseUpTo ? items * sparseBucketsPerItem : items;
  }

  T*& bucketOf(std::uint64_t hash) {
    if (growth_ != nullptr) [[unlikely]] {
      const std::size_t index = hash & (growth_->old.size() - 1);
      if (index >= growth_->moved) return growth_->old[index];
    }
    return buckets_[hash & (buckets_.size() - 1)];
  }

  void link(T& item) { item.nextInBucket = std::exchange(bucketOf(item.hash()), &item); }

  void grow() {
    if (growth_ != nullptr) return;
    std::vector<T*> other(std::max<std::size_t>(2, buckets_.size() * 2));
    if (!buckets_.empty()) growth_ = std::make_unique<Growth>();
    other.swap(buckets_);
    if (growth_ != nullptr) growth_->old = std::move(other);
  }

  [[gnu::noinline]] void moveBuckets(std::size_t count) {
    for (; count != 0 && growth_->moved != growth_->old.size(); --count) {
      for (T* item = std::exchange(growth_->old[growth_->moved++], nullptr); item != nullptr;)
        link(*std::exchange(item, item->nextInBucket));
    }
    if (growth_->moved == growth_->old.size()) growth_.reset();
  }

  std::vector<T*> buckets_;
  std::size_t size_ = 0;
  std::unique_ptr<Growth> growth_;
};

}  // namespace perdure::detail
