// Who waits for new events, so that a journal can wake them instead of being polled.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "perdure/core/result.hpp"
#include "perdure/runtime/task.hpp"

namespace perdure::detail {

/// To miss nothing, make a Watch, then look in the store, and only then wait.
class Watchers {
  struct Registry;
  class Signal;
  using Signals = std::multimap<std::string, std::shared_ptr<Signal>, std::less<>>;

 public:
  enum class Topic : std::uint8_t { Actor, Tag };

  /// Made and destroyed in a task, on whose scheduler `wait` resumes. It may outlive the Watchers.
  class Watch {
   public:
    /// `name` is an ActorKey's bytes or a tag.
    Watch(Watchers& watchers, Topic topic, std::string name);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch();

    /// Completes once its name has been notified since the Watch was made; or with Cancelled.
    Task<Result<void>> wait();

   private:
    std::shared_ptr<Registry> registry_;
    Topic topic_;
    std::shared_ptr<Signal> signal_;
    Signals::iterator place_;
  };

  Watchers();

  /// These three work from any thread.
  bool any(Topic topic) const;
  void notify(Topic topic, std::string_view name);
  void notifyAll();

 private:
  std::shared_ptr<Registry> registry_;
};

}  // namespace perdure::detail
