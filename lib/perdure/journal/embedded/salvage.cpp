#include "perdure/journal/embedded/salvage.hpp"

#include <algorithm>

#include "perdure/core/detail/propagate.hpp"
#include "perdure/journal/archive/archive_checker.hpp"
#include "perdure/journal/embedded/block_journal.hpp"
#include "perdure/journal/embedded/blocks/mended_store.hpp"
#include "perdure/journal/embedded/blocks/salvage_scan.hpp"
#include "perdure/journal/embedded/lmdb/store.hpp"
#include "perdure/journal/embedded/log/recovery.hpp"

namespace perdure::detail {
namespace {

Result<SalvageReport> copyWhatIsSound(const std::string& from, const std::string& to,
                                      const SalvageOptions& options) {
  PERDURE_GET(const auto store, lmdb::openForReading(from));
  PERDURE_GET(const std::uint64_t used, attempt(from, [&] {
                store->checkStructure();
                return store->usedBytes();
              }));
  PERDURE_GET(const bool vacant, attempt(to, [&] { return lmdb::isVacant(to); }));
  if (!vacant) return fail(ErrorCode::Invalid, to + " is not an empty directory");
  BlockJournalOptions limits;
  limits.maxBytes = std::max(limits.maxBytes, used);
  limits.access = options.access;
  PERDURE_GET(const auto restorer, openLmdbRestorer(to, limits));
  ArchiveChecker checker(*restorer);
  return attempt(from, [&] {
    const auto mended = std::make_shared<blocks::MendedStore>(store);
    std::optional<std::uint64_t> lostFrame;
    const auto whole = wal::withLog(mended, [&](std::uint64_t frame) { lostFrame = frame; });
    const std::uint64_t version = whole->beginRead()->version();
    // Mending holds one transaction, and a writer would meanwhile use the log's files again.
    if (store->beginRead()->version() != version) {
      throw StoreFailure(ErrorCode::Unavailable, "a program is writing to it: stop that first");
    }
    std::vector<Loss> losses = blocks::scanWhatIsSound(
        *whole, mended->hiddenKeys(), options.lostLedgerRecord, checker, options.progress);
    if (lostFrame) losses.push_back({.kind = Loss::Kind::CommitLog, .first = *lostFrame});
    return SalvageReport{std::move(losses), mended->mendedCount()};
  });
}

}  // namespace

Result<SalvageReport> salvageLmdbJournal(const std::string& from, const std::string& to,
                                         const SalvageOptions& options) {
  Result<SalvageReport> report = copyWhatIsSound(from, to, options);
  if (report || report.error().code != ErrorCode::Corrupt) return report;
  return fail(ErrorCode::Corrupt, "nothing was salvaged, since the damage hides what is lost: " +
                                      report.error().message);
}

}  // namespace perdure::detail
