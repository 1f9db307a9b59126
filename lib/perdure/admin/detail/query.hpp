#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "perdure/admin/detail/paging.hpp"
#include "perdure/http/request.hpp"

namespace perdure::admin {

/// The parameters of a request to the admin API. Each call throws BadResult, naming the parameter,
/// if that is malformed.
class Query {
 public:
  explicit Query(const http::Request& request) : request_(request) {}

  std::string text(std::string_view name) const { return request_.query(name).value_or(""); }
  std::string required(std::string_view name) const;
  std::size_t limit() const;
  Window window() const;
  /// For the lists whose `next` is a number.
  std::optional<std::uint64_t> afterNumber() const;
  Timestamp afterTime() const;
  std::optional<Subject> subject() const;
  RunState state() const;

 private:
  const http::Request& request_;
};

}  // namespace perdure::admin
