#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "perdure/core/log.hpp"
#include "perdure/queue/detail/backlog.hpp"
#include "perdure/runtime/task.hpp"

namespace perdure::queue::detail {

/// What the parts of a broker need from the persistent actor that they live in.
class BrokerContext {
 public:
  virtual const Backlog& backlog() const = 0;
  virtual Timestamp wallClock() const = 0;
  virtual void log(LogLevel level, std::string_view text) const = 0;

  /// Applies `event` and starts storing it, unless the store is full. It leaves `event` as it was.
  virtual Result<void> admit(Sent& event) = 0;
  /// The same for several, in one write.
  virtual Result<void> admit(std::vector<Sent> events) = 0;
  /// The same for what must work on a full store too. Throws if even that is refused.
  virtual void record(Change change) = 0;
  /// Resumes once every change so far is durable.
  virtual Task<void> durable() = 0;
  /// Whether a task that is about to make many changes should await `durable` first.
  virtual bool congested() const = 0;
  /// In bytes; 0 if there is none.
  virtual std::uint64_t storeLimit() const = 0;
  /// Whether the store has reached that, so that changes are using up its reserve.
  virtual bool storeAtLimit() const = 0;

  /// Consecutive durable events from number `first`: at least one and at most `limit`.
  virtual Task<Result<std::vector<Change>>> read(std::uint64_t first, std::size_t limit) = 0;
  /// An event for which `read` gives Corrupt, with values that may be wrong; none if it cannot even
  /// be decoded.
  virtual Task<Result<std::optional<Change>>> readDamaged(std::uint64_t number) = 0;
  virtual Task<Result<void>> snapshot() = 0;
  /// Deletes the events up to that number.
  virtual Task<Result<void>> erase(std::uint64_t upTo) = 0;

 protected:
  ~BrokerContext() = default;
};

}  // namespace perdure::queue::detail
