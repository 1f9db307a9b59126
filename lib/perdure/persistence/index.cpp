#include "perdure/persistence/index.hpp"

#include <fmt/format.h>

#include <utility>

#include "perdure/actor/detail/router.hpp"
#include "perdure/journal/detail/journal.hpp"
#include "perdure/journal/detail/operations.hpp"
#include "perdure/runtime/detail/catch_up.hpp"

namespace perdure {
namespace {

using IndexPage = Result<std::vector<IndexEntry>>;

Task<IndexPage> readyPage(IndexPage page) { co_return page; }

Task<IndexPage> readIndexPage(std::weak_ptr<detail::Journal> weak, detail::IndexRange range,
                              std::size_t limit) {
  if (detail::isAhead()) co_await detail::catchUp();
  const std::shared_ptr<detail::Journal> journal = weak.lock();
  if (journal == nullptr) co_return fail(detail::systemStopped());
  auto reading = journal->readIndex(std::move(range), limit);
  PERDURE_TRY(auto rows, co_await reading);
  std::vector<IndexEntry> entries;
  entries.reserve(rows.size());
  for (detail::IndexRow& row : rows) {
    const detail::ActorKey actor(row.actor);
    entries.push_back({std::move(row.key), std::string(actor.kind()), std::string(actor.name()),
                       std::move(row.value)});
  }
  co_return entries;
}

}  // namespace

IndexQuery::IndexQuery(const Result<std::shared_ptr<detail::Journal>>& journal,
                       std::string_view index)
    : defect_(std::nullopt), index_(index) {
  if (!journal) {
    defect_ = journal.error();
  } else if (const Result<void> valid = detail::checkIndexName(index); !valid) {
    defect_ = valid.error();
  } else {
    journal_ = *journal;
  }
}

IndexQuery IndexQuery::startingAfter(std::string_view key, std::string_view actor) const {
  using Place = std::pair<std::string_view, std::string_view>;
  IndexQuery narrowed = *this;
  if (Place(key, actor) > Place(afterKey_, afterActor_)) {
    narrowed.afterKey_ = key;
    narrowed.afterActor_ = actor;
  }
  return narrowed;
}

IndexQuery IndexQuery::from(std::string_view key) const { return startingAfter(key, {}); }

IndexQuery IndexQuery::after(const IndexEntry& entry) const {
  return startingAfter(entry.key, detail::ActorKey::make(entry.kind, entry.id));
}

IndexQuery IndexQuery::below(std::string_view key) const {
  IndexQuery narrowed = *this;
  if (!end_ || key < *end_) narrowed.end_ = key;
  return narrowed;
}

IndexQuery IndexQuery::withKey(std::string_view key) const {
  return from(key).below(std::string(key).append(1, '\0'));
}

IndexQuery IndexQuery::withPrefix(std::string_view prefix) const {
  return from(prefix).below(std::string(prefix).append(detail::maxIndexKeySize + 1, '\xff'));
}

Task<Result<std::vector<IndexEntry>>> IndexQuery::read(std::size_t limit) const {
  if (defect_) return readyPage(fail(*defect_));
  if (limit == 0 || limit > maxLimit) {
    return readyPage(fail(ErrorCode::Invalid,
                          fmt::format("a page of an index has 1 to {} entries, not {}: read on "
                                      "with after()",
                                      maxLimit, limit)));
  }
  if (end_ && *end_ <= afterKey_) return readyPage({});
  return readIndexPage(journal_, {index_, afterKey_, afterActor_, end_.value_or("")}, limit);
}

}  // namespace perdure
