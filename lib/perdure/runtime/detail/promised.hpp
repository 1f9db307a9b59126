#pragma once

#include <memory>
#include <utility>

#include "perdure/runtime/channel.hpp"

namespace perdure::detail {

/// One value that work on another thread owes a task. Work that is dropped takes its copies of this
/// with it, and the task then gets Stopped.
template <class T>
class Promised {
 public:
  void keep(T value) const { shared_->channel.trySend(std::move(value)); }
  /// It does not count as a copy.
  Task<Result<T>> value() const { return shared_->channel.receive(); }

 private:
  struct Shared {
    ~Shared() { channel.close(); }
    Channel<T> channel{1};
  };
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

}  // namespace perdure::detail
