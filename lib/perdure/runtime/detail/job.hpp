#pragma once

#include <cstdint>

#include "perdure/runtime/detail/list.hpp"

namespace perdure::detail {

/// Something for a scheduler to do. Destroying it takes it off the ready queue.
class Job : public Link<> {
 public:
  virtual ~Job() = default;
  virtual void run() = 0;
  /// Called instead of `run`, on any thread, if the scheduler has closed.
  virtual void drop() {}
};

/// Starts loading as much as a cell or an envelope takes.
inline void prefetch(const Job& job) {
  constexpr std::uintptr_t line = 64;
  for (std::uintptr_t offset = 0; offset < 4 * line; offset += line) {
    __builtin_prefetch(
        reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(&job) + offset));
  }
}

/// A Job that is a member of `Owner` and calls one of its functions.
template <class Owner, void (Owner::*Function)()>
class MemberJob final : public Job {
 public:
  explicit MemberJob(Owner& owner) : owner_(owner) {}
  void run() override { (owner_.*Function)(); }

 private:
  Owner& owner_;
};

}  // namespace perdure::detail
