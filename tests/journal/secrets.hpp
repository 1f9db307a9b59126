// Data that a test deletes, and then looks for in the files of a store.
#pragma once

#include <string>

#include "journal/model.hpp"

namespace perdure::test {

/// Text of that size, any 12 bytes of which `holdsSecret` finds.
std::string secretText(std::size_t size);
bool holdsSecret(std::string_view bytes);
bool anyFileHoldsSecret(const std::string& directory);

/// Stores secrets in events, ledger records, snapshots and an index, among the writes of `model`
/// and beside what stays, and then deletes, trims, replaces or purges each.
void storeAndDeleteSecrets(Rig& rig, Model& model, Random& random);
/// Requires that the store is sound, and has what `model` and `storeAndDeleteSecrets` kept.
void requireTheRestIsKept(Rig& rig, const Model& model, Random& random);

}  // namespace perdure::test
