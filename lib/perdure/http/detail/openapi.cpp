#include "perdure/http/detail/openapi.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <xxhash.h>

#include <array>

#include "perdure/http/detail/problems.hpp"
#include "perdure/http/detail/syntax.hpp"
#include "perdure/json/detail/json_schema.hpp"

namespace perdure::http::detail {
namespace {

/// OpenAPI has no place for any other.
constexpr std::array<std::string_view, 8> describedMethods{"GET",     "PUT",  "POST",  "DELETE",
                                                           "OPTIONS", "HEAD", "PATCH", "TRACE"};

constexpr std::string_view problemResponse =
    R"({"description":"A 4xx is final. After a 503, try again when Retry-After says. After a 500 )"
    R"(or a 504 the request may have taken effect.","content":{"application/problem+json":)"
    R"({"schema":{"type":"object","required":["title","status","detail"],"properties":{)"
    R"("title":{"type":"string"},"status":{"type":"integer"},"detail":{"type":"string"},)"
    R"("code":{"type":"string"}}}}}})";

std::string parameterOf(std::string_view name, std::string_view place, std::string_view type,
                        std::string_view description) {
  return fmt::format(
      R"({{"name":{},"in":"{}","required":{},"description":{},"schema":{{"type":"{}"}}}})",
      quoteJson(name), place, place == "path", quoteJson(description), type);
}

std::vector<std::string> parametersOf(const RouteTable::Entry& entry) {
  const RouteDescription& description = entry.route.description;
  std::vector<std::string> parameters;
  for (const std::string& name : entry.parameters) {
    parameters.push_back(parameterOf(name, "path", "string", "Percent-encoded."));
  }
  if (description.takesKey) {
    parameters.push_back(parameterOf("Idempotency-Key", "header", "string",
                                     "In double quotes. A repeat gets the first answer."));
  }
  if (description.pending != nullptr) {
    parameters.push_back(parameterOf("wait", "query", "integer", "The most seconds to wait."));
  }
  if (description.contentType == eventStreamType) {
    parameters.push_back(
        parameterOf("Last-Event-ID", "header", "string", "The event after which to resume."));
  }
  return parameters;
}

std::string jsonContent(const Schema& type, JsonSchemas& schemas) {
  return fmt::format(R"("content":{{"application/json":{{"schema":{}}}}})", schemas.add(type));
}

std::string responsesOf(const RouteDescription& description, JsonSchemas& schemas) {
  std::string content;
  if (description.reply != nullptr) {
    content = "," + jsonContent(*description.reply, schemas);
  } else if (!description.contentType.empty()) {
    content = fmt::format(R"(,"content":{{{}:{{}}}})", quoteJson(description.contentType));
  }
  std::string responses =
      fmt::format(R"("{}":{{"description":"Success."{}}})", description.status, content);
  if (description.pending != nullptr) {
    responses += fmt::format(R"(,"202":{{"description":"Not yet; ask again.",{}}})",
                             jsonContent(*description.pending, schemas));
  }
  return responses + R"(,"default":{"$ref":"#/components/responses/Problem"})";
}

std::string operationOf(const RouteTable::Entry& entry, JsonSchemas& schemas) {
  const Route& route = entry.route;
  const RouteDescription& description = route.description;
  std::string members =
      fmt::format(R"("parameters":[{}],"responses":{{{}}})", fmt::join(parametersOf(entry), ","),
                  responsesOf(description, schemas));
  if (description.body != nullptr) {
    members += fmt::format(R"(,"requestBody":{{"required":true,{}}})",
                           jsonContent(*description.body, schemas));
  }
  if (!description.summary.empty()) members += R"(,"summary":)" + quoteJson(description.summary);
  if (route.open) members += R"(,"security":[])";
  return fmt::format(R"("{}":{{{}}})", lowerCase(route.method), members);
}

}  // namespace

std::string openApiDocument(const RouteTable& routes, bool needsToken) {
  JsonSchemas schemas;
  std::map<std::string, std::map<std::string_view, std::string>> operations;
  for (const auto& entry : routes.entries()) {
    if (std::ranges::count(describedMethods, entry->route.method) == 0) continue;
    std::string path = entry->route.pattern;
    if (path.ends_with("...}")) path.erase(path.size() - 4, 3);
    operations[path].emplace(entry->route.method, operationOf(*entry, schemas));
  }
  std::string paths;
  for (const auto& [path, methods] : operations) {
    std::string members;
    for (const auto& [method, each] : methods) members += (members.empty() ? "" : ",") + each;
    paths += fmt::format("{}{}:{{{}}}", paths.empty() ? "" : ",", quoteJson(path), members);
  }
  const std::string api = fmt::format(
      R"("paths":{{{}}},"components":{{"schemas":{},"responses":{{"Problem":{}}}{}}}{})", paths,
      schemas.components(), problemResponse,
      needsToken ? R"(,"securitySchemes":{"token":{"type":"http","scheme":"bearer"}})" : "",
      needsToken ? R"(,"security":[{"token":[]}])" : "");
  return fmt::format(
      R"({{"openapi":"3.1.0","info":{{"title":"Perdure service","version":"{:016x}"}},{}}})",
      XXH3_64bits(api.data(), api.size()), api);
}

}  // namespace perdure::http::detail
