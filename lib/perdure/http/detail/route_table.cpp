#include "perdure/http/detail/route_table.hpp"

#include <fmt/format.h>

#include "perdure/core/detail/text.hpp"
#include "perdure/http/detail/syntax.hpp"

namespace perdure::http::detail {
namespace {

/// Takes the segment after the '/' that `path` begins with.
std::string_view takeSegment(std::string_view& path) {
  const std::string_view segment = path.substr(1, path.find('/', 1) - 1);
  path.remove_prefix(segment.size() + 1);
  return segment;
}

}  // namespace

Result<void> RouteTable::add(Route route) {
  auto entry = std::make_unique<Entry>(Entry{std::move(route), {}, entries_.size()});
  const Route& added = entry->route;
  const auto invalid = [&](std::string_view why) {
    return fail(ErrorCode::Invalid, fmt::format("the route {} {} {}", printable(added.method),
                                                printable(added.pattern), why));
  };
  if (!isToken(added.method)) return invalid("has no valid method");
  if (!added.pattern.starts_with('/') || added.pattern.find('?') != std::string::npos) {
    return invalid("must begin with '/', and have no query");
  }
  Node* node = &root_;
  for (std::string_view rest = added.pattern; !rest.empty();) {
    std::string_view segment = takeSegment(rest);
    std::unique_ptr<Node>* next = nullptr;
    if (segment.find_first_of("{}") == std::string_view::npos) {
      std::string literal;
      if (!percentDecode(segment, literal)) return invalid("has a '%' without two digits");
      next = &node->literals[literal];
    } else {
      const bool takesRest = segment.ends_with("...}");
      const bool braced = segment.starts_with('{') && segment.ends_with('}');
      const auto name = segment.substr(1, segment.size() - (takesRest ? 5 : 2));
      if (!braced || !isToken(name) || (takesRest && !rest.empty()) ||
          std::ranges::count(entry->parameters, name) != 0) {
        return invalid("needs each {name} to be a whole segment and unique, and {name...} last");
      }
      entry->parameters.emplace_back(name);
      next = takesRest ? &node->rest : &node->parameter;
    }
    if (*next == nullptr) *next = std::make_unique<Node>();
    node = next->get();
  }
  for (const Entry* other : node->entries) {
    if (other->route.method == added.method) return invalid("is there twice");
    if (other->parameters != entry->parameters) {
      return invalid("must name its parameters as " + printable(other->route.pattern) + " does");
    }
  }
  node->entries.push_back(entry.get());
  entries_.push_back(std::move(entry));
  return {};
}

Checked<RouteTable::Match> RouteTable::find(std::string_view method, std::string_view path,
                                            Parameters& parameters) {
  if (!path.starts_with('/')) return refuse(400, "the target must be a path");
  std::size_t count = 0;
  for (; !path.empty(); ++count) {
    if (count == segments_.size()) segments_.emplace_back();
    if (!percentDecode(takeSegment(path), segments_[count])) {
      return refuse(400, "the path has a '%' without two hexadecimal digits");
    }
  }
  segments_.resize(count);
  captures_.clear();
  Match match;
  descend(root_, 0, method, match);
  parameters.resize(captures_.size());
  for (std::size_t index = 0; index < captures_.size(); ++index) {
    auto& [name, value] = parameters[index];
    const auto [first, end] = captures_[index];
    name = match.entry->parameters[index];
    value = segments_[first];
    for (std::size_t more = first + 1; more < end; ++more)
      value.append("/").append(segments_[more]);
  }
  return match;
}

bool RouteTable::descend(const Node& node, std::size_t depth, std::string_view method,
                         Match& match) {
  if (depth == segments_.size()) return chooseMethod(node, method, match);
  const auto literal = node.literals.find(segments_[depth]);
  if (literal != node.literals.end() && descend(*literal->second, depth + 1, method, match)) {
    return true;
  }
  const auto capture = [&](const Node& next, std::size_t end) {
    captures_.push_back({depth, end});
    if (descend(next, end, method, match)) return true;
    captures_.pop_back();
    return false;
  };
  if (node.parameter && !segments_[depth].empty() && capture(*node.parameter, depth + 1)) {
    return true;
  }
  return node.rest && capture(*node.rest, segments_.size());
}

bool RouteTable::chooseMethod(const Node& node, std::string_view method, Match& match) {
  for (const Entry* entry : node.entries) {
    if (entry->route.method == method) match.entry = entry;
    if (!match.entry && entry->route.method == "GET" && method == "HEAD") match.entry = entry;
  }
  if (match.entry != nullptr) return true;
  for (const Entry* entry : node.entries) {
    match.allowed.append(match.allowed.empty() ? "" : ", ").append(entry->route.method);
    if (entry->route.method == "GET") match.allowed += ", HEAD";
  }
  return false;
}

}  // namespace perdure::http::detail
