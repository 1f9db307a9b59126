#include "perdure/runtime/detail/io_wait.hpp"

#include <fmt/format.h>

#include <cerrno>

#include "perdure/runtime/detail/native_driver.hpp"
#include "perdure/runtime/detail/scheduler.hpp"

namespace perdure::detail {

IoWait::IoWait(Kind what, Descriptor* target)
    : Operation(what), driver_(Scheduler::here().driver()) {
  descriptor = target;
}

bool IoWait::await_ready() {
  invariant(!pending, "an operation completes before it is started again");
  if (current.fiber->cancelled()) {
    result = -ECANCELED;
  } else {
    driver_.start(*this);
  }
  return !pending;
}

std::string IoWait::describe() const {
  if (descriptor == nullptr) return fmt::format("input on file descriptor {}", fd);
  const std::string address = toString(descriptor->endpoint());
  if (kind == Kind::Send) return "room to write to " + address;
  if (kind == Kind::Accept) return "a connection on " + address;
  if (kind == Kind::Connect) return "a connection to " + address;
  return "bytes from " + address;
}

void IoWait::withdraw() {
  withdrawn_ = true;
  if (pending) driver_.cancelNow(*this);
}

void IoWait::completed() {
  if (!withdrawn_) wake();
}

void IoWait::interrupt() {
  invariant(pending, "a task is parked on an operation only while that is pending");
  driver_.cancel(*this);
}

tl::unexpected<Error> ioFailure(std::string_view action, int error) {
  return fail(error == ECANCELED ? ErrorCode::Cancelled : ErrorCode::Unavailable,
              fmt::format("cannot {}: {}", action, describeErrno(error)));
}

Task<Result<void>> readable(int fd) {
  IoWait wait(Operation::Kind::Readable, nullptr);
  wait.fd = fd;
  const int result = co_await wait;
  if (result < 0) co_return ioFailure("wait for " + wait.describe(), -result);
  co_return {};
}

}  // namespace perdure::detail
