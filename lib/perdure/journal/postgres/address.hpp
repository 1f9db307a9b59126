// A postgresql:// address: libpq's URI, plus a few parameters of our own.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "perdure/core/result.hpp"

namespace perdure::detail::pg {

inline constexpr std::uint32_t maxPartitionCount = 4096;

struct DatabaseAddress {
  /// Invalid, in words that quote nothing of `text`.
  static Result<DatabaseAddress> parse(std::string_view text);

  /// libpq's keywords and their values, the password among them.
  std::vector<std::pair<std::string, std::string>> settings;
  std::string schema = "perdure";
  std::optional<std::uint32_t> partitions;
  /// For how long a server may stay silent before its connection counts as lost.
  std::chrono::seconds answerTimeout{15};
  /// For messages: the schema, database and hosts, without the password.
  std::string name;
};

}  // namespace perdure::detail::pg
