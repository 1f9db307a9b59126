// How a failure travels inside an implementation of Journal.
#pragma once

#include <cstdint>
#include <exception>
#include <string>
#include <utility>

#include "perdure/core/result.hpp"

namespace perdure::detail {

/// Thrown, since any step of a transaction can meet damage or lose its connection. Each journal
/// turns it into a Result, so it never reaches a caller.
class StoreFailure : public std::exception {
 public:
  /// What became of the transaction.
  enum class Effect : std::uint8_t {
    NotStored,
    /// It may be stored; the next transaction shows whether it is.
    Unknown,
    /// It may be stored, and the store cannot be trusted until it is opened again.
    Fatal,
  };

  StoreFailure(ErrorCode code, std::string message, Effect effect = Effect::NotStored)
      : error_(code, std::move(message)), effect_(effect) {}

  const char* what() const noexcept override { return error_.message.c_str(); }
  const Error& error() const { return error_; }
  Effect effect() const { return effect_; }

 private:
  Error error_;
  Effect effect_;
};

}  // namespace perdure::detail
