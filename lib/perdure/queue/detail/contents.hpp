#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "perdure/queue/detail/digest.hpp"
#include "perdure/queue/detail/event_log.hpp"

namespace perdure::queue::detail {

/// The contents of some messages, which can be had even if the messages are deleted meanwhile.
class ContentBatch {
 public:
  bool complete() const { return missing_.empty(); }
  /// Until it is complete, some have only their ids.
  std::vector<Content>& contents() { return contents_; }
  /// Whether a message has only its id even then, because its content is lost to damage.
  bool lost(std::uint64_t id) const { return lost_.contains(id); }

 private:
  friend class Contents;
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

/// Finds messages' contents: in a cache of bounded size, or else in the events that hold them.
class Contents {
 public:
  /// Hears of existing messages whose contents are lost to damage.
  using OnLost = std::function<void(Ids)>;
  /// The contents of each of some consecutive events.
  using ByEvent = std::vector<std::vector<Content>>;

  Contents(EventLog& eventLog, std::size_t cacheBytes, OnLost onLost)
      : eventLog_(eventLog), cacheBytes_(cacheBytes), onLost_(std::move(onLost)) {}

  /// Caches the contents of `event`, of which `live` belong to messages that exist.
  void keep(std::uint64_t event, std::vector<Content> contents, std::size_t live);
  /// A message with its content in `event` has been deleted.
  void forget(std::uint64_t event);

  /// The messages must exist.
  ContentBatch collect(const Ids& ids);
  Task<Result<void>> complete(ContentBatch& contentBatch);
  /// Whether a content batch still has to read `event` or an earlier one.
  bool pinned(std::uint64_t event);

  /// From durable event `first` on: at least one event and at most `limit`. Contents that are lost
  /// to damage are left out.
  Task<Result<ByEvent>> read(std::uint64_t first, std::size_t limit);
  /// Reports as lost every message that should still have its content in an event up to `last`.
  void loseAllUpTo(std::uint64_t last);

 private:
  struct Page {
    std::vector<Content> contents;
    std::size_t live = 0;
    std::size_t bytes = 0;
    std::uint64_t age = 0;
  };
  using Pages = std::map<std::uint64_t, Page>;

  Task<Result<void>> load(ContentBatch& contentBatch);
  std::size_t eventsWorthReading(std::uint64_t event, std::uint64_t id) const;
  void lose(ContentBatch& contentBatch, std::uint64_t event, const std::vector<Content>& contents);
  static bool fill(ContentBatch& contentBatch, std::uint64_t event,
                   const std::vector<Content>& contents);
  void drop(Pages::iterator page);

  EventLog& eventLog_;
  std::size_t cacheBytes_;
  OnLost onLost_;
  Pages pages_;
  /// The pages' events, in the order in which they were cached.
  std::map<std::uint64_t, std::uint64_t> byAge_;
  std::size_t bytes_ = 0;
  std::uint64_t ages_ = 0;
  std::uint64_t knownDurable_ = 0;
  std::vector<std::weak_ptr<std::uint64_t>> pins_;
};

}  // namespace perdure::queue::detail
