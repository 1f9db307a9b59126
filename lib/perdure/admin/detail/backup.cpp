#include "perdure/admin/detail/backup.hpp"

#include <algorithm>
#include <atomic>

#include "perdure/core/detail/propagate.hpp"
#include "perdure/journal/archive/archive.hpp"
#include "perdure/journal/detail/store_failure.hpp"
#include "perdure/journal/open/open_journal.hpp"
#include "perdure/runtime/detail/offloaded.hpp"
#include "perdure/runtime/detail/scheduler.hpp"
#include "perdure/runtime/when.hpp"
#include "perdure/system/detail/node.hpp"

namespace perdure::admin {
namespace {

/// The copy blocks a thread, which can only be asked to give up. It does so within milliseconds,
/// and removes its file. So whoever ends the task waits for that, and no half of a backup is left.
class BackupJob {
 public:
  BackupJob(detail::Node& node, std::shared_ptr<detail::Journal> journal, std::string directory)
      : node_(node), journal_(std::move(journal)), directory_(std::move(directory)) {}

  Task<void> copy() {
    const auto thread = detail::Scheduler::here().platform().makeWorkers("perdure-backup", 1);
    auto running = detail::runOnWorkers(*thread, [this] { outcome_ = copyHere(); });
    // It goes before `running`, whose destructor waits for the thread.
    const GiveUpAtExit guard{givenUp_};
    co_await running;
  }

  /// Ends when the system is to stop, or when it is cancelled.
  Task<void> watch() {
    const GiveUpAtExit guard{givenUp_};
    co_await node_.stopping();
    stopping_ = true;
  }

  Result<void> outcome() const {
    if (outcome_ || outcome_.error().code != ErrorCode::Cancelled) return outcome_;
    if (!stopping_) return fail(ErrorCode::Cancelled, "the backup was cancelled");
    return fail(ErrorCode::Stopped, "the backup was given up, since the system is stopping");
  }

 private:
  struct GiveUpAtExit {
    ~GiveUpAtExit() { givenUp = true; }
    std::atomic<bool>& givenUp;
  };

  Result<void> copyHere() const {
    const detail::ProgressCallback progress = [this](std::uint64_t, std::uint64_t) {
      if (givenUp_) throw detail::StoreFailure(ErrorCode::Cancelled, "it was cancelled");
    };
    if (auto* embedded = dynamic_cast<detail::BlockJournal*>(journal_.get())) {
      return embedded->backup(directory_, progress);
    }
    PERDURE_GET(const auto source, detail::openJournalSource(node_.options().journal));
    PERDURE_GET(const std::uint64_t used, source->usedBytes());
    const detail::BlockJournalOptions options{.maxBytes = 2 * used,
                                              .access = node_.options().journalAccess};
    return detail::backUpSource(*source, directory_, options, progress);
  }

  detail::Node& node_;
  const std::shared_ptr<detail::Journal> journal_;
  const std::string directory_;
  std::atomic<bool> givenUp_ = false;
  bool stopping_ = false;
  Result<void> outcome_ = fail(ErrorCode::Cancelled, "it has not begun");
};

}  // namespace

Task<Result<void>> backUp(System& system, std::string directory) {
  detail::Node& node = detail::Node::of(system);
  PERDURE_TRY(auto journal, node.requireJournal());
  if (journal->isReadOnly()) {
    co_return fail(ErrorCode::Invalid, "use `perdure journal backup` for a store at rest");
  }
  BackupJob job(node, std::move(journal), std::move(directory));
  try {
    auto racing = whenAny(job.copy(), job.watch());
    co_await racing;
  } catch (const Cancelled&) {
    // The copy may have been finished all the same.
    co_return job.outcome();
  }
  co_return job.outcome();
}

}  // namespace perdure::admin
