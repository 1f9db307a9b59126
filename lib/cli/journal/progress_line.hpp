#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

namespace perdure::cli {

/// One line on standard error that is redrawn, and wiped at the end. Nothing is shown unless
/// standard error is a terminal.
class ProgressLine {
 public:
  /// Both are literals, such as "exporting" and "bytes".
  ProgressLine(std::string_view doing, std::string_view unit);
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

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
