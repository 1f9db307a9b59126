// The queries behind the reads of a Journal, which says what each returns. They throw.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "perdure/journal/postgres/tables.hpp"

namespace perdure::detail::pg {

/// From the columns of the view `heads`, and then the purge point. It has no epoch.
Head headOf(Row row);
inline constexpr int headKeyColumn = 7;
/// A string that sorts after every key that starts with `prefix`, and before the later ones.
std::string afterKeysWith(std::string_view prefix);

/// The epoch is that of `partition`, if `holder` holds it.
Head readHead(Connection& connection, std::string_view key, std::uint32_t partition,
              std::int64_t holder);
std::uint64_t readLastEvent(Connection& connection, std::string_view key);
Chunk readRecords(Connection& connection, std::string_view key, Stream stream, std::uint64_t from,
                  std::uint64_t to, std::size_t maxBytes);
Chunk readUncheckedEvent(Connection& connection, std::string_view key, std::uint64_t number);
const Schema* readType(Connection& connection, std::uint64_t fingerprint);
/// In a transaction that sees one state.
void readSnapshotParts(Connection& connection, std::string_view key, std::uint64_t number,
                       const std::function<void(const SnapshotPart&)>& receive);
Snapshot readSnapshot(Connection& connection, std::string_view key, std::uint64_t number);
std::vector<std::string> readKinds(Connection& connection);
std::vector<std::string> readNames(Connection& connection, std::string_view kind,
                                   std::string_view after, std::size_t limit);
std::vector<WakeEntry> readWakeEntries(Connection& connection, std::string_view kind,
                                       const std::optional<WakeEntry>& after, std::size_t limit);
std::uint64_t readLastPosition(Connection& connection, std::string_view tag);
std::vector<TaggedEvent> readTagged(Connection& connection, std::string_view tag,
                                    std::uint64_t after, std::size_t limit, bool skipDeleted);

}  // namespace perdure::detail::pg
