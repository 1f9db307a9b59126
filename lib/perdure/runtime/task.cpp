#include "perdure/runtime/task.hpp"

#include <fmt/format.h>

#include <stdexcept>

namespace perdure::detail {

constinit thread_local const void* keptClosure = nullptr;

void PromiseBase::endedWithoutValue(const char* function, const char* file, int line) noexcept {
  exception = std::make_exception_ptr(std::logic_error(fmt::format(
      "the coroutine {} ({}:{}) reached its end without co_return", function, file, line)));
}

Task<void> Scope::catchUp() { co_return; }

void refuseBorrowedCaptures(const char* call) {
  throw std::logic_error(fmt::format(
      "{} was given the task of a lambda, which may outlive the lambda's captures: write "
      "taskOf(lambda) in place of lambda()",
      call));
}

}  // namespace perdure::detail
