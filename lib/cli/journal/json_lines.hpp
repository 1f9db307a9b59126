// The journal tool's output: one JSON value a line.
#pragma once

#include "perdure/json/detail/to_json.hpp"

namespace perdure::cli {

using detail::actorToJson;
using detail::bytesToJson;
using detail::Json;
using detail::textToJson;
using detail::timeToJson;
using detail::valueToJson;

/// Writes one line to standard output.
Result<void> printLine(const Json& line);
Result<void> flushLines();

}  // namespace perdure::cli
