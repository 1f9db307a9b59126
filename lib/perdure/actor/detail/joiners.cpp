#include "perdure/actor/detail/joiners.hpp"

namespace perdure::detail {

// It looks at two others for each that it adds, so that those who gave up cannot pile up.
[[gnu::noinline]] void Joiners::add(Envelope& joiner) {
  for (int count = 0; count < 2 && !joiners_.empty(); ++count) {
    Envelope& other = *joiners_.popFront();
    if (other.abandoned.load(std::memory_order_relaxed)) {
      other.refuse({ErrorCode::Cancelled, "its sender stopped waiting"});
    } else {
      joiners_.pushBack(other);
    }
  }
  joiners_.pushBack(joiner);
}

bool Joiners::anyoneWaits() const {
  for (const Envelope* each = joiners_.front(); each != nullptr; each = joiners_.after(*each)) {
    if (!each->abandoned.load(std::memory_order_relaxed)) return true;
  }
  return false;
}

void Joiners::tell(const Error* error) {
  while (Envelope* joiner = joiners_.popFront()) {
    error != nullptr ? joiner->refuse(*error) : joiner->complete();
  }
}

}  // namespace perdure::detail
