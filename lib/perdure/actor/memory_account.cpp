#include "perdure/actor/memory_account.hpp"

#include "perdure/actor/detail/shard.hpp"

namespace perdure {

struct MemoryAccount::Share : detail::Pooled {
  explicit Share(detail::Shard& shard) : router(shard.router()), held(shard.requestMemory()) {}
  /// It owns the pool.
  std::shared_ptr<detail::Router> router;
  detail::MemoryShare held;
};

MemoryAccount::MemoryAccount() {
  if (detail::Shard* shard = detail::Shard::here()) share_ = std::make_unique<Share>(*shard);
}
MemoryAccount::MemoryAccount(MemoryAccount&& other) noexcept = default;
MemoryAccount& MemoryAccount::operator=(MemoryAccount&& other) noexcept = default;
MemoryAccount::~MemoryAccount() = default;

void MemoryAccount::set(std::size_t bytes) {
  if (share_ != nullptr) share_->held.set(bytes);
}

bool MemoryAccount::hasRoom() const { return share_ == nullptr || share_->held.hasRoom(); }

}  // namespace perdure
