#pragma once

#include "perdure/runtime/detail/child_tasks.hpp"

namespace perdure::detail {

/// One of a ChildTasks. A derived class owns its task, and starts it.
class ChildTask : public ChildFiber, public ListHook<ChildTasks>, public Pooled {
 public:
  /// The last of those spawned before it that has not ended, if any.
  const ChildTask* previous() const { return owner_.running_.before(*this); }

 protected:
  explicit ChildTask(ChildTasks& owner) : owner_(owner) {}
  /// The task has ended. This throws what is to cancel the others.
  virtual void takeOutcome() = 0;

 private:
  void finished() final;

  ChildTasks& owner_;
};

}  // namespace perdure::detail
