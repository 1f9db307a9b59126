#pragma once

#include <memory>
#include <utility>

#include "perdure/runtime/channel.hpp"

namespace perdure::detail {

/// A one-shot promise: one value that work on another thread owes a task. The work holds copies of
/// this object. If the last copy is destroyed before `keep`, the task gets Stopped.
template <class T>
class Promised {
 public:
  void keep(T value) const { shared_->channel.trySend(std::move(value)); }
  /// The task does not count as a copy, so it cannot keep itself waiting.
  Task<Result<T>> value() const { return shared_->channel.receive(); }

 private:
  struct Shared {
    ~Shared() { channel.close(); }
    Channel<T> channel{1};
  };
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

}  // namespace perdure::detail
