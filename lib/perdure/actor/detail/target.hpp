#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>

#include "perdure/core/detail/address.hpp"
#include "perdure/core/result.hpp"

namespace perdure::detail {

class Router;
class TargetPtr;

/// An address within one system: what references and envelopes share. Immutable and counted.
class Target {
 public:
  /// `router` is null if there is no system at hand. The system's own name is dropped from `peer`.
  /// A name that is over its limit gives a target with a `defect`.
  static TargetPtr make(std::shared_ptr<Router> router, std::string_view peer,
                        std::string_view kind, std::string_view name);
  static TargetPtr make(std::shared_ptr<Router> router, Address address);
  /// One through which every call fails with `defect`.
  static TargetPtr defective(Error defect);

  const std::shared_ptr<Router>& router() const { return router_; }
  Address address() const { return Address({bytes(), size_}); }
  ActorKey key() const { return address().key(); }
  bool isRemote() const { return bytes()[0] != 0; }
  /// XXH3 of the key.
  std::uint64_t hash() const { return hash_; }
  const Error* defect() const { return defect_.get(); }

 private:
  friend class TargetPtr;
  Target() = default;
  const char* bytes() const { return reinterpret_cast<const char*>(this + 1); }
  void destroy();

  std::shared_ptr<Router> router_;
  std::unique_ptr<Error> defect_;
  std::uint64_t hash_ = 0;
  std::atomic<std::uint32_t> references_ = 1;
  std::uint32_t size_ = 0;
};

/// With a short name.
inline constexpr std::size_t usualTargetSize = 128;

/// Usable from any thread.
class TargetPtr {
 public:
  TargetPtr() = default;
  TargetPtr(const TargetPtr& other) : target_(other.target_) {
    if (target_ != nullptr) target_->references_.fetch_add(1, std::memory_order_relaxed);
  }
  TargetPtr(TargetPtr&& other) noexcept : target_(std::exchange(other.target_, nullptr)) {}
  TargetPtr& operator=(TargetPtr other) noexcept {
    std::swap(target_, other.target_);
    return *this;
  }
  ~TargetPtr() {
    if (target_ != nullptr && target_->references_.fetch_sub(1, std::memory_order_acq_rel) == 1) {
      target_->destroy();
    }
  }

  explicit operator bool() const { return target_ != nullptr; }
  const Target& operator*() const { return *target_; }
  const Target* operator->() const { return target_; }
  const Target* get() const { return target_; }

 private:
  friend class Target;
  explicit TargetPtr(Target* target) : target_(target) {}

  Target* target_ = nullptr;
};

/// Why nothing can be sent to `target`, which may be empty; null if something can.
const Error* defectOf(const TargetPtr& target);

/// Invalid unless `kind` can name a kind of entity.
Result<void> checkKindName(std::string_view kind);

}  // namespace perdure::detail
