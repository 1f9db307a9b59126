// Reads what an actor has stored without loading the actor, and changes nothing.
//
// A Recovery can count on its records, since nobody else writes them. Here the actor may be
// running, in this process or another, and delete records between the read of its head and that of
// its streams. A read that meets this begins again from a new head.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "perdure/delivery/detail/ledger.hpp"
#include "perdure/journal/detail/journal.hpp"
#include "perdure/persistence/detail/state_decoder.hpp"

namespace perdure::detail {

/// Invalid if no actor can have these names.
Result<std::string> storedKey(std::string_view kind, std::string_view id);

Result<void> replayChunk(Ledger& ledger, const Chunk& chunk);
/// Lane by lane.
std::vector<const Outgoing*> deliveriesIn(const Ledger& ledger);
/// Applies one stored event, or loads a snapshot.
Result<void> readInto(void* state, const StateDecoder& decoder, std::string_view stored);

/// Calls `look` with the actor's ledger as of `head` or later, on another thread if it is large.
/// TooLarge if that would take more than `mostRecords`.
Task<Result<void>> lookAtLedger(Journal& journal, std::string key, Head head,
                                const std::function<void(Ledger&)>& look,
                                std::uint64_t mostRecords = UINT64_MAX);

struct StoredState {
  /// A State of the type that was asked for. It is the empty one if the actor has no events.
  std::shared_ptr<void> state;
  std::uint64_t lastEvent = 0;
};
/// For the library's own states: it trusts any snapshot that it can decode, and takes enumerators
/// that were stored without names by their numbers.
Task<Result<StoredState>> readStoredState(Journal& journal, std::string key, const StateType& type);

}  // namespace perdure::detail
