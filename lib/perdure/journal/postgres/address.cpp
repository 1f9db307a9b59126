#include "perdure/journal/postgres/address.hpp"

#include <fmt/format.h>
#include <libpq-fe.h>

#include <algorithm>
#include <charconv>
#include <memory>

#include "perdure/core/detail/propagate.hpp"
#include "perdure/core/detail/text.hpp"
#include "perdure/journal/detail/connection_string.hpp"

namespace perdure::detail::pg {
namespace {

constexpr std::size_t maxSchemaNameSize = 63;
constexpr std::uint32_t maxAnswerTimeout = 3600;

tl::unexpected<Error> badAddress(std::string_view why) {
  return fail(ErrorCode::Invalid, fmt::format("the PostgreSQL address is not valid: {}", why));
}

/// libpq's own complaints quote the address, password and all, so they are not passed on.
Result<decltype(DatabaseAddress::settings)> parseWithLibpq(const std::string& uri) {
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options(
      PQconninfoParse(uri.c_str(), nullptr), PQconninfoFree);
  if (options == nullptr || uri.find('\0') != std::string::npos) {
    return badAddress(
        "write postgresql://USER:PASSWORD@HOST:PORT/DATABASE?NAME=VALUE&..., where each NAME is "
        "schema, partitions, answer_timeout or one of libpq's, and percent-encode what is special");
  }
  decltype(DatabaseAddress::settings) settings;
  for (const PQconninfoOption* each = options.get(); each->keyword != nullptr; ++each) {
    if (each->val != nullptr) settings.emplace_back(each->keyword, each->val);
  }
  return settings;
}

Result<std::string> parseSchemaName(std::string_view encoded) {
  PERDURE_GET(const auto decoded, parseWithLibpq(fmt::format("postgresql://?dbname={}", encoded)));
  std::string name = decoded.empty() ? "" : decoded.front().second;
  // A search path gives "$user" a meaning of its own, quoted or not.
  if (name.empty() || name.size() > maxSchemaNameSize || !isUtf8(name) || name == "$user" ||
      name.starts_with("pg_")) {
    return badAddress("a schema's name is 1 to 63 bytes of UTF-8, and neither pg_... nor $user");
  }
  return name;
}

Result<std::uint32_t> parseCount(std::string_view name, std::string_view text, std::uint32_t most) {
  std::uint32_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value == 0 || value > most) {
    return badAddress(fmt::format("{} must be a number from 1 to {}", name, most));
  }
  return value;
}

/// Messages show most settings, so a slip must not have put the password into another one.
Result<void> checkForStrayPassword(const DatabaseAddress& address) {
  bool stray = holdsPasswordSetting(address.schema);
  for (const auto& [keyword, value] : address.settings) {
    if (keyword == "port" && value.find_first_not_of("0123456789,") != std::string::npos) {
      return badAddress("a port is a number; write USER:PASSWORD@HOST:PORT");
    }
    stray = stray || (!keyword.ends_with("password") && holdsPasswordSetting(value));
  }
  if (stray) return badAddress("its parameters follow a ? and are separated by &, not by spaces");
  return {};
}

std::string nameOf(const DatabaseAddress& address) {
  std::string name = fmt::format("the PostgreSQL journal (schema {}", address.schema);
  for (const auto& [keyword, value] : address.settings) {
    if (keyword == "dbname" || keyword == "host" || keyword == "port") {
      name += fmt::format(", {} {}", keyword == "dbname" ? "database" : keyword, value);
    }
  }
  return name + ")";
}

}  // namespace

Result<DatabaseAddress> DatabaseAddress::parse(std::string_view text) {
  // With an @ out of place libpq takes part of the password for a host, and shows it in errors.
  const std::size_t at = text.rfind('@');
  if (at != std::string_view::npos && text.find_first_of("/?@", text.find("//") + 2) != at) {
    return badAddress("write @ as %40, and in a user or a password / as %2F and ? as %3F");
  }

  DatabaseAddress address;
  const std::size_t query = std::min(text.find('?'), text.size());
  std::string uri(text.substr(0, query));
  char separator = '?';
  for (std::string_view rest = text.substr(query); rest.size() > 1;) {
    const std::string_view parameter = rest.substr(1, rest.find('&', 1) - 1);
    rest.remove_prefix(1 + parameter.size());
    const std::string_view name = parameter.substr(0, parameter.find('='));
    const std::string_view value = parameter.substr(std::min(name.size() + 1, parameter.size()));
    if (name == "schema") {
      PERDURE_GET(address.schema, parseSchemaName(value));
    } else if (name == "partitions") {
      PERDURE_GET(address.partitions, parseCount(name, value, maxPartitionCount));
    } else if (name == "answer_timeout") {
      PERDURE_GET(const auto seconds, parseCount(name, value, maxAnswerTimeout));
      address.answerTimeout = std::chrono::seconds(seconds);
    } else {
      uri.append(1, std::exchange(separator, '&')).append(parameter);
    }
  }
  PERDURE_GET(address.settings, parseWithLibpq(uri));
  PERDURE_DO(checkForStrayPassword(address));
  address.name = nameOf(address);
  return address;
}

}  // namespace perdure::detail::pg
