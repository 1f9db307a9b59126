#pragma once

#include "perdure/actor/detail/envelope.hpp"

namespace perdure::detail {

/// The Join envelopes of those who wait for one actor's end.
class Joiners {
 public:
  void add(Envelope& joiner);
  /// Whether any has not given up.
  bool anyoneWaits() const;
  /// Answers them all. `error` is null if the actor stopped in good order.
  void tell(const Error* error);
  void moveTo(List<Envelope>& others) { others.splice(joiners_); }

 private:
  List<Envelope> joiners_;
};

}  // namespace perdure::detail
