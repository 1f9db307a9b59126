// A system that only shows a store: a journal whose program is down, or a backup.
#pragma once

#include <memory>

#include "perdure/system/system.hpp"

namespace perdure::detail {

/// As `System::start`, but it changes nothing in `Options::journal`, which must exist, and never
/// keeps a program from opening that. It has one thread, no name and no peers, and can run no
/// persistent actor. It sees what a program writes meanwhile. Once it cannot, as when the store has
/// been replaced, it asks to stop, and its shutdown says why.
Result<std::unique_ptr<System>> openAtRest(Options options);
/// As `run`, on such a system.
[[nodiscard]] Result<void> runAtRest(Options options, App app);

// For NodeRunner.
Result<Options> optionsAtRest(Options options);
Task<void> followStore(Node& node);

}  // namespace perdure::detail
