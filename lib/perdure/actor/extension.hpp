// What a library on top of Perdure needs to give its own calls and coroutines the manners of the
// built-in ones. See docs/extending.md.
#pragma once

#include <cstddef>
#include <string>

#include "perdure/actor/actor_ref.hpp"
#include "perdure/core/detail/invariant.hpp"
#include "perdure/runtime/task_of.hpp"

#pragma GCC visibility push(default)

namespace perdure::extension {

// NOLINTBEGIN(misc-unused-using-decls): they are for those who include this
// Calls that take a value, or its type and its fields.
using detail::build;
using detail::BuildsFrom;
using detail::checkMessage;
using detail::Deduce;
using detail::guard;
using detail::Picked;

// Calls that keep a callable.
using detail::callKept;
using detail::Closure;
using detail::givesResult;
using detail::guardKept;
using detail::unwrap;
using detail::Unwrapped;

// Records, and lists of them.
using detail::blank;
using detail::checkRecord;
using detail::distinctNames;
using detail::in;
using detail::storedName;

// Memory from the thread's free lists.
using detail::PoolAllocator;
using detail::Pooled;

using detail::describe;
// NOLINTEND(misc-unused-using-decls)

/// A base for the promise of a coroutine, which takes the frame from the thread's free lists.
struct PooledFrame {
  // NOLINTNEXTLINE(misc-new-delete-overloads): the sized form below is its partner
  static void* operator new(std::size_t size) { return detail::PromiseBase::operator new(size); }
  static void operator delete(void* frame, std::size_t size) noexcept {
    detail::release(frame, size);
  }
};

struct FrameBounds {
  void* begin = nullptr;
  std::size_t size = 0;
};
/// The PooledFrame that is being made, if `address` lies in it. Otherwise both members are zero.
inline FrameBounds newFrameAround(const void* address) {
  if (!detail::newestFrame.holds(address)) return {};
  return {const_cast<void*>(detail::newestFrame.begin), detail::newestFrame.size};
}

/// "peer/kind/id", without the parts that are empty, as in `Unconfirmed::destination`. Invalid if
/// the reference is empty or was refused.
Result<std::string> addressOf(const ActorRef<Messages<>>& actor);
/// Whether this thread is running a scheduler, as `randomNumber` and `monotonicNow` require.
bool onScheduler();

}  // namespace perdure::extension

#pragma GCC visibility pop
