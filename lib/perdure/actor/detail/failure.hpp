#pragma once

#include <exception>
#include <utility>

#include "perdure/core/result.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

/// An exception for a failure that the library has already dealt with.
class KnownFailure : public std::exception {
 public:
  explicit KnownFailure(Error error) : error_(std::move(error)) {}
  const Error& error() const { return error_; }
  const char* what() const noexcept override { return error_.message.c_str(); }

 private:
  Error error_;
};

}  // namespace perdure::detail

#pragma GCC visibility pop
