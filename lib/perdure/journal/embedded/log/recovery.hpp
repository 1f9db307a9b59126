// Joins a store with the tail of its commit log: for good when a writer opens it, and in memory for
// a reader.
//
// A reader in another process cannot wait for the writer to apply the log, since the writer may be
// paused or dead. Nor may it change the store. So it runs the writer's own code on a layer of
// changes in memory, and all that reads a store then works as it is.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "perdure/journal/embedded/key_value.hpp"

namespace perdure::detail::wal {

/// Applies the tail in one commit, which leaves the store without a log. Throws StoreFailure, and
/// then changes nothing.
void recoverLog(KeyValueStore& store);

/// Hears the number of the first frame that is lost to damage.
using DamagedLog = std::function<void(std::uint64_t frame)>;

/// `store`, for reading only, as `recoverLog` would leave it. Each transaction has all that was
/// acknowledged before it began. Beginning one throws Corrupt if the log is damaged; but with
/// `damaged`, it has the frames before the damage.
std::shared_ptr<KeyValueStore> withLog(std::shared_ptr<KeyValueStore> store,
                                       DamagedLog damaged = {});

}  // namespace perdure::detail::wal
