#include "perdure/core/detail/logger.hpp"

#include <fmt/format.h>

#include <utility>

#include "perdure/core/detail/text.hpp"

namespace perdure::detail {
namespace {

void writeToStderr(LogLevel level, std::string_view line) {
  static constexpr std::array<std::string_view, 4> names{"debug", "info", "warning", "error"};
  fmt::print(stderr, "perdure: {}: {}\n", names[static_cast<std::size_t>(level)], line);
}

}  // namespace

Logger::Logger(LogSink sink, LogLevel least, std::function<Duration()> monotonic)
    : sink_(sink ? std::move(sink) : writeToStderr),
      least_(least),
      monotonic_(std::move(monotonic)) {}

Logger::~Logger() {
  for (const auto level : {LogLevel::Debug, LogLevel::Info, LogLevel::Warning, LogLevel::Error}) {
    reportDropped(level);
  }
}

void Logger::log(LogLevel level, std::string_view text) {
  if (!enabled(level)) return;
  const std::lock_guard lock(mutex_);
  auto& allowance = allowances_[static_cast<std::size_t>(level)];
  const auto now = monotonic_();
  if (allowance.used == 0 || now - allowance.since >= std::chrono::seconds(1)) {
    allowance.since = now;
    allowance.used = 0;
  }
  if (allowance.used == maxLinesPerSecond) {
    ++allowance.dropped;
    return;
  }
  ++allowance.used;
  reportDropped(level);
  emit(level, printable(text, maxLineSize));
}

void Logger::reportDropped(LogLevel level) {
  const auto dropped = std::exchange(allowances_[static_cast<std::size_t>(level)].dropped, 0);
  if (dropped == 0) return;
  emit(level, fmt::format("dropped {} log lines: more than {} a second at this level", dropped,
                          maxLinesPerSecond));
}

void Logger::emit(LogLevel level, std::string_view line) {
  try {
    sink_(level, line);
  } catch (...) {  // NOLINT(bugprone-empty-catch): there is nowhere left to report it
  }
}

}  // namespace perdure::detail
