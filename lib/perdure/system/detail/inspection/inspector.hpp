// How one node of a cluster asks another.
//
// Nodes relay to each other only what is addressed to an actor. So each node of a shared journal
// hosts a kind of plain entities, and a request goes to one whose id hashes to the right partition.
// An inspector is loaded only while it has a request, and is exposed to no peer.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "perdure/actor/actor_ref.hpp"
#include "perdure/actor/detail/router.hpp"
#include "perdure/system/detail/inspection/node_reports.hpp"

namespace perdure::detail::inspection {

inline constexpr std::string_view inspectorKind = "perdure.inspector";

using Inspecting = Messages<ReportStuck, ReportNode, ReportActor, Act, AcceptStore>;

Result<void> hostInspectors(Router& router);

/// The one on the node that holds `partition`.
ActorRef<Inspecting> inspectorOf(const std::shared_ptr<Router>& router, std::uint32_t partition,
                                 std::uint32_t partitionCount);

}  // namespace perdure::detail::inspection
