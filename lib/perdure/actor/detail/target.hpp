#pragma once

#include <atomic>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string_view>
#include <utility>

#include "perdure/core/detail/address.hpp"
#include "perdure/core/result.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

class Router;
class TargetPtr;

/// An address within one system: what references and envelopes share. Immutable and counted.
class Target {
 public:
  /// `router` is null if there is no system at hand. The system's own name is dropped from `peer`.
  /// A name that is over its limit gives a target with a `defect`.
  static TargetPtr make(const std::shared_ptr<Router>& router, std::string_view peer,
                        std::string_view kind, std::string_view name);
  static TargetPtr make(const std::shared_ptr<Router>& router, Address address);
  /// One through which every call fails with `defect`.
  static TargetPtr defective(Error defect);

  const std::shared_ptr<Router>& router() const { return router_; }
  Address address() const { return Address({bytes(), size_}); }
  ActorKey key() const { return address().key(); }
  bool isRemote() const { return bytes()[0] != 0; }
  /// XXH3 of the key.
  std::uint64_t hash() const { return hash_; }
  bool hasAddressOf(const Target& other) const {
    if (size_ != other.size_) return false;
    for (std::size_t done = 0; done < size_; done += word) {
      if (std::memcmp(bytes() + done, other.bytes() + done, word) != 0) return false;
    }
    return true;
  }
  const Error* defect() const { return defect_.get(); }

 private:
  friend class TargetPtr;
  /// The address is padded with zeros to whole words, which compare without a call.
  static constexpr std::size_t word = 8;
  static std::size_t padded(std::size_t size) { return (size + word - 1) / word * word; }

  Target() = default;
  const char* bytes() const { return reinterpret_cast<const char*>(this + 1); }
  void drop(std::uint32_t references);

  std::shared_ptr<Router> router_;
  std::unique_ptr<Error> defect_;
  std::uint64_t hash_ = 0;
  std::atomic<std::uint32_t> references_ = 1;
  std::uint32_t size_ = 0;
};

/// How much of a Target is prefetched: enough for one with a short name.
inline constexpr std::size_t usualTargetSize = 128;

/// References to one target that a shard's thread has let go of and will probably want again. Each
/// message takes one and gives it back, and this way neither needs a locked instruction.
/// `ping-pong` and `persist-async` measure it.
struct SpareReferences {
  /// A thread that only receives gains one with each message, and would overflow the target's
  /// count.
  static constexpr std::uint32_t most = 1024;

  Target* target;
  std::uint32_t count;
};
[[gnu::tls_model("initial-exec")]] extern constinit thread_local SpareReferences spareReferences;

/// Usable from any thread.
class TargetPtr {
 public:
  TargetPtr() = default;
  TargetPtr(const TargetPtr& other) : target_(other.target_) {
    if (target_ == spareReferences.target && spareReferences.count != 0) {
      --spareReferences.count;
    } else if (target_ != nullptr) {
      target_->references_.fetch_add(1, std::memory_order_relaxed);
    }
  }
  TargetPtr(TargetPtr&& other) noexcept : target_(std::exchange(other.target_, nullptr)) {}
  TargetPtr& operator=(TargetPtr other) noexcept {
    std::swap(target_, other.target_);
    return *this;
  }
  ~TargetPtr() {
    if (target_ != nullptr) letGo(target_);
  }
  /// For a thread that is no longer a shard's.
  static void dropSpares();

  explicit operator bool() const { return target_ != nullptr; }
  const Target& operator*() const { return *target_; }
  const Target* operator->() const { return target_; }
  const Target* get() const { return target_; }

 private:
  friend class Target;
  explicit TargetPtr(Target* target) : target_(target) {}
  static void letGo(Target* target);

  Target* target_ = nullptr;
};

/// Why nothing can be sent to `target`, which may be empty; null if something can.
const Error* defectOf(const TargetPtr& target);

/// Invalid unless `kind` can name a kind of entity.
Result<void> checkKindName(std::string_view kind);

}  // namespace perdure::detail

#pragma GCC visibility pop
