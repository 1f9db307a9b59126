// Wakes those who wait for events, on every node, through LISTEN and NOTIFY.
//
// A notification is small, and a commit may touch any number of actors and tags. So their names are
// hashed into buckets, and a commit names the buckets: a waiter may wake for a neighbour.
//
// The server keeps notifications in one queue until every listener has taken them, and fails each
// commit that notifies once that is full. Two things keep a listener that does not read from
// stopping the writers. Nodes end the sessions of this journal's listeners that have fallen behind.
// And if the queue fills all the same, as through another program's listener, commits stop
// notifying and raise a counter, at which listeners look every second.
#pragma once

#include <bitset>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "perdure/journal/detail/watchers.hpp"
#include "perdure/journal/postgres/session_pool.hpp"
#include "perdure/runtime/detail/platform.hpp"

namespace perdure::detail::pg {

/// What one commit tells the listeners.
class Notification {
 public:
  /// At three digits each, all of them fit into the 8,000 bytes of one notification.
  static constexpr std::size_t bucketCount = 2048;

  /// `name` is an actor's key or a tag.
  void add(std::string_view name);
  /// In the transaction, so that the notification arrives if and only if the events do.
  void send(Connection& connection, const StoreInfo& store) const;

 private:
  std::bitset<bucketCount> buckets_;
};

/// Ends the sessions of listeners whose sockets are full. They connect again, and miss nothing.
void endStalledListeners(Connection& connection);

class NotificationListener {
 public:
  NotificationListener(SessionPool& sessions, Platform& platform);
  NotificationListener(const NotificationListener&) = delete;
  NotificationListener& operator=(const NotificationListener&) = delete;
  ~NotificationListener();

  /// From a task. The first call starts a thread and a session.
  Watchers::Watch watch(std::string_view name);

 private:
  void run();
  void listen(SessionPool::Slot& slot);
  void deliver(Connection& connection);
  /// False once the listener is to stop.
  bool awaitInput(int socket, int milliseconds) const;

  SessionPool& sessions_;
  Platform& platform_;
  Watchers watchers_;
  int stopFd_;
  std::once_flag started_;
  std::unique_ptr<Workers> thread_;
};

}  // namespace perdure::detail::pg
