#pragma once

#include <string>

#include "perdure/core/result.hpp"
#include "perdure/journal/archive/losses.hpp"
#include "perdure/journal/archive/verify_report.hpp"
#include "perdure/journal/journal_access.hpp"

namespace perdure::detail {

struct SalvageOptions {
  /// What stands in for a lost ledger record.
  std::string lostLedgerRecord;
  JournalAccess access = JournalAccess::Private;
  ProgressCallback progress{};
};

/// Copies all that is sound in the LMDB journal `from` into a new one, as `blocks/salvage_scan.hpp`
/// says. The directory `to` must be empty or missing. Corrupt, leaving nothing, if the damage hides
/// what is lost. It blocks, and changes nothing in `from`.
Result<SalvageReport> salvageLmdbJournal(const std::string& from, const std::string& to,
                                         const SalvageOptions& options);

}  // namespace perdure::detail
