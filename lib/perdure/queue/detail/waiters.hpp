#pragma once

#include <functional>
#include <list>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/queue/detail/notifier.hpp"

namespace perdure::queue::detail {

class Waiter;

/// The receivers or the senders that wait at each queue, in the order in which they came.
class Waiters {
 public:
  using Line = std::list<Waiter*>;
  using Lines = std::map<std::string, Line, std::less<>>;

  /// Gives the waiters at `queue` their turns, for as long as `available()`.
  void offer(std::string_view queue, const std::function<bool()>& available);
  const Lines& lines() const { return lines_; }
  std::size_t size() const { return size_; }

 private:
  friend class Waiter;
  Lines lines_;
  std::size_t size_ = 0;
};

/// A place in the lines of some queues, held until it is served or destroyed.
class Waiter {
 public:
  /// At the waiter's turn `take` is called, and gives whether the waiter is done. If so, `notifier`
  /// wakes its task. Were the taking left to that task, a newcomer could go first before it ran.
  Waiter(Waiters& waiters, const std::vector<std::string>& queues, Notifier& notifier,
         std::function<bool()> take);
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;
  ~Waiter() { leave(); }

  bool served() const { return places_.empty(); }

 private:
  friend class Waiters;
  void leave();

  Waiters& waiters_;
  Notifier& notifier_;
  std::function<bool()> take_;
  std::vector<std::pair<Waiters::Lines::iterator, Waiters::Line::iterator>> places_;
};

}  // namespace perdure::queue::detail
