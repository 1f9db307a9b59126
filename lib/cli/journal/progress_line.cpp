#include "cli/journal/progress_line.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <string>
#include <utility>

namespace perdure::cli {
namespace {

constexpr auto redrawEvery = std::chrono::milliseconds(100);
constexpr const char* wipeLine = "\r\033[K";

}  // namespace

ProgressLine::ProgressLine(std::string_view doing, std::string_view unit)
    : doing_(doing), unit_(unit), terminal_(::isatty(STDERR_FILENO) != 0) {}

ProgressLine::~ProgressLine() { wipe(); }

void ProgressLine::show(std::uint64_t done, std::uint64_t total) {
  if (!terminal_ || std::chrono::steady_clock::now() < next_) return;
  next_ = std::chrono::steady_clock::now() + redrawEvery;
  shown_ = true;
  const std::string line =
      total == 0 ? fmt::format("{}{}: {} {}", wipeLine, doing_, done, unit_)
                 : fmt::format("{}{}: {}%", wipeLine, doing_, 100 * std::min(done, total) / total);
  std::fputs(line.c_str(), stderr);
}

void ProgressLine::wipe() {
  if (std::exchange(shown_, false)) std::fputs(wipeLine, stderr);
}

}  // namespace perdure::cli
