// Which actions there are, and what each does, in an operator's words.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "perdure/admin/detail/api.hpp"
#include "perdure/system/system.hpp"

namespace perdure::admin {

struct Effect {
  Subject subject;
  Verb verb;
  /// It cannot be undone, or may repeat something that has been done.
  bool destructive;
  std::string_view consequence;
};

std::span<const Effect> effects();
/// Invalid, naming those that there are, if the subject has no such action.
Result<Effect> effectOf(Subject subject, Verb verb);

/// As `perdure admin` spells them: "dead-letter", "cancel-rebuild".
std::string_view toString(Subject subject);
std::string_view toString(Verb verb);

/// What may help, the likeliest first.
std::vector<Verb> verbsFor(DeliveryState state);
std::vector<Verb> verbsFor(System& system, const Stuck& stuck);

}  // namespace perdure::admin
