#pragma once

#include <functional>
#include <string_view>

#pragma GCC visibility push(default)

namespace perdure {

enum class LogLevel { Debug, Info, Warning, Error };

/// Receives one line at a time: valid UTF-8 with no control character and no newline. It is called
/// from any of the library's threads, never from two at once, and should not block.
using LogSink = std::function<void(LogLevel, std::string_view)>;

}  // namespace perdure

#pragma GCC visibility pop
