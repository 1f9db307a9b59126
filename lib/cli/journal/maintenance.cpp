// The subcommands that check, copy and move a whole journal.
#include <fmt/format.h>

#include "cli/journal/actions.hpp"
#include "cli/journal/files.hpp"
#include "cli/journal/json_lines.hpp"
#include "cli/journal/progress_line.hpp"
#include "cli/journal/stores.hpp"
#include "perdure/core/detail/logger.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/core/detail/text.hpp"
#include "perdure/journal/archive/archive_checker.hpp"
#include "perdure/journal/archive/archive_file.hpp"
#include "perdure/journal/open/open_journal.hpp"
#include "perdure/journal/postgres/postgres_journal.hpp"
#include "perdure/runtime/detail/native_platform.hpp"

namespace perdure::cli {
namespace {

using namespace detail;

/// Calls `use` with the journal, which is in a directory, opened for reading only.
template <class Use>
std::invoke_result_t<Use, BlockJournal&> withLmdb(const JournalArguments& arguments, Use use) {
  const std::string& directory = arguments.address;
  PERDURE_DO(checkDirectoryAddress(directory));
  reportCrashesAsDamage(directory);
  const std::unique_ptr<Platform> platform = makeNativePlatform(IoBackend::Automatic, nullptr);
  Logger logger(nullptr, LogLevel::Warning, [&] { return platform->monotonic(); });
  PERDURE_GET(const auto journal,
              openLmdbJournal(directory, {.readOnly = true, .access = arguments.access}, *platform,
                              logger));
  return use(*journal);
}

ProgressCallback showingOn(ProgressLine& progress) {
  return [&progress](std::uint64_t done, std::uint64_t total) { progress.show(done, total); };
}

Result<VerifyReport> verifyEither(const JournalArguments& arguments) {
  const std::string& address = arguments.address;
  ProgressLine progress("verifying", "items");
  if (isPostgresAddress(address)) return verifyPostgres(address, showingOn(progress));
  return withLmdb(arguments, [&](BlockJournal& lmdb) { return lmdb.verify(showingOn(progress)); });
}

}  // namespace

Result<void> verifyJournal(const JournalArguments& arguments) {
  Result<VerifyReport> report = verifyEither(arguments);
  if (!report && report.error().code == ErrorCode::Corrupt) {
    report = VerifyReport{.problems = {{"", report.error().message}}};
  }
  PERDURE_DO(report);
  for (const auto& [key, message] : report->problems) {
    Json line = ActorKey(key).valid() ? actorToJson(ActorKey(key)) : Json::object();
    line["problem"] = printable(message);
    PERDURE_DO(printLine(line));
  }
  const std::size_t problems = report->problems.size();
  PERDURE_DO(printLine({{"problems", problems},
                        {"actors", report->actors},
                        {"records", report->records},
                        {"snapshots", report->snapshots}}));
  if (problems == 0) return {};
  PERDURE_DO(flushLines());
  return fail(
      ErrorCode::Corrupt,
      problems < VerifyReport::maxProblems
          ? "the journal is damaged"
          : fmt::format("the journal is damaged; those are the first {} problems", problems));
}

Result<void> backUpJournal(const JournalArguments& arguments) {
  PERDURE_DO(checkIsPath(arguments.path));
  ProgressLine progress("copying", "actors");
  if (!isPostgresAddress(arguments.address)) {
    return withLmdb(
               arguments,
               [&](BlockJournal& lmdb) { return lmdb.backup(arguments.path, showingOn(progress)); })
        .map_error([&](const Error& error) { return advisingSalvage(error, arguments.address); });
  }
  PERDURE_GET(const auto source, openSource(arguments.address));
  BlockJournalOptions options{.access = arguments.access};
  options.maxBytes = arguments.maxBytes.value_or(options.maxBytes);
  return backUpSource(*source, arguments.path, options, showingOn(progress));
}

Result<void> exportJournal(const JournalArguments& arguments) {
  PERDURE_DO(checkIsPath(arguments.path));
  PERDURE_GET(const auto source, openSource(arguments.address));
  OutputFile file;
  PERDURE_DO(file.open(arguments.path, arguments.access));
  ProgressLine progress("exporting", "bytes");
  std::uint64_t written = 0;
  const auto writer = makeArchiveWriter([&](std::string_view bytes) {
    progress.show(written += bytes.size());
    return file.write(bytes);
  });
  // What an import would refuse is better found now, while the journal is still there.
  ArchiveChecker checker(*writer);
  if (const Result<void> scanned = source->scan({}, checker); !scanned) {
    return fail(advisingSalvage(scanned.error(), arguments.address));
  }
  return file.finish();
}

Result<void> importJournal(const JournalArguments& arguments) {
  PERDURE_DO(checkIsPath(arguments.path));
  InputFile file;
  PERDURE_DO(file.open(arguments.path));
  PERDURE_GET(const auto restorer,
              openRestorer(arguments.address, arguments.maxBytes, arguments.access));
  ProgressLine progress("importing", "bytes");
  const std::uint64_t size = file.size();
  std::uint64_t done = 0;
  const auto read = [&](std::span<char> buffer) {
    progress.show(done += buffer.size(), size);
    return file.read(buffer);
  };
  return readArchive(read, *restorer);
}

Result<void> beginGeneration(const JournalArguments& arguments) {
  const std::unique_ptr<Platform> platform = makeNativePlatform(IoBackend::Automatic, nullptr);
  PERDURE_GET(const Generation generation, branchJournal(arguments.address, *platform));
  return printLine({{"generation", generation.number}});
}

}  // namespace perdure::cli
