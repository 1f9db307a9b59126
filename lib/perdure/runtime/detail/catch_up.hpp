// A task may be let past a write that is not durable yet, so that its answer can join that write.
// It is then *ahead*. Whatever reads or changes the journal for a task, or gives it an effect on a
// socket or another thread, begins with `if (isAhead()) co_await catchUp();`.
#pragma once

#include "perdure/runtime/task.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

inline bool isAhead() {
  const Scope* scope = currentScope();
  return scope != nullptr && scope->ahead;
}

/// Only if `isAhead`. It throws what awaiting the write would have thrown.
inline Task<void> catchUp() { return currentScope()->catchUp(); }

}  // namespace perdure::detail

#pragma GCC visibility pop
