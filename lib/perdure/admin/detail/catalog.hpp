#pragma once

#include <chrono>
#include <string_view>
#include <vector>

#include "perdure/admin/detail/api.hpp"
#include "perdure/system/system.hpp"

namespace perdure::admin {

/// The longest that a page waits for one actor. The others are wanted most when one is silent.
inline constexpr Duration patience = std::chrono::seconds(3);

/// What the actors of a kind are.
enum class Family : std::uint8_t { Users, Workflow, Schedule, Broker, Projection };
Family familyOf(const KindView& kind);

/// The kinds and the spawned actors that the program has or the store knows, the kinds first and
/// each by name.
Task<Result<std::vector<KindView>>> listKinds(System& system);
/// By what the program hosts. The kind is empty for a spawned actor.
Family familyOf(System& system, std::string_view kind, std::string_view id);

bool hasJournal(System& system);
Timestamp wallClock();

}  // namespace perdure::admin
