#pragma once

#include <span>
#include <string_view>

namespace perdure::admin {

struct ConsoleFile {
  /// As in lib/console/dist.
  std::string_view name;
  std::string_view bytes;
};

/// The build makes its source from lib/console/dist.
std::span<const ConsoleFile> consoleFiles();

}  // namespace perdure::admin
