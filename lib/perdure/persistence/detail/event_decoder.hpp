#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "perdure/persistence/event_stream.hpp"

namespace perdure::detail {

class Journal;
struct TaggedEvent;

/// Turns stored events into values of the types that one query lists.
class EventDecoder {
 public:
  /// The caller fills in the offsets. `types` are the same in every call.
  Task<Result<std::vector<ReadEvent>>> decode(Journal& journal,
                                              std::span<const ValueType* const> types,
                                              const TaggedEvent& stored);

 private:
  struct Known {
    const Schema* schema;
    std::size_t index;
  };

  std::unordered_map<std::uint64_t, Known> known_;
};

}  // namespace perdure::detail
