// Mistakes in workflows, and the one error that each gives. See check.py.
#include <string>

#include "perdure/workflow/workflow.hpp"

using namespace perdure;
using namespace std::chrono_literals;

struct Order {
  std::string item;
  PERDURE_RECORD("order", item);
};
struct Approval {
  PERDURE_RECORD("approval");
};
struct Unstorable {};

Task<Result<int>> charge(std::string key);
Task<Result<Unstorable>> connect();

struct Correct : Workflow<Order, Signals<Approval>> {
  Flow<Result<void>> run(Order order) {
    const auto named = [order](const Attempt&) { return charge(order.item); };
    PERDURE_CHECK(co_await step("named", named, StepOptions{.maxAttempts = 3, .resource = "x"}));
    compensate("undo", [order](const Attempt&) { return charge(order.item); });
    co_await any(receive<Approval>(), sleepFor(1h));
    // These are not awaited, so their temporaries are safe on g++ 12.
    compensate("call", ActorRef<Messages<Order>>(), Order{"lamp"});
    co_return continueAsNew(Order{"lamp"});
  }
};

#ifdef AWAITS_A_TASK  // a workflow awaits only what is durable; put this in a step
struct Mistaken : Correct {
  Flow<Result<int>> mistake() { co_return co_await charge("key"); }
};
#endif

#ifdef AWAITS_THE_RUNTIMES_SLEEP  // a workflow awaits only what is durable; put this in a step
struct Mistaken : Correct {
  Flow<> mistake() { co_await perdure::sleep(1s); }
};
#endif

#ifdef AWAITS_ANOTHER_AWAITER  // a workflow awaits only what is durable; put this in a step
struct Mistaken : Correct {
  Flow<> mistake() { co_await std::suspend_always(); }
};
#endif

#ifdef TASK_AWAITS_A_FLOW  // only a Flow can await a Flow
struct Mistaken : Correct {
  Task<> mistake() { co_await sleepFor(1s); }
};
#endif

#ifdef STEP_WITHOUT_A_TASK  // a step's callable takes an Attempt and returns a Task<Result<T>>
struct Mistaken : Correct {
  Flow<> mistake() {
    co_await step("sum", [](const Attempt&) { return 1; });
  }
};
#endif

#ifdef UNSTORABLE_VALUE  // this value cannot be stored
struct Mistaken : Correct {
  Flow<> mistake() {
    co_await step("connect", [](const Attempt&) { return connect(); });
  }
};
#endif

#ifdef COMPENSATION_REFERS_TO_A_LOCAL  // a compensation outlives the locals of run
struct Mistaken : Correct {
  void mistake(std::string payment) {
    compensate("refund", [&](const Attempt&) { return charge(payment); });
  }
};
#endif

#ifdef UNLISTED_SIGNAL  // this type is not among the workflow's Signals
auto mistake(Run<Correct> run) { return run.signal<Order>("lamp"); }
#endif

#ifdef WRONG_INPUT  // this is not the workflow's input
auto mistake(Run<Correct> run) { return run.start<Approval>(); }
#endif

#ifdef RUN_IS_A_TASK  // a workflow needs a public `Flow<Result<Reply>> run(Input)`
struct Mistaken : Workflow<Order> {
  Task<Result<void>> run(Order);
};
auto mistake(System& system) { return hostWorkflow<Mistaken>(system, "kind"); }
#endif

#ifdef TEMPORARY_CLOSURE  // g++ 12 destroys this closure twice
struct Mistaken : Correct {
  Flow<> mistake(std::string key) {
    co_await step("charge", [key](const Attempt&) { return charge(key); });
  }
};
#endif

#ifdef TEMPORARY_INPUT  // g++ 12 destroys this temporary twice
struct Mistaken : Correct {
  Flow<> mistake(Workflows<Correct> kind) { co_await child("child", kind, Order{"lamp"}); }
};
#endif

#ifdef TEMPORARY_MESSAGE  // g++ 12 destroys this temporary twice
struct Mistaken : Correct {
  Flow<> mistake(ActorRef<Messages<Order>> shop) { co_await call("call", shop, Order{"lamp"}); }
};
#endif
