// Actors, the runtime and the simulation. Workflows, schedules, projections, HTTP and the queue
// each have a header in their own folder.
#pragma once

// IWYU pragma: begin_exports
#include "perdure/actor/actor.hpp"
#include "perdure/actor/detach.hpp"
#include "perdure/actor/memory_account.hpp"
#include "perdure/core/record.hpp"
#include "perdure/persistence/persistent_actor.hpp"
#include "perdure/runtime/runtime.hpp"
#include "perdure/system/system.hpp"
#include "perdure/testkit/simulation.hpp"
// IWYU pragma: end_exports
