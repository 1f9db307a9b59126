// A branch is known by its position, so two that swap places would swap their outcomes. To notice
// that, a history keeps a fingerprint of each: hashes of its function's name and of the arguments
// that are plain values. It need not be stable, since one that merely changes is no mismatch.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>

#pragma GCC visibility push(default)

namespace perdure::workflow_detail {

std::uint64_t mixed(std::uint64_t hash, std::uint64_t number);
std::uint64_t mixed(std::uint64_t hash, std::string_view text);

template <class T>
void mixArgument(std::uint64_t& hash, const T& argument) {
  if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    hash = mixed(hash, static_cast<std::uint64_t>(argument));
  } else if constexpr (std::same_as<T, std::string> || std::same_as<T, std::string_view>) {
    hash = mixed(hash, std::string_view(argument).substr(0, 1024));
  } else if constexpr (requires {
                         requires std::same_as<T, std::optional<typename T::value_type>>;
                       }) {
    if (argument) workflow_detail::mixArgument(hash, *argument);
  } else if constexpr (requires { argument.perdureFields(); }) {
    std::apply([&](const auto&... fields) { (workflow_detail::mixArgument(hash, fields), ...); },
               argument.perdureFields());
  }
}

}  // namespace perdure::workflow_detail

#pragma GCC visibility pop
