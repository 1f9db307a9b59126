// What a store says about itself: its format, its state and its types.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "perdure/core/detail/schema.hpp"
#include "perdure/journal/detail/lineage.hpp"
#include "perdure/journal/embedded/blocks/tables.hpp"

namespace perdure::detail::blocks {

inline constexpr std::uint64_t formatVersion = 2;
/// Version 1 differs only in having no lineage, so a writer migrates it by storing the format anew.
inline constexpr std::uint64_t oldestFormatVersion = 1;
inline constexpr std::string_view formatMagic = "perdure journal\n";

struct StoreFormat {
  std::uint64_t version = formatVersion;
  Lineage lineage;
  /// The file in which a writer last opened it. A backup, an import and version 1 have none.
  std::optional<FileIdentity> home;
};

bool isBlank(ReadTransaction& view);
void putFormat(Editor& editor, const Lineage& lineage, const std::optional<FileIdentity>& home);
/// Throws Invalid for a store that this version must not touch.
StoreFormat readFormat(ReadTransaction& view);

struct StoreState {
  /// Raised each time a writer opens the store.
  std::uint64_t epoch = 0;
  /// Stored heads include every block below this one. The blocks from it on have no gap.
  std::uint64_t rescanFrom = 1;
  /// Estimates that decide when to reclaim: what was deleted since the last sweep of the blocks,
  /// and what that sweep left.
  std::uint64_t deadBytes = 0;
  std::uint64_t keptBytes = 0;
};

void putState(Editor& editor, const StoreState& state);
StoreState readState(ReadTransaction& view);

void putType(Editor& editor, const Schema& type);
const Schema& typeIn(const KeyValue& entry);
/// Throws NotFound if there is none.
const Schema& readType(ReadTransaction& view, std::uint64_t fingerprint);

}  // namespace perdure::detail::blocks
