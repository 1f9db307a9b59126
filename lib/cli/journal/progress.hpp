#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

namespace perdure::cli {

/// One line on standard error that is redrawn, and wiped at the end. Silent unless that is a
/// terminal.
class Progress {
 public:
  /// Both are literals, such as "exporting" and "bytes".
  Progress(std::string_view doing, std::string_view unit);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// A percentage, or a count if `total` is 0.
  void show(std::uint64_t done, std::uint64_t total = 0);
  void wipe();

 private:
  std::string_view doing_;
  std::string_view unit_;
  bool terminal_;
  bool shown_ = false;
  std::chrono::steady_clock::time_point next_;
};

}  // namespace perdure::cli
