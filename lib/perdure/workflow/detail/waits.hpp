// The typed skin of each durable wait: it encodes what goes in and decodes what comes out.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "perdure/persistence/persistent_actor.hpp"
#include "perdure/runtime/task_of.hpp"
#include "perdure/workflow/flow.hpp"

#pragma GCC visibility push(default)

namespace perdure::workflow_detail {

/// TooLarge, naming `what`, past `maxWorkflowValueSize`.
Result<void> checkSize(std::string_view what, std::size_t size);

/// A plain conversion to a finer unit would overflow, and make a very long wait end at once.
template <class To, class Rep, class Period>
To saturate(std::chrono::duration<Rep, Period> duration) {
  using Wide = std::chrono::duration<long double, typename To::period>;
  if (Wide(duration) >= Wide(To::max())) return To::max();
  return Wide(duration) <= Wide(To::min()) ? To::min() : std::chrono::ceil<To>(duration);
}

template <class T>
Result<AnyValue> pack(const T& value) {
  try {
    return AnyValue::of(value);
  } catch (...) {
    return fail(ErrorCode::Invalid, "cannot encode a value: " + describe(std::current_exception()));
  }
}

/// An input or a signal from `f<T>(fields...)` or `f(value)`.
template <class T, class... A>
Result<AnyValue> packFields(A&&... fields) {
  guard<A...>();
  constexpr bool builds =
      BuildsFrom<T, A...> || (sizeof...(A) == 1 && (std::same_as<std::decay_t<A>, T> && ...));
  static_assert(builds, "perdure: wrong fields for this input or signal");
  if constexpr (builds) {
    return pack(build<T>(std::forward<A>(fields)...));
  } else {
    return AnyValue();
  }
}

template <class T>
class ValueWait : public Wait {
 public:
  using Wait::Wait;
  Result<void> accept(const AnyValue& stored) override {
    // A receive that has reached its limit has none.
    if (kind == StepKind::Receive && stored.empty()) return {};
    Result<T> decoded = stored.as<T>();
    if (!decoded) return fail(std::move(decoded).error());
    value.emplace(std::move(*decoded));
    return {};
  }

  std::optional<T> value;
};

template <>
class ValueWait<void> : public Wait {
 public:
  using Wait::Wait;
};

template <class F>
concept StepCallable = givesResult<std::invoke_result_t<std::decay_t<Unwrapped<F>>&, Attempt>>;

template <class F>
struct StepValueOf {
  static_assert(StepCallable<F>,
                "perdure: a step's callable takes an Attempt and returns a Task<Result<T>>");
  using Type = void;
};
template <StepCallable F>
struct StepValueOf<F> {
  using Type =
      typename std::invoke_result_t<std::decay_t<Unwrapped<F>>&, Attempt>::Value::value_type;
};
template <class F>
using StepValue = typename StepValueOf<F>::Type;

/// `Kept` is void if the value is not wanted.
template <class Kept, class T>
Task<Result<AnyValue>> packed(Task<Result<T>> task) {
  Result<T> result = co_await task;
  if (!result) co_return fail(std::move(result).error());
  if constexpr (std::is_void_v<Kept>) {
    co_return AnyValue();
  } else {
    co_return AnyValue::of(*result);
  }
}

template <class T, class F>
class StepWait final : public ValueWait<T> {
 public:
  template <class Given>
  StepWait(std::string_view stepName, Given&& given, const StepOptions& chosen)
      : ValueWait<T>(StepKind::Step, stepName), callable(std::forward<Given>(given)) {
    this->options = chosen;
    this->resource = std::exchange(this->options.resource, {});
  }
  Task<Result<AnyValue>> attempt(const Attempt& attempt) override {
    if constexpr (StepCallable<F>) {
      return packed<T>(callKept(callable, attempt));
    } else {
      return Wait::attempt(attempt);
    }
  }

  F callable;
};

template <class M>
class CallWait final : public ValueWait<void> {
 public:
  CallWait(std::string_view callName, ActorRef<Messages<M>> actor, M message)
      : ValueWait(StepKind::Call, callName),
        actor_(std::move(actor)),
        message_(std::move(message)) {
    Result<std::string> address = addressOf(actor_);
    address ? void(target = std::move(*address)) : void(defect = std::move(address).error());
  }
  Result<Record> delivery() const override {
    return pack(message_)
        .and_then([](const AnyValue& value) { return checkSize("its message", value.size()); })
        .map([this] { return makeDelivery(actor_, message_); });
  }

 private:
  ActorRef<Messages<M>> actor_;
  M message_;
};

template <class M, class P, class... A>
std::unique_ptr<ValueWait<void>> makeCall(std::string_view name, const ActorRef<P>& actor,
                                          A&&... message) {
  using Message = Picked<M, A...>;
  checkRecord<Message>();
  if constexpr (checkMessage<P, M, A...>()) {
    return std::make_unique<CallWait<Message>>(name, actor,
                                               build<Message>(std::forward<A>(message)...));
  } else {
    return nullptr;
  }
}

template <class T>
Flow<Result<T>> resultOf(std::unique_ptr<ValueWait<T>> wait) {
  ValueWait<T>& awaited = *wait;
  co_await awaited;
  if (awaited.error) co_return fail(std::move(*awaited.error));
  if constexpr (std::is_void_v<T>) {
    co_return {};
  } else {
    co_return Result<T>(tl::in_place, std::move(*awaited.value));
  }
}

/// `Given` is S, or an optional S.
template <class S, class Given>
Flow<Given> signalWithin(std::optional<Duration> limit) {
  ValueWait<S> awaited(StepKind::Receive, S::perdureName());
  awaited.after = limit;
  co_await awaited;
  if constexpr (std::is_same_v<Given, S>) {
    if (!awaited.value) throw std::logic_error("a receive that had a limit has none in this code");
    co_return std::move(*awaited.value);
  } else {
    co_return std::move(awaited.value);
  }
}

/// What a tuple, a vector or a variant holds for a Flow<T>.
template <class T>
using Member = std::conditional_t<std::is_void_v<T>, std::monostate, T>;

template <class T>
Member<T> takeMember(const Flow<T>& flow) {
  if constexpr (std::is_void_v<T>) {
    return {};
  } else {
    // The group has rethrown any other exception.
    if constexpr (givesResult<Task<T>>) {
      if (FlowAccess::promise(flow).exception)
        return fail(ErrorCode::Cancelled, Cancelled().what());
    }
    return FlowAccess::promise(flow).take();
  }
}

template <class... T>
std::vector<FlowPromiseBase*> promisesOf(const Flow<T>&... flows) {
  return {&FlowAccess::promise(flows)...};
}

template <class... T>
Flow<std::tuple<Member<T>...>> allOf(Flow<T>... flows) {
  Group group(Group::Until::All, promisesOf(flows...));
  co_await group;
  co_return std::tuple<Member<T>...>(takeMember(flows)...);
}

template <class T>
Flow<std::vector<Member<T>>> allIn(std::vector<Flow<T>> flows) {
  std::vector<FlowPromiseBase*> promises;
  promises.reserve(flows.size());
  for (const Flow<T>& flow : flows) promises.push_back(&FlowAccess::promise(flow));
  Group group(Group::Until::All, std::move(promises));
  co_await group;
  std::vector<Member<T>> values;
  values.reserve(flows.size());
  for (const Flow<T>& flow : flows) values.push_back(takeMember(flow));
  co_return values;
}

template <class Variant, std::size_t Index = 0, class T, class... Rest>
Variant takeWinner(std::size_t winner, const Flow<T>& flow, const Flow<Rest>&... rest) {
  if constexpr (sizeof...(Rest) != 0) {
    if (winner != Index) return takeWinner<Variant, Index + 1>(winner, rest...);
  }
  return Variant(std::in_place_index<Index>, takeMember(flow));
}

template <class... T>
Flow<std::variant<Member<T>...>> anyOf(Flow<T>... flows) {
  Group group(Group::Until::First, promisesOf(flows...));
  const std::size_t winner = co_await group;
  co_return takeWinner<std::variant<Member<T>...>>(winner, flows...);
}

}  // namespace perdure::workflow_detail

#pragma GCC visibility pop
