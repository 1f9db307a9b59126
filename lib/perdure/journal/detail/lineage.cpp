#include "perdure/journal/detail/lineage.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/runtime/detail/platform.hpp"

namespace perdure::detail {

Lineage Lineage::draw(Platform& platform) {
  const std::array words{platform.entropy(), platform.entropy()};
  return {std::string(reinterpret_cast<const char*>(words.data()), sizeof words)};
}

Generation Lineage::generation(std::uint64_t number) const {
  invariant(number <= branches.size(), "a generation that has not begun was looked up");
  return number == 0 ? Generation() : branches[number - 1].generation;
}

void Lineage::branch(Platform& platform) {
  const std::uint64_t nonce = std::max<std::uint64_t>(platform.entropy(), 1);
  branches.push_back({{branches.size() + 1, nonce}, platform.wallClock()});
}

Generation Provenance::writerOf(std::uint64_t position) const {
  const auto span = std::ranges::lower_bound(ended, position, {}, &Span::last);
  return span != ended.end() ? span->writer : current;
}

std::string describeBranching(const Lineage& lineage) {
  return fmt::format("it was restored, imported or copied, so it begins generation {}",
                     lineage.current().number);
}

Result<void> checkPeerStore(std::string_view peer, std::string_view store) {
  constexpr std::size_t longest = 500;
  if (peer.size() <= longest && store.size() <= longest) return {};
  return fail(
      ErrorCode::Invalid,
      fmt::format("the name of a peer and that of its store have at most {} bytes", longest));
}

}  // namespace perdure::detail
