// Errors as responses.
#pragma once

#include "perdure/http/request.hpp"
#include "perdure/http/response.hpp"

namespace perdure::http::detail {

inline constexpr std::string_view eventStreamType = "text/event-stream";

/// Whether the client is told the error's own message. Only a rejection's was written for it; any
/// other may name a file, an address or a database.
inline bool isShownToClients(const Error& error) { return error.code == ErrorCode::Rejected; }

/// Keeps for the operator what the client is not told.
void logFailure(const Request& request, const Error& error);

Response problemOf(const Error& error);
Response problemOf(const Refusal& refusal);
/// With the status and the `code` of an error, and a `detail` that is safe to show.
Response problemOf(ErrorCode code, std::string_view detail);

}  // namespace perdure::http::detail
