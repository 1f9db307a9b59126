#include "perdure/system/detail/at_rest.hpp"

#include "perdure/journal/detail/journal.hpp"
#include "perdure/runtime/offload.hpp"
#include "perdure/runtime/sleep.hpp"
#include "perdure/system/detail/node.hpp"
#include "perdure/system/detail/node_runner.hpp"

namespace perdure::detail {

Result<std::unique_ptr<System>> openAtRest(Options options) {
  return NodeRunner::start(std::move(options), JournalUse::AtRest).map(NodeRunner::systemOf);
}

Result<Options> optionsAtRest(Options options) {
  if (options.journal.empty()) return fail(ErrorCode::Invalid, "name the journal to look at");
  options.threads = 1;
  options.name.clear();
  options.listen.clear();
  options.peers.clear();
  options.cluster = {};
  // The limit is the program's, and is not stored.
  options.maxJournalBytes = 0;
  return options;
}

Task<void> followStore(Node& node) {
  const std::shared_ptr<Journal> journal = node.journal();
  const auto refresh = [&journal] { return journal->refresh(); };
  while (true) {
    co_await sleep(std::chrono::seconds(1));
    const Result<bool> refreshed = co_await offload(refresh);
    if (!refreshed) co_return node.fail(refreshed.error());
  }
}

}  // namespace perdure::detail
