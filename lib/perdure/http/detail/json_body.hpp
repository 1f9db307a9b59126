// A body of JSON as people save and send it.
#pragma once

#include "perdure/http/detail/message.hpp"

namespace perdure::http::detail {

/// application/json or application/...+json, in any case and with any parameters.
bool isJsonMediaType(std::string_view contentType);

/// By its byte order mark, or else the charset in `contentType`. It is `body` or `converted`.
Checked<std::string_view> bodyAsUtf8(std::string_view body, std::string_view contentType,
                                     std::string& converted);

}  // namespace perdure::http::detail
