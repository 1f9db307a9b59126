// What every Journal must do, as cases that need no test framework.
#pragma once

#include <string_view>
#include <vector>

#include "conformance/suite/blocking_journal.hpp"

namespace perdure::detail {

struct ConformanceCase {
  /// The node that takes every partition, if the journal has leases.
  static constexpr const char* node = "tester";

  /// The promise that it checks.
  std::string_view name;
  void (*body)(BlockingJournal& journal);

  /// `open` gives an empty store at first, and that same store each later time. The error says
  /// which expectation was not met.
  Result<void> check(Scheduler& scheduler, BlockingJournal::Open open,
                     BlockingJournal::RunUntil runUntil = {}) const;
};

std::vector<ConformanceCase> journalConformanceCases();

}  // namespace perdure::detail
