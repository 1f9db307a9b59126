#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/queue/detail/backlog.hpp"

namespace perdure::queue::detail::beanstalk {

inline constexpr std::string_view defaultTube = "default";

/// What beanstalk clients know of a queue beyond its messages. None of it is stored.
struct Tube {
  std::string name;
  std::size_t position = 0;
  std::uint64_t users = 0;
  std::uint64_t watchers = 0;
  std::uint64_t waiting = 0;
  std::uint64_t puts = 0;
  std::uint64_t deletes = 0;
  std::uint64_t pauses = 0;
  /// 0 unless it is paused.
  std::uint32_t pauseSeconds = 0;
  Timestamp pausedUntil{};
};

/// A tube exists while a connection refers to it or its queue holds a message.
class Tubes {
 public:
  /// Beyond those that hold messages.
  static constexpr std::size_t maxEmptyTubes = 100'000;

  explicit Tubes(const Backlog& backlog) : backlog_(backlog) { open(defaultTube); }

  /// Null if it does not exist.
  Tube* find(std::string_view name);
  /// Null if there are too many.
  Tube* open(std::string_view name);
  /// Destroys `tube` unless something keeps it in existence.
  void review(Tube& tube);
  /// In beanstalkd's order: a new tube comes last, and the last takes a removed one's place.
  const std::vector<Tube*>& all();

  void pause(Tube& tube, Timestamp now, std::uint32_t seconds);
  /// Timestamp::max() if no tube is paused.
  Timestamp nextResumption() const;
  /// Ends the pause that ends first, and gives its tube's name.
  std::string resumeNext();

 private:
  bool needed(const Tube& tube) const;
  Tube& create(std::string_view name);

  const Backlog& backlog_;
  std::map<std::string, Tube, std::less<>> byName_;
  std::vector<Tube*> order_;
  std::set<std::pair<Timestamp, std::string>> paused_;
};

}  // namespace perdure::queue::detail::beanstalk
