#pragma once

#include "perdure/runtime/detail/list.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

/// Something for a scheduler to do. Destroying it takes it off the ready queue.
class Job : public ListHook<> {
 public:
  virtual ~Job() = default;
  virtual void run() = 0;
  /// Called instead of `run`, on any thread, if the scheduler has closed.
  virtual void drop() {}
};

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

#pragma GCC visibility pop
