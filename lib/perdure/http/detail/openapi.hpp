#pragma once

#include <string>

#include "perdure/http/detail/route_table.hpp"

namespace perdure::http::detail {

/// The OpenAPI 3.1 document of these routes, as JSON.
std::string openApiDocument(const RouteTable& routes, bool needsToken);

}  // namespace perdure::http::detail
