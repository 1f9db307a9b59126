#include "perdure/core/detail/hidden_members.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <utility>

#include "perdure/core/detail/transient_mark.hpp"

namespace perdure::detail {
namespace {

constinit thread_local MemberBytes* underConstruction = nullptr;

}  // namespace

void TransientMark::note(const void* transient, std::size_t size) noexcept {
  if (underConstruction != nullptr) underConstruction->accountFor(transient, size);
}

MemberBytes::MemberBytes(const void* object, const void* mask, std::size_t size)
    : object_(object),
      mask_(static_cast<const unsigned char*>(mask),
            static_cast<const unsigned char*>(mask) + size),
      outer_(std::exchange(underConstruction, this)) {}

MemberBytes::~MemberBytes() { underConstruction = outer_; }

void MemberBytes::accountFor(const void* part, std::size_t size) noexcept {
  const std::uintptr_t offset =
      reinterpret_cast<std::uintptr_t>(part) - reinterpret_cast<std::uintptr_t>(object_);
  if (offset >= mask_.size()) return;
  std::fill_n(mask_.data() + offset, std::min(size, mask_.size() - offset), 0);
}

bool MemberBytes::allAccountedFor() const {
  return std::ranges::all_of(mask_, [](unsigned char bits) { return bits == 0; });
}

void refuseUnlistedMember(std::string_view storedName) {
  throw std::invalid_argument(
      fmt::format("a member of {} is missing from PERDURE_RECORD; list it, or make it Transient<T>",
                  storedName));
}

}  // namespace perdure::detail
