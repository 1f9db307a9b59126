#pragma once

#include <cstdint>

#include "perdure/runtime/detail/fiber.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

class Handling;

/// A task that waits for a write.
class WriteWait : public Wait, public ListHook<> {
 public:
  /// Keeps `waits` in the order of their tickets.
  void joinQueue(List<WriteWait>& waits) {
    WriteWait* place = nullptr;
    for (WriteWait* each = waits.back(); each != nullptr && each->ticket > ticket;
         each = waits.before(*each)) {
      place = each;
    }
    waits.insertBefore(place, *this);
  }

  std::uint64_t ticket = 0;
  /// Whom the turn goes back to, if it was given up.
  Handling* handling = nullptr;
  /// No message is handled until it has gone on.
  bool holdsMessages = false;

 protected:
  ~WriteWait() = default;
};

}  // namespace perdure::detail

#pragma GCC visibility pop
