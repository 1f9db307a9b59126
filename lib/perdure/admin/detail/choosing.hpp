#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "perdure/admin/detail/api.hpp"
#include "perdure/system/system.hpp"

namespace perdure::admin {

inline constexpr std::size_t maxChosen = 100'000;

struct Chosen {
  Item item;
  /// Why it was stuck, if that is why it was chosen.
  std::optional<Trouble> trouble{};
};

/// What a well-formed action is to touch, with each dead letter by itself. TooLarge past
/// `maxChosen`. A filter passes over a node that does not answer, but is then Unavailable rather
/// than choose nothing.
Task<Result<std::vector<Chosen>>> choose(System& system, const Action& action);

}  // namespace perdure::admin
