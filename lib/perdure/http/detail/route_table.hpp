#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "perdure/http/detail/route.hpp"

namespace perdure::http::detail {

/// Finds a request's route, in a tree with a level for each segment of a path.
class RouteTable {
 public:
  using Parameters = std::vector<std::pair<std::string_view, std::string>>;
  struct Entry {
    Route route;
    /// In the order of the pattern.
    std::vector<std::string> parameters;
    /// Its place in `entries`.
    std::size_t index = 0;
  };
  struct Match {
    /// Null if no route has that path and method.
    const Entry* entry = nullptr;
    /// In that case, the methods that the path has, as in an Allow header.
    std::string allowed{};
  };

  /// Invalid if the pattern is malformed or taken.
  Result<void> add(Route route);
  /// A path is split before it is decoded, so "%2F" is a part of its segment.
  Checked<Match> find(std::string_view method, std::string_view path, Parameters& parameters);
  const std::vector<std::unique_ptr<Entry>>& entries() const { return entries_; }

 private:
  struct Node {
    std::map<std::string, std::unique_ptr<Node>, std::less<>> literals;
    std::unique_ptr<Node> parameter;
    std::unique_ptr<Node> rest;
    std::vector<const Entry*> entries;
  };
  struct Capture {
    std::size_t first;
    std::size_t end;
  };

  bool descend(const Node& node, std::size_t depth, std::string_view method, Match& match);
  static bool chooseMethod(const Node& node, std::string_view method, Match& match);

  Node root_;
  std::vector<std::unique_ptr<Entry>> entries_;
  /// Of the path that is being looked up. They are members so that their memory is used again.
  std::vector<std::string> segments_;
  std::vector<Capture> captures_;
};

}  // namespace perdure::http::detail
