// Starts the program in child.cpp.
#pragma once

#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/process.hpp"

namespace perdure::test {

inline std::vector<std::string> childCommand(const std::string& role, const std::string& directory,
                                             const std::string& condition = {}) {
  return {PERDURE_JOURNAL_CHILD, role, directory, condition};
}

/// Whether the child's first line says that this machine does not allow what the test needs.
inline bool skips(const std::string& line) {
  if (!line.starts_with("cannot ")) return false;
  WARN("skipped: " << line);
  return true;
}

}  // namespace perdure::test
