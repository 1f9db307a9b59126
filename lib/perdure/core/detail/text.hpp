// Names and messages are any bytes; logs and terminals want text.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace perdure::detail {

bool isUtf8(std::string_view bytes);

/// One line of valid UTF-8. Backslashes are doubled; control characters, line separators, changes
/// of direction and invalid bytes become \xNN. Past `limit` bytes it is cut and ends in "...".
std::string printable(std::string_view bytes, std::size_t limit = std::string::npos);

}  // namespace perdure::detail
