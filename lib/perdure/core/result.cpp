#include "perdure/core/result.hpp"

#include <array>
#include <cstdio>
#include <cstdlib>

#include "perdure/core/detail/invariant.hpp"

namespace perdure {

tl::unexpected<Error> fail(Error error) { return tl::unexpected<Error>(std::move(error)); }

tl::unexpected<Error> fail(ErrorCode code, std::string message) {
  return fail(Error(code, std::move(message)));
}

tl::unexpected<Error> fail(std::string message) {
  return fail(ErrorCode::Rejected, std::move(message));
}

std::string_view toString(ErrorCode code) {
  static constexpr std::array<std::string_view, 12> names{
      "rejected", "unavailable", "outcome unknown", "timed out", "full",    "too large",
      "stopped",  "cancelled",   "not found",       "fenced",    "corrupt", "invalid"};
  const auto index = static_cast<std::size_t>(code);
  return index < names.size() ? names[index] : "unknown error";
}

std::string toString(const Error& error) {
  return std::string(toString(error.code)) + ": " + error.message;
}

BadResult::BadResult(Error failure)
    : bad_expected_access(std::move(failure)), text_(toString(error())) {}

constinit std::atomic<bool> detail::auditsEnabled = false;

void detail::brokenInvariant(const char* rule) {
  std::fprintf(stderr, "perdure: broken invariant: %s\n", rule);
  std::abort();
}

std::string detail::describe(const std::exception_ptr& exception) {
  try {
    std::rethrow_exception(exception);
  } catch (const std::exception& caught) {
    return caught.what();
  } catch (...) {
    return "an exception that is not a std::exception";
  }
}

}  // namespace perdure
