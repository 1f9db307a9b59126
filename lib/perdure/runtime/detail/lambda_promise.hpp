// The promise of a lambda that is a coroutine. Only task.hpp includes this file.
//
// Such a coroutine reads its captures through a pointer to the closure. A task starts after the
// call that makes it, so in `background([x]() -> Task<...> {...}())` the closure is gone by then.
// Nothing tells the promise whether the closure is a temporary.
//
// Where it can, the promise copies the closure and calls the copy with the same arguments. The
// caller gets that second task. The first frame never runs: it holds the copy, and the second
// destroys it.
//
// A mutable lambda would change the copy instead of itself, a generic one might be deduced
// differently, a move-only one has no copy, and clang does not pass the closure to the promise at
// all. Those tasks borrow the closure, and the calls that let a task outlive their statement refuse
// them: see `requireOwnCaptures`.
#pragma once

#include <coroutine>
#include <memory>
#include <string_view>
#include <type_traits>
#include <utility>

#include "perdure/core/detail/closure.hpp"

#pragma GCC visibility push(default)

namespace perdure {

template <class T>
class Task;

namespace detail {

/// The closure that is being called by someone who keeps it until its task is destroyed.
[[gnu::tls_model("initial-exec")]] extern constinit thread_local const void* keptClosure;

/// Calls `callable`, which the caller keeps alive for longer than the task that it returns.
template <class F, class... A>
auto callKept(F& callable, A&&... arguments) {
  class Keeping {
   public:
    explicit Keeping(const void* closure) : outer_(std::exchange(keptClosure, closure)) {}
    Keeping(const Keeping&) = delete;
    Keeping& operator=(const Keeping&) = delete;
    ~Keeping() { keptClosure = outer_; }

   private:
    const void* outer_;
  };
  const Keeping keeping(std::addressof(callable));
  return callable(std::forward<A>(arguments)...);
}

/// `C` is the closure's type, const unless the lambda is mutable, and `A` are its parameters.
template <class T, class C, class... A>
class LambdaPromise : public Task<T>::promise_type {
 public:
  /// A function whose first parameter refers to a closure has this promise too, so the name of the
  /// coroutine has to tell whether it is the lambda itself.
  struct Callee {
    Callee(C& first, const char* coroutine = __builtin_FUNCTION())
        : closure(first), name(coroutine) {}
    C& closure;
    std::string_view name;
  };

  LambdaPromise() = default;
  /// `C` is incomplete until the lambda ends, so only the bodies of functions may look into it.
  template <class... P>
  explicit LambdaPromise(Callee callee, [[maybe_unused]] P&... parameters) {
    kept_ = keptClosure == std::addressof(callee.closure);
    if constexpr (!std::is_empty_v<C> && copyBehavesAlike()) {
      if (kept_ || !isLambda(callee.name)) return;
      const auto copy = std::make_shared<C>(callee.closure);
      copy_ = copy;
      second_ = callKept(*copy, pass<A>(parameters)...).release();
    }
  }
  LambdaPromise(const LambdaPromise&) = delete;
  LambdaPromise& operator=(const LambdaPromise&) = delete;
  ~LambdaPromise() {
    if (first_) first_.destroy();
  }

  Task<T> get_return_object(const char* coroutine = __builtin_FUNCTION()) noexcept {
    if (!second_) {
      this->borrowsCaptures = !kept_ && !std::is_empty_v<C> && isLambda(coroutine);
      return Task<T>::promise_type::get_return_object();
    }
    auto& second = static_cast<LambdaPromise&>(second_.promise());
    second.first_ = std::coroutine_handle<LambdaPromise>::from_promise(*this);
    return Task<T>(second_);
  }

 private:
  static bool isLambda(std::string_view coroutine) { return coroutine.starts_with("operator()"); }

  static constexpr bool copyBehavesAlike() {
    using Plain = std::remove_const_t<C>;
    if constexpr (std::is_const_v<C> && requires { &Plain::operator(); }) {
      return std::is_convertible_v<decltype(&Plain::operator()), Task<T> (Plain::*)(A...) const> &&
             std::is_copy_constructible_v<Plain>;
    } else {
      return false;
    }
  }

  /// Forwards a parameter. One that is declared const cannot be moved from, and is copied.
  template <class Declared, class P>
  static constexpr decltype(auto) pass(P& parameter) {
    if constexpr (std::is_lvalue_reference_v<Declared>) {
      return (parameter);
    } else {
      return std::move(parameter);
    }
  }

  bool kept_ = false;
  /// Set in the first frame: the copy of the closure, and the frame that runs with it.
  std::shared_ptr<const void> copy_;
  std::coroutine_handle<typename Task<T>::promise_type> second_;
  /// Set in the second frame, which owns the first.
  std::coroutine_handle<> first_;
};

}  // namespace detail
}  // namespace perdure

template <class T, perdure::detail::Closure C, class... A>
struct std::coroutine_traits<perdure::Task<T>, C&, A...> {
  using promise_type = perdure::detail::LambdaPromise<T, C, A...>;
};

#pragma GCC visibility pop
