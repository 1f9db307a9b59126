#pragma once

#include <initializer_list>

#include "perdure/core/time.hpp"

namespace perdure::detail {

/// An eventfd: a flag that a signal handler can set, and that a thread can wait for among others.
class Flag {
 public:
  Flag();
  Flag(const Flag&) = delete;
  Flag& operator=(const Flag&) = delete;
  ~Flag();

  void set() const;
  void clear() const;
  /// Blocks until one of them is set, and says whether that was within `limit`.
  static bool waitForAny(std::initializer_list<const Flag*> flags,
                         Duration limit = Duration::max());

 private:
  int fd_;
};

}  // namespace perdure::detail
