// The subcommand that copies what is sound out of a damaged journal.
#include "perdure/journal/embedded/salvage.hpp"

#include "cli/journal/actions.hpp"
#include "cli/journal/json_lines.hpp"
#include "cli/journal/progress_line.hpp"
#include "cli/journal/stores.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/delivery/detail/ledger_log.hpp"
#include "perdure/journal/open/open_journal.hpp"
#include "perdure/journal/postgres/postgres_journal.hpp"

namespace perdure::cli {
namespace {

using namespace detail;

struct LossFields {
  const char* what;
  /// What the line calls `Loss::name`, `first` and `last`; null for those that it leaves out.
  const char* name = nullptr;
  const char* first = nullptr;
  const char* last = nullptr;
};

LossFields fieldsOf(Loss::Kind kind) {
  switch (kind) {
    case Loss::Kind::Events:
      return {"events", nullptr, "first", "last"};
    case Loss::Kind::LedgerRecords:
      return {"ledger", nullptr, "first", "last"};
    case Loss::Kind::Snapshot:
      return {"snapshot", nullptr, "number"};
    case Loss::Kind::Head:
      return {"actor", nullptr, nullptr, "last"};
    case Loss::Kind::PurgePoint:
      return {"purge"};
    case Loss::Kind::IndexEntries:
      return {"index", "index"};
    case Loss::Kind::TagPositions:
      return {"positions", "tag", "first", "last"};
    case Loss::Kind::TagEnd:
      return {"end", "tag", nullptr, "last"};
    case Loss::Kind::BranchPoint:
      return {"branch", "tag"};
    case Loss::Kind::Type:
      return {"type", "type"};
    case Loss::Kind::Bookmark:
      return {"bookmark", "key"};
    case Loss::Kind::CommitLog:
      return {"log", nullptr, "frame"};
    case Loss::Kind::PeerStore:
      break;
  }
  return {"peer", "peer"};
}

Json lossToJson(const Loss& loss) {
  const LossFields fields = fieldsOf(loss.kind);
  Json line = loss.actor.empty() ? Json::object() : actorToJson(ActorKey(loss.actor));
  line["lost"] = fields.what;
  if (fields.name != nullptr && !loss.name.empty()) line[fields.name] = textToJson(loss.name);
  if (fields.first != nullptr) line[fields.first] = loss.first;
  if (fields.last != nullptr) line[fields.last] = loss.last;
  return line;
}

}  // namespace

Result<void> salvageJournal(const JournalArguments& arguments) {
  const std::string& directory = arguments.address;
  PERDURE_DO(checkIsPath(arguments.path));
  if (isPostgresAddress(directory)) {
    return fail(ErrorCode::Invalid,
                "only a journal in a directory can be salvaged: restore the database instead");
  }
  PERDURE_DO(checkDirectoryAddress(directory));
  reportCrashesAsDamage(directory);
  ProgressLine progress("salvaging", "actors");
  // A record that settles nothing changes nothing.
  const LedgerTag standIn = arguments.acceptLedgerLoss ? LedgerTag::Settle : LedgerTag::Lost;
  const SalvageOptions options{
      std::string(1, static_cast<char>(standIn)), arguments.access,
      [&](std::uint64_t done, std::uint64_t total) { progress.show(done, total); }};
  PERDURE_GET(const SalvageReport report, salvageLmdbJournal(directory, arguments.path, options));
  progress.wipe();
  for (const Loss& loss : report.losses) PERDURE_DO(printLine(lossToJson(loss)));
  return printLine({{"losses", report.losses.size()}, {"mended", report.mended}});
}

}  // namespace perdure::cli
