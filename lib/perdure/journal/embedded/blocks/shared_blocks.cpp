#include "perdure/journal/embedded/blocks/shared_blocks.hpp"

#include <tuple>
#include <utility>

namespace perdure::detail::blocks {

std::unique_ptr<ReadTransaction> SharedBlocks::beginRead(const Look& look) {
  while (true) {
    // Not under the mutex: a store may make this wait for the writer.
    std::unique_ptr<ReadTransaction> view = store->beginRead();
    const std::scoped_lock lock(mutex);
    const std::pair seen(view->version(), view->loggedFrames());
    if (seen < std::pair(version, loggedFrames)) continue;
    if (follows && seen > std::pair(version, loggedFrames)) {
      // The blocks that were made of frames are laid out anew each time.
      if (loggedFrames != 0) heads.clear();
      heads.catchUp(*view);
      std::tie(version, loggedFrames) = seen;
    }
    look(*view, heads);
    return view;
  }
}

}  // namespace perdure::detail::blocks
