// The subcommands that take deleted data, and the space that it had, out of a journal.
#include "cli/journal/actions.hpp"
#include "cli/journal/json_lines.hpp"
#include "cli/journal/progress_line.hpp"
#include "cli/journal/stores.hpp"
#include "perdure/core/detail/logger.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/journal/embedded/compaction.hpp"
#include "perdure/journal/open/open_journal.hpp"
#include "perdure/journal/postgres/postgres_journal.hpp"
#include "perdure/runtime/detail/driver.hpp"
#include "perdure/runtime/detail/native_platform.hpp"
#include "perdure/runtime/detail/scheduler.hpp"

namespace perdure::cli {
namespace {

using namespace detail;

Result<std::unique_ptr<Journal>> openForErasing(const std::string& address, Platform& platform,
                                                Logger& logger) {
  PERDURE_DO(openSource(address));  // a writer would create a journal that is missing
  if (isPostgresAddress(address)) return openPostgresJournal(address, platform, logger);
  PERDURE_GET(std::unique_ptr<Journal> journal,
              openLmdbJournalForUpkeep(address, platform, logger));
  return journal;
}

Task<void> eraseInto(std::optional<Result<void>>& outcome, Journal& journal) {
  Result<void> erased = co_await journal.eraseDeleted();
  outcome.emplace(std::move(erased));
}

}  // namespace

Result<void> eraseDeleted(const JournalArguments& arguments) {
  const std::unique_ptr<Platform> platform = makeNativePlatform(IoBackend::Automatic, nullptr);
  Logger logger(nullptr, LogLevel::Warning, [&] { return platform->monotonic(); });
  PERDURE_GET(auto driver, platform->makeDriver());
  Scheduler scheduler(*platform, std::move(driver));
  PERDURE_GET(const auto journal, openForErasing(arguments.address, *platform, logger));
  std::optional<Result<void>> outcome;
  scheduler.spawn(eraseInto(outcome, *journal));
  scheduler.runUntil([&] { return outcome.has_value(); });
  return outcome.value_or(fail(ErrorCode::Stopped, "the erasure was cut short"));
}

Result<void> compactJournal(const JournalArguments& arguments) {
  const std::string& directory = arguments.address;
  if (isPostgresAddress(directory)) {
    return fail(ErrorCode::Invalid, "the server frees a PostgreSQL journal's space: run VACUUM");
  }
  PERDURE_DO(checkDirectoryAddress(directory));
  reportCrashesAsDamage(directory);
  const std::unique_ptr<Platform> platform = makeNativePlatform(IoBackend::Automatic, nullptr);
  Logger logger(nullptr, LogLevel::Warning, [&] { return platform->monotonic(); });
  ProgressLine progress("compacting", "bytes");
  const Result<Compaction> compaction =
      compactLmdbJournal(directory, *platform, logger,
                         [&](std::uint64_t done, std::uint64_t all) { progress.show(done, all); });
  progress.wipe();
  if (!compaction) return fail(advisingSalvage(compaction.error(), directory));
  return printLine({{"before", compaction->bytesBefore}, {"after", compaction->bytesAfter}});
}

}  // namespace perdure::cli
