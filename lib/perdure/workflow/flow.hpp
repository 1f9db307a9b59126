// The coroutine type of workflows.
#pragma once

#include <concepts>
#include <coroutine>
#include <exception>
#include <optional>
#include <stdexcept>
#include <type_traits>
#include <utility>

#include "perdure/workflow/detail/fingerprint.hpp"
#include "perdure/workflow/detail/strand.hpp"

#pragma GCC visibility push(default)

namespace perdure {

template <class T = void>
class Flow;

namespace workflow_detail {

template <class T>
inline constexpr bool isFlow = false;
template <class T>
inline constexpr bool isFlow<Flow<T>> = true;

template <class T>
struct FlowValue : FlowPromiseBase {
  // Not a template, or `co_return {}` would not compile.
  void return_value(T result) { value.emplace(std::move(result)); }
  T take() {
    if (exception) std::rethrow_exception(exception);
    if (!value) throw std::logic_error("a Flow has ended without co_return");
    return std::move(*value);
  }

  std::optional<T> value;
};

template <>
struct FlowValue<void> : FlowPromiseBase {
  void return_void() const noexcept {}
  void take() const {
    if (exception) std::rethrow_exception(exception);
  }
};

template <class T>
struct FlowAwaiter {
  bool await_ready() const noexcept { return false; }
  void await_suspend(std::coroutine_handle<>) const { awaited->enter(*awaiting); }
  T await_resume() const { return awaited->take(); }

  FlowValue<T>* awaited;
  FlowPromiseBase* awaiting;
};

/// Awaits a Wait or a Group in place. g++ 12 would copy one that `await_transform` refers to.
template <class Awaited>
struct InPlace {
  bool await_ready() const noexcept { return awaited->await_ready(); }
  void await_suspend(std::coroutine_handle<>) const { awaited->suspend(); }
  auto await_resume() const { return awaited->await_resume(); }

  Awaited* awaited;
};

/// Stands for what a Flow may not await, so that the mistake gives one error.
template <class Awaited>
struct NotDurable : std::suspend_never {};
template <class T>
struct NotDurable<Task<T>> : std::suspend_never {
  T await_resume() const;
};

struct FlowAccess {
  /// Throws std::logic_error if the Flow has been moved from.
  template <class T>
  static FlowValue<T>& promise(const Flow<T>& flow) {
    if (flow.promise_ == nullptr) throw std::logic_error("this Flow has been moved from");
    return *flow.promise_;
  }
  template <class T>
  static Flow<T> asLibrarys(Flow<T> flow) {
    promise(flow).isLibrarys = true;
    return flow;
  }
};

template <class T>
struct FlowPromise : FlowValue<T> {
  template <class... A>
  explicit FlowPromise(const A&... given) noexcept {
    ((workflow_detail::mixArgument(this->arguments, given),
      this->firstArgument = this->firstArgument != 0 ? this->firstArgument : this->arguments),
     ...);
  }

  struct Final : std::suspend_always {
    void await_suspend(std::coroutine_handle<>) const noexcept { promise->leave(); }
    FlowPromise* promise;
  };

  Flow<T> get_return_object(const char* name = __builtin_FUNCTION()) {
    this->function = name;
    this->coroutine = std::coroutine_handle<FlowPromise>::from_promise(*this);
    this->frame = frameOf(this->coroutine);
    return Flow<T>(*this);
  }
  std::suspend_always initial_suspend() const noexcept { return {}; }
  Final final_suspend() noexcept { return {{}, this}; }
  void unhandled_exception() noexcept { this->exception = std::current_exception(); }

  template <class Awaited>
  auto await_transform([[maybe_unused]] Awaited&& awaited) {
    using Plain = std::remove_cvref_t<Awaited>;
    if constexpr (isFlow<Plain>) {
      return FlowAwaiter<typename Plain::Value>{&FlowAccess::promise(awaited), this};
    } else if constexpr (std::derived_from<Plain, Wait> || std::same_as<Plain, Group>) {
      awaited.strand = this->strand;
      return InPlace<Plain>{&awaited};
    } else {
      static_assert(sizeof(Plain) == 0,
                    "perdure: a workflow awaits only what is durable; put this in a step(name, "
                    "callable), or use call, sleepFor or receive");
      return NotDurable<Plain>{};
    }
  }
};

}  // namespace workflow_detail

/// A coroutine of a workflow: its `run`, a function that `run` calls, or one of its durable waits.
/// It starts when another Flow awaits it, or as an argument of `all` or `any`, and only once. It
/// can await nothing but Flows. When its run is unloaded it is destroyed where it stands.
template <class T>
class [[nodiscard]] Flow {
 public:
  using Value = T;
  using promise_type = workflow_detail::FlowPromise<T>;

  Flow(Flow&& other) noexcept : promise_(std::exchange(other.promise_, nullptr)) {}
  Flow& operator=(Flow&& other) noexcept {
    Flow old(std::move(other));
    std::swap(promise_, old.promise_);
    return *this;
  }
  ~Flow() {
    if (promise_ != nullptr) promise_->destroy();
  }

  /// Only a coroutine that is no Flow gets here.
  template <class U = T>
  workflow_detail::NotDurable<Task<T>> operator co_await() const {
    static_assert(!std::is_same_v<U, T>,
                  "perdure: only a Flow can await a Flow; a step's Task cannot");
    return {};
  }

 private:
  friend promise_type;
  friend struct workflow_detail::FlowAccess;
  explicit Flow(promise_type& promise) : promise_(&promise) {}

  promise_type* promise_;
};

}  // namespace perdure

#pragma GCC visibility pop
