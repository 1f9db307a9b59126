// The sender's side of `ask`, `send` and `join`.
//
// The sender may stop waiting, by a timeout, a cancellation or its own destruction, while the
// envelope is still on its way on another thread. So the envelope is not part of the awaiter: it is
// a Request of its own, which the last of the two to let go of destroys.
#pragma once

#include <coroutine>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>

#include "perdure/actor/detail/envelope.hpp"
#include "perdure/runtime/detail/timer_wheel.hpp"
#include "perdure/runtime/task.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

/// Posts an envelope when awaited, and waits for its answer, its timeout or a cancellation.
class Exchange final : public Wait, Timer {
 public:
  /// Without a `timeout`, the system's applies.
  Exchange(Envelope::Type type, TargetPtr target, BodyPtr message, std::optional<Duration> timeout);
  ~Exchange();

  bool await_ready();
  template <class Promise>
  void await_suspend(std::coroutine_handle<Promise> task) {
    caller_ = task.promise().continuation.address();
    start(task);
  }
  void await_resume() const {}
  std::string describe() const override;

  template <class T>
  Result<T> take() {
    if (answer_.error) return fail(std::move(*answer_.error));
    if constexpr (std::is_void_v<T>) {
      return {};
    } else {
      if (answer_.value == nullptr || answer_.value->type() != &valueType<T>) {
        auto converted = convertReply(std::move(answer_.value), valueType<T>);
        if (!converted) return unreadable(converted.error());
        answer_.value = std::move(*converted);
      }
      return Result<T>(tl::in_place, std::move(valueOf<T>(*answer_.value)));
    }
  }

 private:
  class Request;

  void start(std::coroutine_handle<> coroutine);
  void expired() override;
  void interrupt() override;
  void finish(Answer answer);
  static tl::unexpected<Error> unreadable(const Error& error);

  Envelope::Type type_;
  std::optional<Duration> timeout_;
  TargetPtr target_;
  BodyPtr message_;
  Request* request_ = nullptr;
  Answer answer_;
  /// The frame that will get the answer; only to be prefetched.
  const void* caller_ = nullptr;
};

template <class T>
Task<Result<T>> request(Envelope::Type type, TargetPtr target, BodyPtr message,
                        std::optional<Duration> timeout) {
  Exchange exchange(type, std::move(target), std::move(message), timeout);
  co_await exchange;
  co_return exchange.take<T>();
}

extern template Task<Result<void>> request<void>(Envelope::Type, TargetPtr, BodyPtr,
                                                 std::optional<Duration>);

}  // namespace perdure::detail

#pragma GCC visibility pop
