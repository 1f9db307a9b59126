#pragma once

#include <functional>
#include <string>

#include "perdure/http/request.hpp"
#include "perdure/http/response.hpp"

#pragma GCC visibility push(default)

namespace perdure::http::detail {

using Handler = std::function<Task<Result<Response>>(const Request&)>;

/// What the OpenAPI document says of a route.
struct RouteDescription {
  std::string summary{};
  /// Of the JSON that it takes and gives; null if it has none, or if that is not known.
  const Schema* body = nullptr;
  const Schema* reply = nullptr;
  /// Empty if it is not known.
  std::string contentType{};
  int status = 200;
  bool takesKey = false;
  /// The route waits, and answers 202 with this if it has waited in vain.
  const Schema* pending = nullptr;
};

struct Route {
  std::string method;
  std::string pattern;
  Handler handler;
  /// It needs no token and no authorisation.
  bool open = false;
  RouteDescription description{};
};

}  // namespace perdure::http::detail

#pragma GCC visibility pop
