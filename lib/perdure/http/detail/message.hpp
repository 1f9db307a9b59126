#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/core/result.hpp"

#pragma GCC visibility push(default)

namespace perdure::http::detail {

using namespace ::perdure::detail;

/// A request or a response as it was received. A connection reads each into the same one, which
/// then allocates nothing.
struct Message {
  /// A part of `head`.
  struct Span {
    std::uint32_t begin = 0;
    std::uint32_t size = 0;
  };
  struct Field {
    Span name;
    Span value;
  };

  std::string_view operator[](Span span) const { return {head.data() + span.begin, span.size}; }
  /// The first with that name, in any case.
  std::optional<std::string_view> header(std::string_view name) const;

  std::string head;
  Span method;
  Span target;
  int status = 0;
  bool isHttp11 = true;
  bool keepAlive = true;
  std::vector<Field> fields;
  std::string body;
};

/// Why a message is not accepted, in words that its sender may see.
struct Refusal {
  Refusal(int itsStatus, std::string why) : status(itsStatus), detail(std::move(why)) {}
  int status;
  std::string detail;
};

template <class T>
using Checked = tl::expected<T, Refusal>;

inline tl::unexpected<Refusal> refuse(int status, std::string why) {
  return tl::unexpected<Refusal>(Refusal(status, std::move(why)));
}

}  // namespace perdure::http::detail

#pragma GCC visibility pop
