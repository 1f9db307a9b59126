#include "perdure/journal/embedded/blocks/shared_log.hpp"

namespace perdure::detail::blocks {

std::unique_ptr<ReadTransaction> SharedLog::beginRead(const Look& look) {
  while (true) {
    // Not under the mutex: a store may make this wait for the writer.
    std::unique_ptr<ReadTransaction> view = store->beginRead();
    const std::scoped_lock lock(mutex);
    if (view->version() < version) continue;
    if (follows && view->version() > version) {
      heads.catchUp(*view);
      version = view->version();
    }
    look(*view, heads);
    return view;
  }
}

}  // namespace perdure::detail::blocks
