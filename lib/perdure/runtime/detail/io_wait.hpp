#pragma once

#include <coroutine>
#include <string>
#include <string_view>
#include <utility>

#include "perdure/runtime/detail/driver.hpp"
#include "perdure/runtime/detail/fiber.hpp"
#include "perdure/runtime/task.hpp"

namespace perdure::detail {

/// Awaiting it performs its operation, as often as wanted, and gives the result. A cancelled task
/// gets ECANCELED, unless the operation had completed by then.
class IoWait : public Operation, public Wait {
 public:
  IoWait(Kind what, Descriptor* target);
  virtual ~IoWait() { withdraw(); }

  bool await_ready();
  void await_suspend(std::coroutine_handle<> coroutine) { park(coroutine); }
  int await_resume() { return std::exchange(result, 0); }
  std::string describe() const final;

 protected:
  /// Takes the operation back from the kernel, for a task that is being destroyed.
  void withdraw();

 private:
  void completed() final;
  void interrupt() final;

  Driver& driver_;
  bool withdrawn_ = false;
};

/// "cannot <action>: <reason>", as `Cancelled` for ECANCELED and otherwise as `Unavailable`.
tl::unexpected<Error> ioFailure(std::string_view action, int error);

/// Waits until `fd`, which belongs to another library, has input, has ended or has failed. Keep it
/// open meanwhile. Fails with `Cancelled`.
Task<Result<void>> readable(int fd);

}  // namespace perdure::detail
