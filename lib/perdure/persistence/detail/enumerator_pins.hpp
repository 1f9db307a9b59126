// Gives names to the enums of a description that was stored without them.
//
// Format 1 holds an enum as a bare number, so nothing shows when an enumerator is inserted later.
// The first program that reads such a description is trusted to number its enumerators as the
// writer did. Its names are pinned in the journal, and later programs read the description as if it
// had always had them.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <unordered_map>

#include "perdure/actor/detail/reading.hpp"
#include "perdure/runtime/task.hpp"

namespace perdure::detail {

class Journal;

/// For one journal and one thread.
class EnumeratorPins {
 public:
  using Choose = std::function<Result<Reading>(const Schema& stored)>;

  /// What `choose` makes of `stored`, with the names that are pinned for it. `choose` outlives it.
  Task<Result<Reading>> read(Journal& journal, const Schema& stored, const Choose& choose);

  /// All that `Journal::pinPeerStore` holds, as a scan of the store gives it.
  using Stored = std::map<std::string, std::string>;
  /// `stored` with the names that are pinned for it, if there are any. It pins none.
  static Result<const Schema*> named(const Stored& pins, const Schema& stored);

 private:
  std::unordered_map<std::uint64_t, const Schema*> named_;
};

}  // namespace perdure::detail
