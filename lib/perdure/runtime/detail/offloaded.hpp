#pragma once

namespace perdure::detail {

class Platform;

/// Whether this thread is inside work that a task on `platform` gave to `offload`. Such work must
/// not wait for that platform's schedulers: one that destroys the task waits for the work.
bool isOffloadedFrom(const Platform& platform);

}  // namespace perdure::detail
