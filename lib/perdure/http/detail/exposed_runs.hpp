// The routes that `Routes::expose` adds for a kind of workflow: a typed skin over exposed_runs.cpp.
#pragma once

#include <vector>

#include "perdure/http/detail/exposed.hpp"
#include "perdure/workflow/run_ref.hpp"

#pragma GCC visibility push(default)

namespace perdure::http::detail {

/// A workflow's input or one of its signals.
struct RunMessageType {
  template <class T>
  static RunMessageType of() {
    return {&schemaOf<T>(),
            [](const Request& request) { return request.json<T>().map(AnyValue::of<T>); }};
  }

  const Schema* schema;
  Result<AnyValue> (*read)(const Request&);
};

struct WorkflowTypes {
  template <class Input, class... S>
  static WorkflowTypes of(Signals<S...>) {
    using Reply = ReplyOf<Input>;
    const auto toText = []([[maybe_unused]] const AnyValue& value) -> Result<std::string> {
      if constexpr (std::is_void_v<Reply>) {
        return "null";
      } else {
        return value.as<Reply>().map(toJson<Reply>);
      }
    };
    return {RunMessageType::of<Input>(),
            {RunMessageType::of<S>()...},
            &schemaOf<JsonReply<Reply>>(),
            toText};
  }

  RunMessageType input;
  std::vector<RunMessageType> signals;
  const Schema* reply;
  Result<std::string> (*replyToJson)(const AnyValue&);
};

Result<std::vector<Route>> workflowRoutes(const WorkflowKind& kind, const WorkflowTypes& types);

}  // namespace perdure::http::detail

#pragma GCC visibility pop
