// What a writer does to a store before its first write. Everything here throws StoreFailure.
#pragma once

#include <cstdint>

#include "perdure/journal/detail/lineage.hpp"
#include "perdure/journal/embedded/key_value.hpp"

namespace perdure::detail::blocks {

struct OpenedStore {
  Lineage lineage;
  std::uint64_t epoch = 0;
  /// Whether this opening began the current generation.
  bool branched = false;
};

/// Creates the store if it is blank, migrates it if it is old, begins a new generation if it is a
/// copy, and begins a new epoch. That commit also makes durable whatever a process that died in
/// mid-commit left in the page cache, before anyone reads it.
OpenedStore openAsWriter(KeyValueStore& store, Platform& platform);
/// The store as its last writer left it.
OpenedStore openAsReader(KeyValueStore& store);

/// Whether the store is away from its home, or has been overwritten there with an older state.
bool isCopy(KeyValueStore& store);
/// Makes the store count as a copy.
void clearHome(KeyValueStore& store);

}  // namespace perdure::detail::blocks
