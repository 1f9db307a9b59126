#include "perdure/actor/detail/target.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>

#include "perdure/actor/detail/shard.hpp"
#include "perdure/core/detail/text.hpp"
#include "perdure/runtime/detail/pool.hpp"

namespace perdure::detail {
namespace {

Error badSize(std::string_view what, std::string_view name, std::size_t limit) {
  constexpr std::size_t shown = 40;
  return {name.empty() ? ErrorCode::Invalid : ErrorCode::TooLarge,
          fmt::format("{} has 1 to {} bytes, but \"{}\" has {}", what, limit,
                      printable(name, shown), name.size())};
}

char* putSized(char* out, std::string_view text) {
  *out = static_cast<char>(text.size());
  return std::ranges::copy(text, out + 1).out;
}

}  // namespace

TargetPtr Target::make(const std::shared_ptr<Router>& router, std::string_view peer,
                       std::string_view kind, std::string_view name) {
  if (name.empty() || name.size() > maxNameSize) {
    return defective(badSize("an actor's name", name, maxNameSize));
  }
  if (kind.size() > maxKindSize) return defective(badSize("a kind", kind, maxKindSize));
  if (peer.size() > maxPeerSize) return defective(badSize("a peer's name", peer, maxPeerSize));
  if (router != nullptr && peer == router->name()) peer = {};

  const std::size_t size = 2 + peer.size() + kind.size() + name.size();
  auto* target = new (allocate(sizeof(Target) + padded(size))) Target;
  char* address = reinterpret_cast<char*>(target + 1);
  std::memset(address + padded(size) - word, 0, word);
  char* key = putSized(address, peer);
  std::ranges::copy(name, putSized(key, kind));
  Shard* shard = Shard::here();
  target->router_ = shard != nullptr ? shard->spareRouters().take(router) : router;
  target->hash_ = XXH3_64bits(key, size - 1 - peer.size());
  target->size_ = static_cast<std::uint32_t>(size);
  return TargetPtr(target);
}

TargetPtr Target::make(const std::shared_ptr<Router>& router, Address address) {
  return make(router, address.peer(), address.key().kind(), address.key().name());
}

TargetPtr Target::defective(Error defect) {
  TargetPtr target = make(nullptr, {}, {}, "?");
  target.target_->defect_ = std::make_unique<Error>(std::move(defect));
  return target;
}

constinit thread_local SpareReferences spareReferences{};

void TargetPtr::letGo(Target* target) {
  SpareReferences& spare = spareReferences;
  if (spare.count != 0 && spare.count < SpareReferences::most && spare.target == target) {
    ++spare.count;
  } else if (Shard::here() == nullptr || target->references_.load(std::memory_order_relaxed) == 1) {
    target->drop(1);
  } else if (const SpareReferences old = std::exchange(spare, {target, 1}); old.count != 0) {
    old.target->drop(old.count);
  }
}

void TargetPtr::dropSpares() {
  const SpareReferences old = std::exchange(spareReferences, {});
  if (old.count != 0) old.target->drop(old.count);
}

[[gnu::noinline]] void Target::drop(std::uint32_t references) {
  // A sole owner needs no locked instruction, since nobody can make a new reference.
  if (references_.load(std::memory_order_acquire) != references &&
      references_.fetch_sub(references, std::memory_order_acq_rel) != references)
    return;
  if (Shard* shard = Shard::here()) shard->spareRouters().keep(router_);
  const std::size_t size = sizeof(Target) + padded(size_);
  this->~Target();
  release(this, size);
}

const Error* defectOf(const TargetPtr& target) {
  if (target) return target->defect();
  static const Error empty(ErrorCode::Invalid, "this reference is empty");
  return &empty;
}

Result<void> checkKindName(std::string_view kind) {
  if (kind.empty() || kind.size() > maxKindSize) return fail(badSize("a kind", kind, maxKindSize));
  if (kind.find('/') == std::string_view::npos) return {};
  return fail(ErrorCode::Invalid,
              fmt::format("the kind \"{}\" has a '/', which ends the name of a peer", kind));
}

}  // namespace perdure::detail
