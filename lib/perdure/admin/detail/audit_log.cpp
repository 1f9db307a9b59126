#include "perdure/admin/detail/audit_log.hpp"

#include <fmt/format.h>

#include "perdure/admin/detail/catalog.hpp"
#include "perdure/admin/detail/verbs.hpp"
#include "perdure/journal/detail/journal.hpp"
#include "perdure/system/detail/node.hpp"

namespace perdure::admin {
namespace {

constexpr std::string_view keyPrefix = "audit/";
constexpr std::size_t mostOfNodeInKey = 255;

/// Later entries sort first.
std::string keyOf(const AuditEntry& entry) {
  return fmt::format("{}{:016x}/{}", keyPrefix, ~entry.number,
                     entry.node.substr(0, mostOfNodeInKey));
}

std::string describe(const AuditEntry& entry) {
  const Item& first = entry.items.at(0);
  std::string text = fmt::format("{} {}", toString(entry.verb), toString(first.subject));
  for (const std::string& name : {first.kind, first.id, first.part}) {
    if (!name.empty()) text += " " + name;
  }
  return entry.chosen > 1 ? fmt::format("{} and {} more", text, entry.chosen - 1) : text;
}

}  // namespace

Task<Result<void>> AuditLog::begin(AuditEntry& entry) {
  entry.time = wallClock();
  const auto microseconds = static_cast<std::uint64_t>(entry.time.time_since_epoch().count());
  entry.number = lastNumber_ = std::max(lastNumber_ + 1, microseconds);
  entry.node = detail::Node::of(system_).options().name;
  const Result<void> kept = co_await store(entry);
  if (!kept) {
    co_return fail(ErrorCode::Unavailable,
                   "nothing was done, since it could not be recorded: " + kept.error().message);
  }
  system_.log(LogLevel::Info,
              fmt::format("an operator at {} asks to {}", entry.client, describe(entry)));
  co_return {};
}

Task<Result<void>> AuditLog::end(AuditEntry entry) {
  entry.ended = wallClock();
  co_return co_await store(entry);
}

Task<Result<void>> AuditLog::store(const AuditEntry& entry) {
  if (!hasJournal(system_)) co_return {};
  PERDURE_TRY(const auto journal, detail::Node::of(system_).requireJournal());
  std::vector<detail::BookmarkChange> changes;
  changes.push_back({keyOf(entry), encode(entry)});
  co_return co_await journal->changeBookmarks(std::move(changes));
}

Task<Result<Page<AuditEntry>>> AuditLog::list(Window window) {
  if (!hasJournal(system_)) co_return Page<AuditEntry>();
  PERDURE_TRY(const auto journal, detail::Node::of(system_).requireJournal());
  const std::string prefix(keyPrefix);
  PERDURE_TRY(const auto kept, co_await journal->bookmarks(prefix, window.after, window.limit + 1));
  std::vector<AuditEntry> entries;
  for (const detail::Bookmark& each : kept) {
    PERDURE_TRY(entries.emplace_back(), decode<AuditEntry>(each.value));
  }
  co_return pageOf(std::move(entries), window.limit, keyOf);
}

}  // namespace perdure::admin
