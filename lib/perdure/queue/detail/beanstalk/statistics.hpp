// The replies that carry YAML, each complete with its "OK" line.
#pragma once

#include <string>
#include <vector>

#include "perdure/queue/detail/beanstalk/server_state.hpp"

namespace perdure::queue::detail::beanstalk {

std::string serverStatistics(ServerState& server);
std::string tubeStatistics(const ServerState& server, const Tube& tube);
std::string tubeList(const std::vector<Tube*>& tubes);

/// A job as it was when it was asked about. Its age is known once its content has been read.
struct JobReport {
  JobReport(Engine& engine, const QueuedJob& itsJob);
  std::string render(Timestamp sentAt) const;

  QueuedJob job;
  JobHistory jobHistory;
  std::string tube;
  std::int64_t timeToRun;
  Timestamp now;
  Timestamp wallClock;
};

/// A message that did not come by beanstalk has its queue's visibility timeout.
std::chrono::seconds timeToRun(const Engine& engine, const QueuedJob& job);

}  // namespace perdure::queue::detail::beanstalk
