// The replies that carry YAML, each complete with its "OK" line.
#pragma once

#include <string>
#include <vector>

#include "perdure/queue/detail/beanstalk/site.hpp"

namespace perdure::queue::detail::beanstalk {

std::string serverStatistics(Site& site);
std::string tubeStatistics(const Site& site, const Tube& tube);
std::string tubeList(const std::vector<Tube*>& tubes);

/// A job as it was when it was asked about. Its age is known once its content has been read.
struct JobReport {
  JobReport(Engine& engine, const Job& itsJob);
  std::string render(Timestamp sentAt) const;

  Job job;
  JobHistory jobHistory;
  std::string tube;
  std::int64_t timeToRun;
  Timestamp now;
  Timestamp wallClock;
};

/// A message that did not come by beanstalk has its queue's visibility timeout.
std::chrono::seconds timeToRun(const Engine& engine, const Job& job);

}  // namespace perdure::queue::detail::beanstalk
