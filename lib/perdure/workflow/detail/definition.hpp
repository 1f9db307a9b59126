// A user's workflow class, with its type erased.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "perdure/workflow/detail/waits.hpp"

#pragma GCC visibility push(default)

namespace perdure {

/// The signals that a workflow takes.
template <class... S>
struct Signals {};

namespace workflow_detail {

/// The part of Workflow that depends on none of its types.
class WorkflowBase {
 public:
  WorkflowBase(const WorkflowBase&) = delete;
  WorkflowBase& operator=(const WorkflowBase&) = delete;
  virtual ~WorkflowBase();

 protected:
  /// Only the library constructs workflows.
  WorkflowBase();

  const std::string& id() const;
  /// When the run last got an outcome. It stands still between waits.
  Timestamp now() const;
  /// Not fit for secrets: like a step's key, it follows from the run's id and input.
  std::uint64_t random();
  /// True unless the run got past this point under code that did not ask. A run always gets the
  /// same answer for one name.
  bool patched(std::string_view name);

 private:
  friend struct WorkflowAccess;
  Execution& execution_;
};

struct WorkflowAccess {
  static Flow<void> sleep(std::optional<Duration> after, std::optional<Timestamp> until);
  /// `captures` are bytes of the compensation in which no address of a local may stand.
  static void compensate(WorkflowBase& workflow, WaitPtr compensation, std::string_view covered,
                         std::span<const std::byte> captures);
  static tl::unexpected<Error> continueAsNew(WorkflowBase& workflow, Result<AnyValue> input);
};

/// One type of input or signal.
struct Intake {
  AnyValue (*blank)();
  /// The value as this build encodes it. Invalid if it is of another type.
  Result<AnyValue> (*convert)(AnyValue value);
};

template <class T>
inline constexpr Intake intakeOf{[] { return AnyValue::of(blank<T>()); },
                                 [](AnyValue value) -> Result<AnyValue> {
                                   if (value.isExactly<T>()) return value;
                                   return value.as<T>().and_then(pack<T>);
                                 }};

struct Definition {
  using SignalType = std::pair<std::string_view, Intake>;

  /// Converts it. Invalid if the workflow takes no such signal.
  Result<AnyValue> takeSignal(AnyValue signal) const;

  Intake input{};
  std::vector<SignalType> signals;
  std::function<std::unique_ptr<WorkflowBase>()> construct;
  /// Decodes the input, awaits the workflow's `run`, and encodes its value.
  Flow<Result<AnyValue>> (*run)(WorkflowBase& workflow, AnyValue input) = nullptr;
};

template <class W>
using InputOf = typename W::PerdureInput;

template <class W>
concept HasRun = requires(W& workflow, InputOf<W> input) {
  { workflow.run(std::move(input)) } -> std::same_as<Flow<Result<ReplyOf<InputOf<W>>>>>;
};

template <class W>
Flow<Result<AnyValue>> runAs(WorkflowBase& workflow, AnyValue stored) {
  using Reply = ReplyOf<InputOf<W>>;
  auto input = valueOrThrow(stored.as<InputOf<W>>());
  stored = {};
  Flow<Result<Reply>> flow = static_cast<W&>(workflow).run(std::move(input));
  Result<Reply> result = co_await flow;
  if (!result) co_return fail(std::move(result).error());
  if constexpr (std::is_void_v<Reply>) {
    co_return AnyValue();
  } else {
    co_return AnyValue::of(*result);
  }
}

template <class... S>
void addSignals(Definition& definition, Signals<S...> list) {
  (checkRecord<S>(), ...);
  static_assert(distinctNames(decltype(list){}), "perdure: two signals have one stored name");
  definition.signals = {{storedName<S>(), intakeOf<S>}...};
}

template <class W, class... Args>
Definition definitionOf(Args... arguments) {
  constexpr bool constructible = std::is_constructible_v<W, const Args&...>;
  static_assert(constructible, "perdure: arguments are kept and copied at each replay");
  static_assert(HasRun<W>,
                "perdure: a workflow needs a public `Flow<Result<Reply>> run(Input)`, with the "
                "Reply of its input");
  Definition definition;
  definition.input = intakeOf<InputOf<W>>;
  addSignals(definition, typename W::PerdureSignals{});
  if constexpr (constructible && HasRun<W>) {
    definition.run = runAs<W>;
    // Shared, because std::function cannot hold what can only be moved.
    auto kept = std::make_shared<const std::tuple<Args...>>(std::move(arguments)...);
    definition.construct = [kept]() -> std::unique_ptr<WorkflowBase> {
      return std::apply([](const Args&... each) { return std::make_unique<W>(each...); }, *kept);
    };
  }
  return definition;
}

}  // namespace workflow_detail
}  // namespace perdure

#pragma GCC visibility pop
