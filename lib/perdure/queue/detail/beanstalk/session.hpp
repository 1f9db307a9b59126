#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "perdure/queue/detail/beanstalk/replies.hpp"
#include "perdure/queue/detail/beanstalk/reservations.hpp"
#include "perdure/queue/detail/beanstalk/server_state.hpp"

namespace perdure::queue::detail::beanstalk {

/// Executes one client's commands. A session never waits: it tells its Connection what to wait for.
class Session {
 public:
  static constexpr std::size_t maxWatched = 1000;

  explicit Session(ServerState& server);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  /// What is left to do for a command.
  enum class Next { Nothing, Wait, Kick, Close };
  Next execute(Command command);
  Replies& replies() { return replies_; }

  /// Reserves the best job of the watched tubes and replies with it, if there is one.
  bool reserveNext();
  std::vector<std::string> watchedNames() const;
  void setWaiting(bool waiting);
  /// How long until a job that it holds enters its last second.
  std::optional<Duration> untilDeadlineSoon();

  /// Does one write's worth of the kick in hand. Gives false after replying.
  bool kickSome();
  /// Gives back one write's worth of the jobs that it holds. Gives whether any are left.
  bool releaseSome();

 private:
  void put(Command command);
  void reserveJob(std::uint64_t id);
  void lease(const QueuedJob& job);
  void remove(std::uint64_t id);
  void changeHeld(const Command& command);
  Next beginKick(std::uint32_t bound);
  void kickJob(std::uint64_t id);
  void peek(std::uint64_t id);
  void peekFirst(Index Queue::* index);
  void reportJob(std::uint64_t id);
  void use(const std::string& name);
  void watch(const std::string& name);
  void ignore(const std::string& name);
  void addressTube(const Command& command);

  void count(Verb verb);
  void becomeWorker();
  void replyWithJob(std::string_view word, ContentBatch batch, std::size_t size);

  ServerState& server_;
  Engine& engine_;
  Replies replies_;
  Tube* used_;
  std::vector<Tube*> watched_;
  Reservations held_;
  struct {
    Index Queue::* from = nullptr;
    std::uint64_t bound = 0;
    std::uint64_t done = 0;
  } kick_;
  bool producer_ = false;
  bool worker_ = false;
  bool waiting_ = false;
};

}  // namespace perdure::queue::detail::beanstalk
