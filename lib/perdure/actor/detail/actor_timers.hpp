#pragma once

#include <map>
#include <string>
#include <string_view>

#include "perdure/actor/detail/envelope.hpp"

namespace perdure::detail {

class Cell;

/// The timers of `startTimer`, by key. They are not stored, and end with the incarnation.
///
/// Each timer is also the envelope of its own message. So destroying it cancels it, even when it
/// has fired and waits in the mailbox.
class ActorTimers {
 public:
  bool empty() const { return byKey_.empty(); }
  /// Replaces the one with that key.
  void start(Cell& cell, std::string_view key, Duration delay, BodyPtr message);
  void cancel(std::string_view key);
  void cancelAll();
  /// An envelope of the type Timer has left the mailbox, and can no longer be cancelled.
  static void taken(Envelope& timer);

 private:
  class Entry;
  using ByKey = std::map<std::string, Entry*, std::less<>>;

  ByKey byKey_;
};

}  // namespace perdure::detail
