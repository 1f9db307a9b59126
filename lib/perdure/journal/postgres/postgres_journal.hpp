// The journal in a PostgreSQL database. See docs/postgres.md.
//
// All of these block. In a build without libpq they fail, saying what is missing.
#pragma once

#include <memory>
#include <string_view>

#include "perdure/journal/archive/archive.hpp"
#include "perdure/journal/archive/verify_report.hpp"

namespace perdure::detail {

class Logger;
class Platform;

/// Creates the tables if there are none. `platform` and `logger` outlive the journal.
Result<std::unique_ptr<Journal>> openPostgresJournal(std::string_view address, Platform& platform,
                                                     Logger& logger);

/// As `branchJournal`.
Result<Generation> branchPostgresJournal(std::string_view address, Platform& platform);

/// These three only read, and work on a standby as well. The first cannot wait for events, and
/// refuses tables that have still to be migrated.
Result<std::unique_ptr<Journal>> openReadOnlyPostgresJournal(std::string_view address,
                                                             Platform& platform);
Result<std::unique_ptr<ArchiveSource>> openPostgresSource(std::string_view address);
Result<VerifyReport> verifyPostgres(std::string_view address, const ProgressCallback& progress);

Result<std::unique_ptr<ArchiveSink>> openPostgresRestorer(std::string_view address);

}  // namespace perdure::detail
