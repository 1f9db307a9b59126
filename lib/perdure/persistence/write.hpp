// What `persist` takes and what it returns.
#pragma once

#include <coroutine>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "perdure/actor/detail/body.hpp"
#include "perdure/actor/detail/failure.hpp"
#include "perdure/actor/detail/protocol.hpp"
#include "perdure/actor/detail/write_wait.hpp"

#pragma GCC visibility push(default)

namespace perdure {

namespace detail {
class DurableCell;
struct Instruction;
struct RecordAccess;
struct Refusal;
}  // namespace detail

/// A delivery, a timer or the like. It does nothing until it is passed to `persist`.
class [[nodiscard]] Record {
 private:
  friend struct detail::RecordAccess;
  explicit Record(std::shared_ptr<const detail::Instruction> instruction)
      : instruction_(std::move(instruction)) {}

  std::shared_ptr<const detail::Instruction> instruction_;
};

/// An event made by `event<E>(fields...)`. Unlike an aggregate, it is safe as a temporary on
/// g++ 12.
template <class E>
class [[nodiscard]] Event {
 public:
  /// `persist` has finished with it by the time that it returns, so it may then be moved from.
  E& value() { return value_; }
  const E& value() const { return value_; }

 private:
  friend struct detail::RecordAccess;
  template <class... A>
  explicit Event(std::in_place_t, A&&... fields)
      : value_(detail::build<E>(std::forward<A>(fields)...)) {}

  E value_;
};

class Batch;

namespace detail {

struct RecordAccess {
  static Record make(Instruction instruction);
  static Record ofEvent(BodyPtr event);
  static const Instruction* instruction(const Record& record) { return record.instruction_.get(); }
  static const std::vector<Record>& records(const Batch& batch);

  template <class E, class... A>
  static Event<E> makeEvent(A&&... fields) {
    return Event<E>(std::in_place, std::forward<A>(fields)...);
  }
};

}  // namespace detail

template <class E, class... A>
Event<E> event(A&&... fields) {
  detail::guard<A...>();
  static_assert(detail::BuildsFrom<E, A...>, "perdure: wrong fields for this event");
  if constexpr (detail::BuildsFrom<E, A...>) {
    return detail::RecordAccess::makeEvent<E>(std::forward<A>(fields)...);
  } else {
    __builtin_unreachable();
  }
}

/// Events and records for one atomic write, when their number is not known at compile time.
class Batch {
 public:
  Batch() {}  // NOLINT(modernize-use-equals-default): so that it is no aggregate, for g++ 12
  void add(Record record) { records_.push_back(std::move(record)); }
  template <class E>
  void add(Event<E> added) {
    detail::checkRecord<E>();
    add(detail::RecordAccess::ofEvent(detail::makeBody<E>(std::move(added.value()))));
  }
  bool empty() const { return records_.empty(); }

 private:
  friend struct detail::RecordAccess;
  std::vector<Record> records_;
};

inline const std::vector<Record>& detail::RecordAccess::records(const Batch& batch) {
  return batch.records_;
}

/// Thrown by awaiting a write that was refused or failed. Catching it does not save the message
/// being handled. `error().code` is OutcomeUnknown if the write may be stored after all.
class WriteFailed : public detail::KnownFailure {
 public:
  using KnownFailure::KnownFailure;
};

/// A write that is under way, awaited or not. Await it on its actor's thread, while the actor
/// lives: that resumes once it would survive a power cut, and ignores cancellation. Only for a
/// request with an idempotency key does it resume at once: see docs/idempotency.md.
class Write {
 public:
  class Awaiter final : public detail::WriteWait {
   public:
    explicit Awaiter(const Write& write) : write_(write) {}
    bool await_ready();
    void await_suspend(std::coroutine_handle<> coroutine);
    void await_resume() const;
    std::string describe() const override;

   private:
    const Write& write_;
  };

  Awaiter operator co_await() const { return Awaiter(*this); }
  /// Says without waiting whether the events were applied: an error if the write was refused or
  /// has already failed. As after `co_await`, a background task may carry on past a refusal.
  Result<void> started() const;

 protected:
  /// Flushed is Released, by a wait that no task may run ahead of.
  enum class Turn : std::uint8_t { Released, Flushed, Held, Kept };
  Write(Write&& write, Turn turn) noexcept : Write(std::move(write)) { turn_ = turn; }

 private:
  friend class detail::DurableCell;
  struct Unheard {
    void operator()(detail::Refusal* refusal) const;
  };
  Write(detail::DurableCell& cell, std::uint64_t ticket) : cell_(&cell), ticket_(ticket) {}

  detail::DurableCell* cell_;
  std::uint64_t ticket_;
  std::unique_ptr<detail::Refusal, Unheard> refusal_;
  Turn turn_ = Turn::Released;
};

/// A write during whose `co_await` the actor takes no new message.
class [[nodiscard]] HeldWrite : public Write {
 public:
  explicit HeldWrite(Write&& write) noexcept : Write(std::move(write), Turn::Held) {}
};

}  // namespace perdure

#pragma GCC visibility pop
