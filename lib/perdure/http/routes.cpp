#include "perdure/http/routes.hpp"

#include <fmt/format.h>
#include <xxhash.h>

namespace perdure::http {

Task<Result<Response>> detail::asHandlerTask(Task<Response> task) { co_return co_await task; }

Task<Result<Response>> detail::asHandlerTask(Result<Response> response) { co_return response; }

void Routes::constant(std::string path, Response response, Access access) {
  const std::string tag =
      fmt::format("\"{:016x}\"", XXH3_64bits(response.body.data(), response.body.size()));
  response.headers.emplace_back("ETag", tag);
  if (!response.header("Cache-Control")) response.headers.emplace_back("Cache-Control", "no-cache");
  Response unchanged(304);
  unchanged.headers = response.headers;
  const std::string contentType = response.contentType;
  const auto answer = [tag, unchanged, whole = std::move(response)](const Request& request) {
    const std::string_view cached = request.header("If-None-Match").value_or("");
    return cached.find(tag) == std::string_view::npos ? whole : unchanged;
  };
  get(std::move(path), answer, access);
  routes_.back().description.contentType = contentType;
}

void Routes::addRuns(const WorkflowKind& kind, const detail::WorkflowTypes& types) {
  Result<std::vector<detail::Route>> routes = detail::workflowRoutes(kind, types);
  if (!routes) return noteDefect(routes.error());
  std::ranges::move(*routes, std::back_inserter(routes_));
}

void Routes::noteDefect(const Error& error) {
  if (!defect_) defect_.emplace(ErrorCode::Invalid, "cannot expose that: " + error.message);
}

}  // namespace perdure::http
