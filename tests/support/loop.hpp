#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <type_traits>
#include <variant>

#include "perdure/runtime/detail/driver.hpp"
#include "perdure/runtime/detail/native_platform.hpp"
#include "perdure/runtime/detail/scheduler.hpp"
#include "support/catch.hpp"

namespace perdure::test {

/// A real platform and a scheduler that runs on the calling thread.
class Loop {
 public:
  explicit Loop(IoBackend backend = IoBackend::Automatic)
      : platform_(detail::makeNativePlatform(backend, nullptr)),
        scheduler_(*platform_, must(platform_->makeDriver())) {
    scheduler_.keepCensus();
  }
  explicit Loop(std::unique_ptr<detail::Driver> driver)
      : platform_(detail::makeNativePlatform(IoBackend::Automatic, nullptr)),
        scheduler_(*platform_, std::move(driver)) {
    scheduler_.keepCensus();
  }

  detail::Platform& platform() { return *platform_; }
  detail::Scheduler& scheduler() { return scheduler_; }

  /// Runs `task` to its end and rethrows what it throws. Other tasks stay where they are.
  template <class T>
  T run(Task<T> task) {
    Outcome<T> outcome;
    scheduler_.spawn(record(std::move(task), outcome));
    scheduler_.runUntil([&] { return outcome.value || outcome.exception; });
    if (outcome.exception) std::rethrow_exception(outcome.exception);
    if constexpr (!std::is_void_v<T>) return std::move(*outcome.value);
  }

 private:
  template <class T>
  struct Outcome {
    std::optional<std::conditional_t<std::is_void_v<T>, std::monostate, T>> value;
    std::exception_ptr exception;
  };

  template <class T>
  static Task<void> record(Task<T> task, Outcome<T>& outcome) {
    try {
      if constexpr (std::is_void_v<T>) {
        co_await task;
        outcome.value.emplace();
      } else {
        outcome.value.emplace(co_await task);
      }
    } catch (...) {
      outcome.exception = std::current_exception();
    }
  }

  std::unique_ptr<detail::Platform> platform_;
  detail::Scheduler scheduler_;
};

}  // namespace perdure::test
