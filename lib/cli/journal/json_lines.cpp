#include "cli/journal/json_lines.hpp"

#include <cstdio>
#include <string>

#include "cli/journal/files.hpp"

namespace perdure::cli {

Result<void> printLine(const Json& line) {
  const std::string text = line.dump() + '\n';
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size()) return {};
  return systemFailure("could not write the output");
}

Result<void> flushLines() {
  if (std::fflush(stdout) == 0) return {};
  return systemFailure("could not write the output");
}

}  // namespace perdure::cli
