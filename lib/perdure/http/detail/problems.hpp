// Errors as responses.
#pragma once

#include "perdure/http/request.hpp"
#include "perdure/http/response.hpp"

namespace perdure::http::detail {

inline constexpr std::string_view eventStreamType = "text/event-stream";

/// Whether the client is told the error's own message. Only a rejection's was written for it; any
/// other may name a file, an address or a database.
inline bool isShownToClients(const Error& error) { return error.code == ErrorCode::Rejected; }

/// The actor cannot read what it has stored, as after a bad deploy. Whatever the code, that is the
/// server's fault, and a client must not take it for a refusal of its request.
inline bool isFailedRecovery(const Error& error) {
  return error.message.starts_with("cannot recover ") &&
         (error.code == ErrorCode::Invalid || error.code == ErrorCode::NotFound);
}

/// Keeps for the operator what the client is not told.
void logFailure(const Request& request, const Error& error);

Response problemOf(const Error& error);
Response problemOf(const Refusal& refusal);
/// With the status and the `code` of an error, and a `detail` that is safe to show.
Response problemOf(ErrorCode code, std::string_view detail);

}  // namespace perdure::http::detail
