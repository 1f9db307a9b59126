// The journal's tables, and the form of their rows. See docs/postgres.md.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "perdure/journal/archive/archive.hpp"
#include "perdure/journal/postgres/connection.hpp"

namespace perdure::detail::pg {

struct StoreInfo {
  std::string id;
  std::uint32_t partitions = 0;
  /// The version of the tables. Readers take an old version as it is, and writers migrate it.
  std::uint64_t version = 0;

  bool hasLineage() const { return version >= 2; }
  /// And bookmarks and purges.
  bool hasIndexes() const { return version >= 2; }
};

/// Nothing if the schema holds no journal. Throws if it holds one of another format.
std::optional<StoreInfo> findStore(Connection& connection);
/// Throws NotFound if there is none.
StoreInfo requireStore(Connection& connection);
/// In a transaction, and one caller at a time until it ends: the store, created or migrated if need
/// be. Call it before `markOpen`.
StoreInfo findOrCreateStore(Connection& connection, std::string_view newId);
std::uint64_t usedBytes(Connection& connection);

/// Throws unless what this session commits would survive a power cut.
void requireDurability(Connection& connection);

/// A node marks the store as open for as long as its session lasts.
void markOpen(Connection& connection);
/// Keeps nodes out until the transaction ends, and fences those that have lost their sessions.
/// Throws `problem` if one has the store open. Call it after `findOrCreateStore`, for the order of
/// the locks.
void evictNodes(Connection& connection, std::string_view problem);

void storeType(Connection& connection, const Schema& type);
/// From the columns (fingerprint, description).
const Schema* typeOf(Row row);

/// A row of `runs`: consecutive records of one stream, all of one time.
struct RunRow {
  /// A row of no more than this stays in its page. A larger record gets a row to itself.
  static constexpr std::size_t targetSize = 7000;

  std::string_view key;
  Stream stream = Stream::Events;
  std::uint64_t last = 0;
  std::uint64_t count = 0;
  Timestamp time;
  std::string_view frames;

  /// From the columns (last_number, count, time, checksum, frames), starting at `column`. Corrupt
  /// unless it is sound and holds record `number`, which it then starts with.
  static RunRow from(Row row, int column, std::string_view key, Stream stream, std::uint64_t number,
                     bool checked = true);
  std::uint64_t checksum() const;
  /// Adds it as one row or several.
  void addTo(CopyRows& rows) const;
};
inline constexpr Sql copyRuns = "copy runs from stdin (format binary)";

inline std::int64_t numberOf(Stream stream) { return static_cast<std::int64_t>(stream); }
/// "event 3 of account/ada".
std::string describeRecord(std::string_view key, Stream stream, std::uint64_t number);

std::uint64_t checksumOf(std::string_view key, const SnapshotPart& part);
void storeSnapshotPart(Connection& connection, std::string_view key, const SnapshotPart& part);

}  // namespace perdure::detail::pg
