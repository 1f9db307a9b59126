// What the writer and the readers of one block store share.
//
// A read needs a head from memory and blocks from a transaction, and the two must fit. Holding a
// lock across each commit would make every read wait for a sync. Instead, the writer publishes
// heads after its commit, with that commit's version, and a reader whose transaction is older than
// the heads begins another. A transaction that is one commit ahead of the heads is safe: it has
// more blocks than they point to, and that commit's checkpoint and sweep went by those same heads.
#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "perdure/journal/embedded/blocks/head_cache.hpp"
#include "perdure/journal/embedded/blocks/recent_heads.hpp"

namespace perdure::detail::blocks {

struct SharedBlocks {
  using Look = std::function<void(ReadTransaction&, const RecentHeads&)>;

  /// Begins a transaction, and calls `look` while the recent heads agree with it. The writer waits
  /// for `look`, so `look` should copy what it needs and leave the rest for afterwards.
  std::unique_ptr<ReadTransaction> beginRead(const Look& look);

  std::shared_ptr<KeyValueStore> store;
  /// The journal is open for reading only, so readers bring the heads up to date themselves.
  bool follows = false;

  /// Guards all below. If there is a writer, nobody else changes `heads` and `version`, so the
  /// writer reads them without it.
  std::mutex mutex;
  RecentHeads heads;
  /// The last commit that changed `heads`.
  std::uint64_t version = 0;
  /// If it `follows`, how many frames of the commit log `heads` has on top of that.
  std::uint64_t loggedFrames = 0;
  /// Never has a key that is in `heads`, so what it has is current. Unused if it `follows`.
  HeadCache cache;
};

}  // namespace perdure::detail::blocks
