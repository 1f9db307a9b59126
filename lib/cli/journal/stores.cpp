#include "cli/journal/stores.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <csignal>

#include "perdure/core/detail/propagate.hpp"
#include "perdure/core/detail/text.hpp"
#include "perdure/journal/open/open_journal.hpp"
#include "perdure/journal/postgres/postgres_journal.hpp"

namespace perdure::cli {
namespace {

std::string crashReport;  // made beforehand, since a signal handler cannot allocate

void reportCrash(int) {
  [[maybe_unused]] const auto written =
      ::write(STDERR_FILENO, crashReport.data(), crashReport.size());
  ::_exit(1);
}

}  // namespace

void reportCrashesAsDamage(const std::string& directory) {
  crashReport = fmt::format(
      "perdure: reading journal {} crashed, most likely on damage in LMDB's own pages: restore it "
      "from a backup\n",
      detail::printable(directory));
  for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGABRT}) std::signal(number, reportCrash);
}

Result<void> checkIsPath(const std::string& path) {
  if (!detail::resemblesConnectionString(path)) return {};
  return fail(ErrorCode::Invalid,
              "the journal comes first, and a file or directory second; start a name that looks "
              "like a connection string with ./");
}

Error advisingSalvage(Error error, const std::string& address) {
  if (error.code == ErrorCode::Corrupt && !detail::isPostgresAddress(address)) {
    error.message += "; `perdure journal salvage` copies what is sound";
  }
  return error;
}

Result<std::unique_ptr<detail::ArchiveSource>> openSource(const std::string& address) {
  if (!detail::resemblesConnectionString(address)) reportCrashesAsDamage(address);
  return detail::openJournalSource(address);
}

Result<std::unique_ptr<detail::ArchiveSink>> openRestorer(const std::string& address,
                                                          std::optional<std::uint64_t> maxBytes,
                                                          JournalAccess access) {
  if (detail::isPostgresAddress(address)) return detail::openPostgresRestorer(address);
  PERDURE_DO(detail::checkDirectoryAddress(address));
  detail::BlockJournalOptions options;
  options.maxBytes = maxBytes.value_or(options.maxBytes);
  options.access = access;
  return detail::openLmdbRestorer(address, options);
}

}  // namespace perdure::cli
