// Stored values as JSON that is valid whatever the bytes are.
#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include "perdure/core/detail/actor_key.hpp"
#include "perdure/core/detail/schema.hpp"
#include "perdure/core/time.hpp"

namespace perdure::detail {

using Json = nlohmann::ordered_json;

/// {"hex": "..."}.
Json bytesToJson(std::string_view bytes);
/// A string if it is UTF-8, and otherwise its bytes.
Json textToJson(std::string_view text);
/// RFC 3339, in UTC.
Json timeToJson(Timestamp time);
/// An object with "kind" and "name".
Json actorToJson(ActorKey key);
Result<Json> valueToJson(const Schema& type, std::string_view bytes);

}  // namespace perdure::detail
