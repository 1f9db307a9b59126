#include "cli/secrets.hpp"

#include <string_view>

#include "perdure/journal/detail/connection_string.hpp"

namespace perdure::cli {
namespace {

constexpr std::string_view secretPlaceholder = "(connection string)";

/// What follows the option's name in --option=value; otherwise all of it.
std::string_view valueOfArgument(std::string_view argument) {
  return argument.starts_with("--") ? argument.substr(argument.find('=') + 1) : argument;
}

}  // namespace

std::vector<std::string> withoutSecrets(std::vector<std::string> arguments) {
  std::string sinceOption;
  for (std::string& argument : arguments) {
    if (argument.starts_with("--")) sinceOption.clear();
    sinceOption.append(argument).push_back(' ');
    const std::string_view value = valueOfArgument(argument);
    if (detail::resemblesConnectionString(value) || detail::holdsPasswordSetting(sinceOption)) {
      argument.replace(argument.size() - value.size(), value.size(), secretPlaceholder);
    }
  }
  return arguments;
}

std::string withoutSecrets(std::string message, const std::vector<std::string>& arguments) {
  for (const std::string& argument : arguments) {
    const std::string_view value = valueOfArgument(argument);
    if (!detail::resemblesConnectionString(value)) continue;
    for (std::size_t at = 0; (at = message.find(value, at)) != std::string::npos;
         at += secretPlaceholder.size()) {
      message.replace(at, value.size(), secretPlaceholder);
    }
  }
  return message;
}

}  // namespace perdure::cli
