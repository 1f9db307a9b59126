// What the actors need from a store, on bytes.
//
// The folders of this module, each of which includes only those named after the colon:
//
//     detail/    the interface, and what any implementation needs to meet it
//     archive/   a whole store as a sequence of items: detail/
//     embedded/  a commit log, and blocks on LMDB: detail/, archive/
//     postgres/  the journal in PostgreSQL: detail/, archive/
//     open/      chooses between the two by address: all of them
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "perdure/core/result.hpp"
#include "perdure/journal/detail/bookmarks.hpp"
#include "perdure/journal/detail/lineage.hpp"
#include "perdure/journal/detail/records.hpp"
#include "perdure/journal/detail/write_batch.hpp"
#include "perdure/runtime/task.hpp"

namespace perdure::detail {

class Leases;

inline constexpr std::size_t maxSnapshotSize = std::size_t{1} << 30;

/// All zero, but for the epoch, if the actor never wrote.
struct Head {
  /// To be carried by every write that builds on this head.
  std::uint64_t epoch = 0;
  PerStream<std::uint64_t> last;
  /// Records up to this number are deleted.
  PerStream<std::uint64_t> trimmed;
  Timestamp wake = never;
  /// The event numbers of the kept snapshots, newest first; 0 where there is none.
  std::array<std::uint64_t, 2> snapshots{};
  /// The last event before its last purge, at which its state is the empty one. It is at most
  /// `trimmed.events`, and below every snapshot.
  std::uint64_t purged = 0;
};

/// Consecutive records of one stream, checked against their checksums.
struct Chunk {
  /// The time of the next `count` records.
  struct Stamp {
    std::uint32_t count = 0;
    Timestamp time;
  };
  std::uint64_t first = 0;
  std::uint64_t count = 0;
  std::string frames;
  std::vector<Stamp> stamps;
};

struct Snapshot {
  /// The last event that it includes; at least 1.
  std::uint64_t number = 0;
  const Schema* type = nullptr;
  std::string payload;
};

struct TaggedEvent {
  /// The events of one tag are numbered from 1 in commit order, without a gap, for good.
  std::uint64_t position = 0;
  std::string key;
  std::uint64_t number = 0;
  Timestamp time;
  std::uint64_t type = 0;
  std::string payload;
};

/// Consecutive positions of a tag, both ends included.
struct PositionRange {
  std::uint64_t first = 0;
  std::uint64_t last = 0;
};

/// An entry of an index. An index is sorted by `key` and then by `actor`, both as bytes.
struct IndexRow {
  std::string key;
  std::string actor;
  std::string value;
  bool operator==(const IndexRow&) const = default;
};

struct IndexRange {
  std::string index;
  /// It starts after this entry, which need not exist. With no actor, it starts at that key.
  std::string afterKey{};
  std::string afterActor{};
  /// It holds only keys below this, unless this is empty.
  std::string end{};
};

struct WakeEntry {
  Timestamp due;
  std::string name;
};

struct JournalStats {
  std::uint64_t commits = 0;
  std::uint64_t records = 0;
  /// Summed over the commits.
  Duration commitTime{};
  std::uint64_t usedBytes = 0;
  /// 0 if there is none.
  std::uint64_t limitBytes = 0;
};

/// Usable from any scheduler, none of which it ever blocks. A task may be destroyed where it waits.
///
/// Reads see only what is durable, and all that was acknowledged. Once a write has completed, with
/// whatever outcome, no later read can be overtaken by it. `key` is the bytes of an ActorKey.
/// Unavailable means "try again"; Corrupt names the actor and the record.
class Journal {
 public:
  /// Completes the writes in flight first.
  virtual ~Journal() = default;

  /// Random bytes drawn when the store was created. Copies, backups and exports keep them.
  virtual std::string_view storeId() const = 0;
  /// It does not change while the journal is open.
  virtual Generation generation() const = 0;
  /// Which generation wrote each event of an actor or a tag, deleted events included.
  virtual Task<Result<Provenance>> provenance(Sequence sequence, std::string name) = 0;

  /// Which store a peer is known to have, as bytes that the journal does not look into. It stores
  /// `store` durably if none is known yet or `replace` is set, and gives what is known afterwards.
  /// All nodes of a journal share these, and backups and exports keep them.
  ///
  /// A `peer` that starts with "/" is no peer: such keys pin the names of enumerators (see
  /// persistence/detail/enumerator_pins.cpp).
  virtual Task<Result<std::string>> pinPeerStore(std::string peer, std::string store,
                                                 bool replace) = 0;

  /// Makes all of `changes` durable or none, in order, also on a full store. All nodes of a journal
  /// share the bookmarks, any of them may change any, and backups and exports keep them.
  virtual Task<Result<void>> changeBookmarks(std::vector<BookmarkChange> changes) = 0;
  /// Up to `limit` of those whose keys start with `prefix` and sort after `after`, in order.
  virtual Task<Result<std::vector<Bookmark>>> bookmarks(std::string prefix, std::string after,
                                                        std::size_t limit) = 0;

  /// Stores each write of `batch` whole or not at all, in order, and after the batches passed
  /// before. Calls `done` on any thread, in that same order, once the writes that are not in
  /// `batch->failures` would survive a power cut. The batch is the journal's until then, and it
  /// keeps the pointer until `done` has returned. `done` neither waits nor calls the journal.
  virtual void append(std::shared_ptr<WriteBatch> batch, std::function<void()> done) = 0;

  /// Full, past the size limit. Cheap, so that writers can refuse an ordinary write before they
  /// apply it. `append` itself refuses those only once they have eaten well into the reserve.
  virtual Result<void> checkRoom() const = 0;

  virtual Task<Result<Head>> head(std::string key) = 0;

  /// Records `from` to `to`, or a prefix of about `maxBytes` with at least one record. Empty if
  /// `from` is past `to` or the last record; NotFound if record `from` is deleted.
  virtual Task<Result<Chunk>> read(std::string key, Stream stream, std::uint64_t from,
                                   std::uint64_t to, std::size_t maxBytes) = 0;

  /// As `read` of the ledger, but it may still give records that a recent write has trimmed. So it
  /// need not wait for the actor's later writes.
  virtual Task<Result<Chunk>> readKeptLedger(std::string key, std::uint64_t from, std::uint64_t to,
                                             std::size_t maxBytes) {
    return read(std::move(key), Stream::Ledger, from, to, maxBytes);
  }

  /// As `read` for one event, but the checksum over its bytes is not checked.
  virtual Task<Result<Chunk>> readUnchecked(std::string key, std::uint64_t number) {
    return read(std::move(key), Stream::Events, number, number, 1);
  }

  /// The description of a type that a stored record names.
  virtual Task<Result<const Schema*>> schema(std::uint64_t fingerprint) = 0;

  /// Stores a snapshot of durable events, in the reserve if need be, and keeps the newest two. One
  /// with the same number is replaced, and one that a purge has overtaken is dropped. Other actors'
  /// commits go on meanwhile.
  virtual Task<Result<void>> saveSnapshot(std::string key, std::uint64_t epoch,
                                          Snapshot snapshot) = 0;
  virtual Task<Result<Snapshot>> loadSnapshot(std::string key, std::uint64_t number) = 0;

  /// Deletes events up to `upTo`, or to the last if that is lower, and the snapshots below that
  /// point. Numbers are not reused. Works on a full store.
  virtual Task<Result<void>> deleteEvents(std::string key, std::uint64_t epoch,
                                          std::uint64_t upTo) = 0;

  /// Completes once all that was deleted, dropped or replaced before the call is durably gone from
  /// the store's files or rows. Writes go on meanwhile. It waits for older readers, and can be
  /// cancelled. Corrupt if damage may have kept something back.
  virtual Task<Result<void>> eraseDeleted() = 0;

  /// The kinds of the actors that have written, sorted as bytes. That of spawned actors is empty.
  /// It takes one search for each kind.
  virtual Task<Result<std::vector<std::string>>> kinds() = 0;

  /// The names after `after` of the actors of `kind` that have written, sorted as bytes.
  virtual Task<Result<std::vector<std::string>>> names(std::string kind, std::string after,
                                                       std::size_t limit) = 0;

  /// The wake index of `kind` from after `after`, sorted by due time and then by name.
  virtual Task<Result<std::vector<WakeEntry>>> wakeEntries(std::string kind,
                                                           std::optional<WakeEntry> after,
                                                           std::size_t limit) = 0;

  /// The first `limit` entries of `range`, as of one moment.
  virtual Task<Result<std::vector<IndexRow>>> readIndex(IndexRange range, std::size_t limit) = 0;

  /// The last position that `tag` has given out; 0 if it was never used.
  virtual Task<Result<std::uint64_t>> lastPosition(std::string tag) = 0;

  /// Up to `limit` consecutive events of `tag` from position `after + 1`, fewer if they are large.
  /// Empty once caught up. NotFound if that event is deleted, Invalid if `after` is past the end.
  /// With `skipDeleted`, deleted events are passed over instead. Those that a purge took always
  /// are.
  virtual Task<Result<std::vector<TaggedEvent>>> readTag(std::string tag, std::uint64_t after,
                                                         std::size_t limit, bool skipDeleted) = 0;

  /// These two complete, without polling, once there is an event after `after`, and may do so
  /// early. They can be cancelled.
  virtual Task<Result<void>> waitForTag(std::string tag, std::uint64_t after) = 0;
  virtual Task<Result<void>> waitForEvents(std::string key, std::uint64_t after) = 0;

  virtual JournalStats stats() const = 0;

  /// Whether it was opened for reading only, so that every change fails with Invalid.
  virtual bool isReadOnly() const { return false; }
  /// Brings the `stats` of a read-only journal up to date, and wakes those who wait for events.
  /// False if it saw nothing new. After an error the journal has to be opened again, as when its
  /// store was replaced. It blocks, so call it off any scheduler.
  virtual Result<bool> refresh() { return false; }

  /// Null unless several nodes can share this journal. If they can, a node writes only to the
  /// partitions that it has taken.
  virtual Leases* leases() { return nullptr; }

  /// `stopped` is called once, on any thread, if an I/O error stops the journal for good. From
  /// then on every call fails with Stopped. Set it before the first write.
  virtual void onStopped(std::function<void(Error)> stopped) = 0;
};

}  // namespace perdure::detail
