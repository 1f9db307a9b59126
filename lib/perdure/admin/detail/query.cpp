#include "perdure/admin/detail/query.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "perdure/admin/detail/numbers.hpp"
#include "perdure/admin/detail/verbs.hpp"
#include "perdure/http/detail/syntax.hpp"

namespace perdure::admin {
namespace {

constexpr std::size_t usualLimit = 50;
constexpr std::size_t highestLimit = 1000;

[[noreturn]] void reject(std::string_view name, std::string_view rule) {
  throw BadResult(Error(ErrorCode::Invalid, fmt::format("`{}` {}", name, rule)));
}

/// In any case, and with or without its hyphen.
template <class Enum>
Enum enumerator(std::string_view name, std::string text, Enum last) {
  std::erase(text, '-');
  std::vector<std::string_view> names;
  for (int number = 0; number <= static_cast<int>(last); ++number) {
    std::string spelt(names.emplace_back(toString(static_cast<Enum>(number))));
    std::erase(spelt, '-');
    if (http::detail::equalsIgnoringCase(text, spelt)) return static_cast<Enum>(number);
  }
  reject(name, fmt::format("is one of {}", fmt::join(names, ", ")));
}

}  // namespace

std::string Query::required(std::string_view name) const {
  std::string value = text(name);
  if (value.empty()) reject(name, "is required");
  return value;
}

std::size_t Query::limit() const {
  const std::string given = text("limit");
  const std::size_t limit =
      given.empty() ? usualLimit : parseNumber<std::size_t>(given).value_or(0);
  if (limit == 0 || limit > highestLimit) reject("limit", fmt::format("is 1 to {}", highestLimit));
  return limit;
}

Window Query::window() const {
  std::optional<std::string> after = detail::fromHex(text("after"));
  if (!after) reject("after", "is no `next` of this list");
  return {std::move(*after), limit()};
}

std::optional<std::uint64_t> Query::afterNumber() const {
  const std::string after = text("after");
  const auto number = parseNumber<std::uint64_t>(after);
  if (!number && !after.empty()) reject("after", "is no `next` of this list");
  return number;
}

Timestamp Query::afterTime() const {
  const std::string after = text("after");
  if (after.empty()) return {};
  const Result<Timestamp> time = fromJson<Timestamp>(detail::quoteJson(after));
  if (!time) reject("after", "is a time in RFC 3339");
  return *time;
}

std::optional<Subject> Query::subject() const {
  std::string given = text("subject");
  if (given.empty()) return std::nullopt;
  return enumerator("subject", std::move(given), Subject::Store);
}

RunState Query::state() const { return enumerator("state", text("state"), RunState::Cancelled); }

}  // namespace perdure::admin
