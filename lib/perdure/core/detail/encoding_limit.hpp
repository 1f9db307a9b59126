#pragma once

#include <cstddef>
#include <string>

namespace perdure::detail {

/// While it exists, an encoding into `out` on this thread gives up once `out` would pass `bytes`.
/// That finds out whether a value is large for no more than a small one costs.
class EncodingLimit {
 public:
  /// What the encoding then throws. It is no std::exception, so that no Codec takes it for its own.
  struct Exceeded {};

  EncodingLimit(const std::string& out, std::size_t bytes);
  EncodingLimit(const EncodingLimit&) = delete;
  EncodingLimit& operator=(const EncodingLimit&) = delete;
  ~EncodingLimit();

 private:
  friend class WireWriter;

  const std::string& out_;
  std::size_t bytes_;
  const EncodingLimit* outer_;
};

}  // namespace perdure::detail
