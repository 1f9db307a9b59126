// Errors as values.
#pragma once

#include <string>
#include <string_view>
#include <tl/expected.hpp>
#include <type_traits>
#include <utility>

#pragma GCC visibility push(default)

namespace perdure {

/// The numbers are stored and sent between nodes.
enum class ErrorCode {
  Rejected = 0,        ///< The handler said no. Final; what `fail(message)` gives.
  Unavailable = 1,     ///< Not done; try again.
  OutcomeUnknown = 2,  ///< May have been done.
  TimedOut = 3,        ///< May have been done.
  Full = 4,
  TooLarge = 5,
  Stopped = 6,
  Cancelled = 7,
  NotFound = 8,
  Fenced = 9,
  Corrupt = 10,
  Invalid = 11,
};

struct Error {
  // A constructor, because g++ 12 destroys an aggregate temporary in a co_await twice.
  Error(ErrorCode errorCode, std::string text) : code(errorCode), message(std::move(text)) {}
  ErrorCode code;
  std::string message;
};

template <class T>
using Result = tl::expected<T, Error>;

[[nodiscard("perdure: return or co_return this error")]]
tl::unexpected<Error> fail(std::string message);
[[nodiscard("perdure: return or co_return this error")]]
tl::unexpected<Error> fail(ErrorCode code, std::string message);
[[nodiscard("perdure: return or co_return this error")]]
tl::unexpected<Error> fail(Error error);

std::string_view toString(ErrorCode code);
/// "code: message".
std::string toString(const Error& error);

/// What `valueOrThrow` throws. It has the `error()`, and `what()` is its `toString`.
class BadResult : public tl::bad_expected_access<Error> {
 public:
  explicit BadResult(Error failure);
  const char* what() const noexcept override { return text_.c_str(); }

 private:
  std::string text_;
};

/// The value of any Result, `Result<void>` included. Throws BadResult if it holds an error.
template <class T>
T valueOrThrow(Result<T> result) {
  if (!result) throw BadResult(std::move(result).error());
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}

}  // namespace perdure

// These are statements, because co_await inside ({ }) crashes g++.
#define PERDURE_CAT2(a, b) a##b
#define PERDURE_CAT(a, b) PERDURE_CAT2(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration
#define PERDURE_TRY_AS(tmp, target, ...)                       \
  auto tmp = (__VA_ARGS__);                                    \
  if (!tmp) co_return ::perdure::fail(std::move(tmp).error()); \
  target = std::move(*tmp)
// NOLINTEND(bugprone-macro-parentheses)

/// In a coroutine: assigns a Result's value to `target`, or returns its error.
#define PERDURE_TRY(target, ...) \
  PERDURE_TRY_AS(PERDURE_CAT(perdureTry, __COUNTER__), target, __VA_ARGS__)

/// In a coroutine: returns a Result's error, if it has one.
#define PERDURE_CHECK(...)                                                             \
  do {                                                                                 \
    auto perdureChecked = (__VA_ARGS__);                                               \
    if (!perdureChecked) co_return ::perdure::fail(std::move(perdureChecked).error()); \
  } while (false)

#pragma GCC visibility pop
