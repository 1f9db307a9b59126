// Fetches the bodies and keys of messages, which the Backlog does not hold.
//
// Each content is in one event of the journal. Recent ones are cached, and the others are read
// back. A read takes time, during which the message can be deleted and its event compacted away,
// yet the reply has been decided and must still be made. So fetching has two steps. `collect` runs
// at the decision and does not wait: it copies what is cached, and pins the events that hold the
// rest against the Compactor. `complete` then reads those.
//
// Messages mostly leave in the order in which they came, so whole events are cached, and the next
// ones are read along. content_sweep.cpp reads for a queue in which they do not.
//
// A damaged event must not stop the queue. The contents that its digest proves intact are used (see
// digest.hpp). The others are reported as lost, and their messages become dead letters.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "perdure/queue/detail/broker_context.hpp"
#include "perdure/queue/detail/digest.hpp"
#include "perdure/queue/detail/prefetched_contents.hpp"

namespace perdure::queue::detail {

/// The contents of some messages. It can be completed even after those messages are deleted.
class ContentBatch {
 public:
  bool complete() const { return missing_.empty(); }
  /// In the order asked for. Until the batch is complete, some contents have only their ids.
  std::vector<Content>& contents() { return contents_; }
  /// Whether a message's content is lost to damage, and so has only its id in a complete batch.
  bool lost(std::uint64_t id) const { return lost_.contains(id); }

 private:
  friend class ContentStore;
  struct Missing {
    std::uint64_t event = 0;
    std::size_t index = 0;
  };

  std::vector<Content> contents_;
  /// The latest event first.
  std::vector<Missing> missing_;
  std::set<std::uint64_t> lost_;
  /// Keeps the events from this number on from being deleted.
  std::shared_ptr<std::uint64_t> pin_;
};

class ContentStore {
 public:
  /// Hears of existing messages whose contents are lost to damage.
  using OnLost = std::function<void(Ids)>;
  /// The contents of each of some consecutive events.
  using ByEvent = std::vector<std::vector<Content>>;

  ContentStore(BrokerContext& context, std::size_t cacheBytes, OnLost onLost)
      : context_(context),
        cacheBytes_(cacheBytes),
        onLost_(std::move(onLost)),
        prefetched_(cacheBytes / 8 * 7) {}

  /// Caches the contents of `event`, of which `live` belong to messages that exist.
  void keep(std::uint64_t event, std::vector<Content> contents, std::size_t live);
  /// A message no longer has its content in `event`.
  void forget(std::uint64_t event);
  /// The message is about to be deleted.
  void forget(const QueuedJob& job);

  /// The messages must exist.
  ContentBatch collect(const Ids& ids);
  Task<Result<void>> complete(ContentBatch& batch);
  /// Whether a content batch still has to read `event` or an earlier one.
  bool pinned(std::uint64_t event);

  /// From durable event `first` on: at least one event and at most `limit`. Contents that are
  /// lost to damage are left out.
  Task<Result<ByEvent>> read(std::uint64_t first, std::size_t limit);
  /// Reports as lost every message that should still have its content in an event up to `last`.
  Task<void> loseAllUpTo(std::uint64_t last);

 private:
  struct CachedEvent {
    std::vector<Content> contents;
    std::size_t live = 0;
    std::size_t bytes = 0;
    std::uint64_t age = 0;
  };
  using CachedEvents = std::map<std::uint64_t, CachedEvent>;
  struct Sweep;

  static const Content* contentWithId(const std::vector<Content>& contents, std::uint64_t id);
  static std::size_t sizeOf(const std::vector<Content>& contents);
  /// Null unless it is cached.
  const Content* find(std::uint64_t event, std::uint64_t id) const;
  void keepLive(std::uint64_t event, std::vector<Content> contents);
  void evict();
  /// Only durable events can be read.
  Task<void> awaitDurable(std::uint64_t event);

  Task<Result<void>> load(ContentBatch& batch);
  std::size_t eventsWorthReading(std::uint64_t event, std::uint64_t id) const;
  void lose(ContentBatch& batch, std::uint64_t event, const std::vector<Content>& contents);
  static bool fill(ContentBatch& batch, std::uint64_t event, const std::vector<Content>& contents);
  void drop(CachedEvents::iterator entry);

  bool leavesWithNeighbours(const QueuedJob& job) const;
  /// Fills in what it can of `batch`, and prefetches for the queue of message `id`. It lowers `pin`
  /// to cover what it reads.
  Task<Result<void>> sweep(ContentBatch& batch, std::uint64_t id, std::uint64_t& pin);
  void listUpcoming(const Queue& queue, Sweep& sweep) const;
  void fitSweepsTo(std::size_t messages, Duration took);
  Task<Result<void>> readRanges(Sweep& sweep);
  /// `contents` are those of the event that holds `count` of the wanted ones, from `first` on.
  void takeWanted(Sweep& sweep, std::size_t first, std::size_t count,
                  std::vector<Content> contents);

  BrokerContext& context_;
  std::size_t cacheBytes_;
  OnLost onLost_;
  /// It shares `cacheBytes_` with the cached events, which make room for it.
  PrefetchedContents prefetched_;
  /// How many messages the next sweep may prefetch.
  std::size_t sweptAhead_ = 256;
  /// Alive while a sweep prefetches.
  std::weak_ptr<bool> lookingAhead_;
  CachedEvents cache_;
  /// The numbers of the cached events by their `age`. The oldest is evicted first.
  std::map<std::uint64_t, std::uint64_t> byAge_;
  std::size_t bytes_ = 0;
  std::uint64_t ages_ = 0;
  std::uint64_t knownDurable_ = 0;
  std::vector<std::weak_ptr<std::uint64_t>> pins_;
};

}  // namespace perdure::queue::detail
