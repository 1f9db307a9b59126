#pragma once

#include <coroutine>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "perdure/core/detail/gcc12.hpp"
#include "perdure/runtime/detail/fiber.hpp"
#include "perdure/runtime/detail/lambda_promise.hpp"
#include "perdure/runtime/detail/pool.hpp"

// A forgotten co_return is an error from here on, in the including file too. g++ does not see one.
#if defined(__clang__)
#pragma clang diagnostic error "-Wreturn-type"
#endif

#pragma GCC visibility push(default)

namespace perdure {

/// Thrown by a cancelled wait that has no Result to say so with, such as `sleep`. Let it pass.
class Cancelled : public std::exception {
 public:
  const char* what() const noexcept override { return "the task was cancelled"; }
};

namespace detail {

struct TaskAccess;

template <class T>
inline constexpr bool isTask = false;
template <class T>
inline constexpr bool isTask<Task<T>> = true;

/// The coroutine frame that this thread allocated last. A coroutine's arguments are moved into its
/// frame next, so an argument can tell from its own address which task it is being given to.
struct NewestFrame {
  bool holds(const void* object) const {
    return reinterpret_cast<std::uintptr_t>(object) - reinterpret_cast<std::uintptr_t>(begin) <
           size;
  }

  const void* begin;
  std::size_t size;
  /// A Responder that is moved into the frame leaves its address here, for whoever starts the task.
  void* cargo;
};
[[gnu::tls_model("initial-exec")]] extern constinit thread_local NewestFrame newestFrame;

/// g++ 12.2 puts a member before the head of a frame if its coroutine has no locals and awaits in a
/// condition (GCC 106188). Resuming it would jump to a wild address, so this aborts with advice.
inline void requireSoundFrame([[maybe_unused]] const void* head) {
#if !defined(__clang__) && __GNUC__ < 13
  invariant(head == newestFrame.begin || !newestFrame.holds(head),
            "on g++ 12, a coroutine without a local variable does not co_await in the condition of "
            "an if, a while or a switch: write `const auto value = co_await ...;` first");
#endif
}

struct PromiseBase {
  // NOLINTNEXTLINE(misc-new-delete-overloads): the sized form below is its partner
  [[gnu::always_inline]] static void* operator new(std::size_t size) {
    void* frame = allocate(size);
    newestFrame = {frame, size, nullptr};
    return frame;
  }
  [[gnu::always_inline]] static void operator delete(void* frame, std::size_t size) noexcept {
    release(frame, size);
  }

  struct Final : std::suspend_always {
    template <class Promise>
    void await_suspend(std::coroutine_handle<Promise> self) const noexcept {
      current.fiber->transferTo(self.promise().continuation);
    }
  };

  std::suspend_always initial_suspend() const noexcept { return {}; }
  void unhandled_exception() noexcept { exception = std::current_exception(); }
  [[gnu::cold]] void endedWithoutValue(const char* function, const char* file, int line) noexcept;

  std::coroutine_handle<> continuation;
  std::exception_ptr exception;
  /// The task reads the captures of a lambda that may be gone when the task starts, or was given
  /// a task that does.
  bool borrowsCaptures = false;
};

template <class T>
struct Promise : PromiseBase {
  // Not a template, or `co_return {}` would not compile.
  void return_value(T result) {
    // `value` is empty, and g++ does not inline `emplace`, which cannot know that.
    try {
      std::construct_at(&value, std::in_place, std::move(result));
    } catch (...) {
      std::construct_at(&value);
      throw;
    }
  }
  /// Leaves a value or an exception, so whoever takes the outcome need not check for neither.
  Final final_suspend(const char* function = __builtin_FUNCTION(),
                      const char* file = __builtin_FILE(), int line = __builtin_LINE()) noexcept {
    if (!value && !exception) [[unlikely]] {
      endedWithoutValue(function, file, line);
    }
    return {};
  }

  std::optional<T> value;
};

template <>
struct Promise<void> : PromiseBase {
  void return_void() const noexcept {}
  Final final_suspend() const noexcept { return {}; }
};

}  // namespace detail

/// A coroutine that starts when it is awaited, once, on the awaiting task's thread. It shares that
/// task's cancellation, and its exception is rethrown there. Any await may let other tasks run.
/// If it has a value to give and ends without `co_return`, it throws std::logic_error.
template <class T = void>
class [[nodiscard]] Task {
 public:
  using Value = T;
  struct promise_type : detail::Promise<T> {
    promise_type() noexcept {}  // NOLINT(modernize-use-equals-default): that would zero `value`
    template <class... P>
      requires(detail::isTask<P> || ...)
    explicit promise_type(P&... parameters) noexcept {
      this->borrowsCaptures = (borrows(parameters) || ...);
    }

    Task get_return_object() {
      const auto coroutine = std::coroutine_handle<promise_type>::from_promise(*this);
      detail::requireSoundFrame(coroutine.address());
      return Task(coroutine);
    }
  };

  Task(Task&& other) noexcept : coroutine_(std::exchange(other.coroutine_, nullptr)) {}
  Task& operator=(Task&& other) noexcept {
    Task old(std::move(other));
    std::swap(coroutine_, old.coroutine_);
    return *this;
  }
  ~Task() {
    if (coroutine_) coroutine_.destroy();
  }

  bool await_ready() const noexcept { return false; }
  void await_suspend(std::coroutine_handle<> awaiting) noexcept {
    coroutine_.promise().continuation = awaiting;
    detail::current.fiber->transferTo(coroutine_);
  }
  T await_resume() {
    promise_type& promise = coroutine_.promise();
    if (promise.exception) std::rethrow_exception(promise.exception);
    if constexpr (!std::is_void_v<T>) return std::move(*promise.value);
  }

 private:
  friend struct detail::TaskAccess;
  template <class>
  friend class Task;
  template <class, class, class...>
  friend class detail::LambdaPromise;
  explicit Task(std::coroutine_handle<promise_type> coroutine) : coroutine_(coroutine) {}
  template <class P>
  static bool borrows([[maybe_unused]] P& parameter) {
    if constexpr (detail::isTask<P>) {
      return parameter.coroutine_ && parameter.coroutine_.promise().borrowsCaptures;
    } else {
      return false;
    }
  }
  std::coroutine_handle<promise_type> release() { return std::exchange(coroutine_, nullptr); }

  std::coroutine_handle<promise_type> coroutine_;
};

namespace detail {

/// For a `call` that lets `task` outlive the statement that made it. Throws std::logic_error if the
/// task would then read the captures of a lambda that may be gone.
template <class T>
void requireOwnCaptures(const Task<T>& task, const char* call);

/// For the fiber that runs a task as its root. It takes the outcome with `await_resume`.
struct TaskAccess {
  template <class T>
  static auto handle(const Task<T>& task) {
    return task.coroutine_;
  }
  /// The caller destroys the coroutine. It throws as `requireOwnCaptures` does.
  template <class T>
  static auto release(Task<T> task) {
    requireOwnCaptures(task, "an actor");
    return task.release();
  }
};

[[noreturn]] void refuseBorrowedCaptures(const char* call);

template <class T>
void requireOwnCaptures(const Task<T>& task, const char* call) {
  if (TaskAccess::handle(task).promise().borrowsCaptures) [[unlikely]] {
    refuseBorrowedCaptures(call);
  }
}

}  // namespace detail
}  // namespace perdure

#pragma GCC visibility pop
