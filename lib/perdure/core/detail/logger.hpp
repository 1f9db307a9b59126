#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string_view>

#include "perdure/core/log.hpp"
#include "perdure/core/time.hpp"

namespace perdure::detail {

/// Stands between the library and a sink, so that neither a flood nor a strange name can spoil a
/// log. May be used from any thread.
class Logger {
 public:
  /// Counted for each level separately, so that a flood of warnings hides no error.
  static constexpr std::uint32_t maxLinesPerSecond = 100;
  static constexpr std::size_t maxLineSize = 2000;

  /// An empty sink writes to stderr.
  Logger(LogSink sink, LogLevel least, std::function<Duration()> monotonic);
  /// Reports the dropped lines that no later line has reported.
  ~Logger();

  bool enabled(LogLevel level) const { return level >= least_; }
  void log(LogLevel level, std::string_view text);
  void debug(std::string_view text) { log(LogLevel::Debug, text); }
  void info(std::string_view text) { log(LogLevel::Info, text); }
  void warning(std::string_view text) { log(LogLevel::Warning, text); }
  void error(std::string_view text) { log(LogLevel::Error, text); }

 private:
  struct Allowance {
    Duration since{};
    std::uint32_t used = 0;
    std::uint64_t dropped = 0;
  };

  void reportDropped(LogLevel level);
  void emit(LogLevel level, std::string_view line);

  LogSink sink_;
  LogLevel least_;
  std::function<Duration()> monotonic_;
  std::recursive_mutex mutex_;  // a sink may call something that logs
  std::array<Allowance, 4> allowances_;
};

}  // namespace perdure::detail
