// What the writer and the readers of one block log share.
#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "perdure/journal/embedded/blocks/head_cache.hpp"
#include "perdure/journal/embedded/blocks/recent_heads.hpp"

namespace perdure::detail::blocks {

/// The recent heads change only after a commit, so a reader's transaction may be one commit ahead
/// of them. That is safe because checkpoints and reclamation act only on what readers already see.
struct SharedLog {
  using Look = std::function<void(ReadTransaction&, const RecentHeads&)>;

  /// Begins a transaction, and calls `look` while the recent heads agree with it. The writer waits
  /// for `look`, so that should copy what it needs and leave the rest for afterwards.
  std::unique_ptr<ReadTransaction> beginRead(const Look& look);

  std::shared_ptr<KeyValueStore> store;
  /// There is no writer here, so readers bring the heads up to date themselves.
  bool follows = false;

  /// Guards all below. Only the writer changes the next two, if there is one, so it reads them
  /// freely.
  std::mutex mutex;
  RecentHeads heads;
  /// The last commit that changed `heads`.
  std::uint64_t version = 0;
  /// Never has a key that is in `heads`, so what it has is current. Unused if the log `follows`.
  HeadCache cache;
};

}  // namespace perdure::detail::blocks
