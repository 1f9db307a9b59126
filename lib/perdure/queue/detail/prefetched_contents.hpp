#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <unordered_map>
#include <utility>

#include "perdure/queue/detail/events.hpp"

namespace perdure::queue::detail {

/// The contents of single messages that are soon to be received. The oldest is evicted first.
class PrefetchedContents {
 public:
  /// About what one takes beside its body and its key.
  static constexpr std::size_t overhead = sizeof(Content) + 64;

  explicit PrefetchedContents(std::size_t capacity) : capacity_(capacity) {}

  std::size_t capacity() const { return capacity_; }
  std::size_t bytes() const { return contentBytes_ + byAge_.size() * sizeof(std::uint64_t); }

  const Content* find(std::uint64_t id) const {
    if (byId_.empty()) return nullptr;
    const auto found = byId_.find(id);
    return found == byId_.end() ? nullptr : &found->second;
  }

  void add(Content content) {
    const auto id = content.id;
    const auto [entry, fresh] = byId_.try_emplace(id, std::move(content));
    if (!fresh) return;
    contentBytes_ += sizeOf(entry->second);
    byAge_.push_back(id);
    while (bytes() > capacity_) {
      const auto oldest = byAge_.front();
      byAge_.pop_front();
      erase(oldest);
    }
  }

  void erase(std::uint64_t id) {
    if (byId_.empty()) return;
    const auto found = byId_.find(id);
    if (found == byId_.end()) return;
    contentBytes_ -= sizeOf(found->second);
    byId_.erase(found);
    if (byId_.empty()) byAge_.clear();
  }

 private:
  static std::size_t sizeOf(const Content& content) {
    return overhead - sizeof(std::uint64_t) + content.body.size() + content.key.size();
  }

  std::size_t capacity_;
  std::unordered_map<std::uint64_t, Content> byId_;
  /// It may still name messages that have been erased.
  std::deque<std::uint64_t> byAge_;
  std::size_t contentBytes_ = 0;
};

}  // namespace perdure::queue::detail
