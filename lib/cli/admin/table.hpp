// The API's JSON as text for a terminal. Whatever users have stored stays text, on one line.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/journal/json_lines.hpp"

namespace perdure::cli {

enum class Form : std::uint8_t {
  /// A string, a number, or a list of those.
  Text,
  /// An enumerator: "PartlyDone" is "partly-done".
  Word,
  /// Of a time: "5m ago" or "in 3s".
  Relative,
  Bytes,
  /// An Item or a Place, as the actions take it.
  Name,
  /// An AnyValue.
  Value,
};

struct Column {
  std::string_view heading;
  /// A JSON pointer into a row, in which "-" is the last of a list.
  std::string_view pointer;
  Form form = Form::Text;
};

/// Empty if the row lacks that value.
std::string cellOf(const Json& row, const Column& column);
/// It leaves out the columns that are empty in every row, and prints nothing if there is no row.
void printTable(const Json& rows, std::span<const Column> columns);
/// One value a line, beside its heading, but for those that are empty.
void printFields(const Json& row, std::span<const Column> columns);
/// One line of ASCII, which no terminal takes for a command.
void printJson(const Json& value);

}  // namespace perdure::cli
