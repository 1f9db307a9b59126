// Finding actors by the keys under which they have listed themselves with `indexAs`.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/core/record.hpp"
#include "perdure/core/result.hpp"
#include "perdure/runtime/task.hpp"

#pragma GCC visibility push(default)

namespace perdure {

namespace detail {
class Journal;
}

struct IndexEntry {
  std::string key;
  /// Whose entry it is. The kind is empty for a spawned actor.
  std::string kind, id;
  std::string value;

  bool operator==(const IndexEntry&) const = default;
  PERDURE_RECORD("perdure.indexEntry", key, kind, id, value);
};

/// A part of one index, which is sorted by the bytes of its keys. Under one key, the actors of a
/// kind are sorted by id. It is a plain value, usable from any scheduler, and holds nothing of the
/// store. Each function that returns a query narrows this one.
class IndexQuery {
 public:
  static constexpr std::size_t maxLimit = 10'000;

  /// Empty: every read fails.
  IndexQuery() = default;
  IndexQuery(const Result<std::shared_ptr<detail::Journal>>& journal, std::string_view index);

  [[nodiscard]] IndexQuery withKey(std::string_view key) const;
  [[nodiscard]] IndexQuery withPrefix(std::string_view prefix) const;
  /// This key and those above it.
  [[nodiscard]] IndexQuery from(std::string_view key) const;
  [[nodiscard]] IndexQuery below(std::string_view key) const;
  /// For the next page, given the last entry of this one. That entry need not exist any more.
  [[nodiscard]] IndexQuery after(const IndexEntry& entry) const;

  /// The first `limit` entries as of one moment, and fewer only if there are no more. It loads no
  /// actor, and sees every write that was acknowledged before it began. Invalid unless `limit` is 1
  /// to `maxLimit`.
  Task<Result<std::vector<IndexEntry>>> read(std::size_t limit = 1000) const;

 private:
  IndexQuery startingAfter(std::string_view key, std::string_view actor) const;

  /// Weak, so that a query that is left lying about does not keep the store open.
  std::weak_ptr<detail::Journal> journal_;
  std::optional<Error> defect_{Error(ErrorCode::Invalid, "this IndexQuery is empty")};
  std::string index_;
  std::string afterKey_;
  std::string afterActor_;
  std::optional<std::string> end_;
};

}  // namespace perdure

#pragma GCC visibility pop
