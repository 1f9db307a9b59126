// The lineage of a store in PostgreSQL (see lineage.hpp), and the stores of its peers.
//
// A store's home is its server's system identifier with the oids of its database and of its table
// `store`. A physical standby has all three of its primary, so a failover changes nothing. Whatever
// creates the tables again, as restoring a dump does, changes at least one.
#pragma once

#include <string>
#include <string_view>

#include "perdure/journal/postgres/tables.hpp"

namespace perdure::detail::pg {

Lineage readLineage(Connection& connection, const StoreInfo& store);
/// Whether the store is away from its home.
bool isCopy(Connection& connection, const StoreInfo& store);
/// In the transaction of `findOrCreateStore`. Throws if a node has the store open.
Lineage beginGeneration(Connection& connection, const StoreInfo& store, Platform& platform);
/// Replaces the lineage of a store that has no actors, and leaves it without a home.
void restoreLineage(Connection& connection, const Lineage& lineage);

Provenance readProvenance(Connection& connection, const Lineage& lineage, Sequence sequence,
                          std::string_view name);

/// As `Journal::pinPeerStore`.
std::string pinPeerStore(Connection& connection, std::string_view peer, std::string_view store,
                         bool replace);

}  // namespace perdure::detail::pg
