#include "perdure/queue/detail/beanstalk/statistics.hpp"

#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <iterator>

namespace perdure::queue::detail::beanstalk {
namespace {

class Yaml {
 public:
  template <class Value>
  void add(std::string_view key, const Value& value) {
    fmt::format_to(std::back_inserter(text_), "{}: {}\n", key, value);
  }
  /// Unquoted, YAML would read "#1 SMP" as a comment, and a tube named "1.5" as a number.
  void addQuoted(std::string_view key, std::string_view text) {
    add(key, fmt::format("{:?}", text));
  }
  void addItem(std::string_view item) { fmt::format_to(std::back_inserter(text_), "- {}\n", item); }
  std::string reply() const { return fmt::format("OK {}\r\n{}\r\n", text_.size(), text_); }

 private:
  std::string text_ = "---\n";
};

std::int64_t secondsBetween(Timestamp from, Timestamp to) {
  return std::max<std::int64_t>(0, std::chrono::floor<std::chrono::seconds>(to - from).count());
}

struct JobCounts {
  void add(const Queue& queue) {
    urgent += queue.urgent;
    ready += queue.ready.size() + queue.blocked;
    reserved += queue.leased;
    delayed += queue.delayed.size();
    buried += queue.dead.size();
  }
  void writeTo(Yaml& yaml) const {
    yaml.add("current-jobs-urgent", urgent);
    yaml.add("current-jobs-ready", ready);
    yaml.add("current-jobs-reserved", reserved);
    yaml.add("current-jobs-delayed", delayed);
    yaml.add("current-jobs-buried", buried);
  }

  std::uint64_t urgent = 0;
  std::uint64_t ready = 0;
  std::uint64_t reserved = 0;
  std::uint64_t delayed = 0;
  std::uint64_t buried = 0;
};

std::string_view stateName(JobState state) {
  if (state == JobState::Delayed) return "delayed";
  if (state == JobState::Leased) return "reserved";
  return state == JobState::Dead ? "buried" : "ready";
}

std::string cpuTime(timeval time) { return fmt::format("{}.{:06}", time.tv_sec, time.tv_usec); }

void addCommandCounts(Yaml& yaml, const ServerState& server) {
  using enum Verb;
  for (const auto verb : {Put,
                          Peek,
                          PeekReady,
                          PeekDelayed,
                          PeekBuried,
                          Reserve,
                          ReserveWithTimeout,
                          Verb::Delete,
                          Verb::Release,
                          Use,
                          Watch,
                          Ignore,
                          Bury,
                          Kick,
                          Touch,
                          Verb::Stats,
                          StatsJob,
                          StatsTube,
                          ListTubes,
                          ListTubeUsed,
                          ListTubesWatched,
                          PauseTube}) {
    yaml.add(fmt::format("cmd-{}", spelling(verb)),
             server.commands[static_cast<std::size_t>(verb)]);
  }
}

void addProcess(Yaml& yaml, const ServerState& server) {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  utsname machine{};
  uname(&machine);
  yaml.add("pid", getpid());
  yaml.addQuoted("version", "1.12");
  yaml.add("rusage-utime", cpuTime(usage.ru_utime));
  yaml.add("rusage-stime", cpuTime(usage.ru_stime));
  yaml.add("uptime", secondsBetween(server.started, server.engine.now()));
  yaml.add("binlog-oldest-index", 0);
  yaml.add("binlog-current-index", 0);
  yaml.add("binlog-records-migrated", 0);
  yaml.add("binlog-records-written",
           server.engine.backlog().history().lastEvent - server.firstEvent);
  yaml.add("binlog-max-size", 0);
  yaml.add("draining", server.engine.draining());
  yaml.add("id", fmt::format("{:016x}", server.id));
  yaml.addQuoted("hostname", machine.nodename);
  yaml.addQuoted("os", machine.version);
  yaml.addQuoted("platform", machine.machine);
}

}  // namespace

std::string serverStatistics(ServerState& server) {
  const auto& backlog = server.engine.backlog();
  JobCounts counts;
  for (const auto& entry : backlog.names()) counts.add(*backlog.queue(entry.first));
  Yaml yaml;
  counts.writeTo(yaml);
  addCommandCounts(yaml, server);
  yaml.add("job-timeouts", server.engine.expiredLeases());
  yaml.add("total-jobs", backlog.nextId() - server.firstId);
  yaml.add("max-job-size", server.engine.options().beanstalk.maxJobSize);
  yaml.add("current-tubes", server.tubes.all().size());
  yaml.add("current-connections", server.connections);
  yaml.add("current-producers", server.producers);
  yaml.add("current-workers", server.workers);
  yaml.add("current-waiting", server.waiting);
  yaml.add("total-connections", server.totalConnections);
  addProcess(yaml, server);
  return yaml.reply();
}

std::string tubeStatistics(const ServerState& server, const Tube& tube) {
  JobCounts counts;
  if (const auto* queue = server.engine.backlog().queue(tube.name)) counts.add(*queue);
  Yaml yaml;
  yaml.addQuoted("name", tube.name);
  counts.writeTo(yaml);
  yaml.add("total-jobs", tube.puts);
  yaml.add("current-using", tube.users);
  yaml.add("current-watching", tube.watchers);
  yaml.add("current-waiting", tube.waiting);
  yaml.add("cmd-delete", tube.deletes);
  yaml.add("cmd-pause-tube", tube.pauses);
  yaml.add("pause", tube.pauseSeconds);
  yaml.add("pause-time-left", secondsBetween(server.engine.now(), tube.pausedUntil));
  return yaml.reply();
}

std::string tubeList(const std::vector<Tube*>& tubes) {
  Yaml yaml;
  for (const auto* tube : tubes) yaml.addItem(tube->name);
  return yaml.reply();
}

std::chrono::seconds timeToRun(const Engine& engine, const QueuedJob& job) {
  if (job.timeToRun != 0) return std::chrono::seconds(job.timeToRun);
  const auto& options = engine.optionsOf(engine.backlog().queueOf(job).name);
  return std::chrono::ceil<std::chrono::seconds>(options.visibility);
}

JobReport::JobReport(Engine& engine, const QueuedJob& itsJob)
    : job(itsJob),
      jobHistory(engine.backlog().jobHistory(job.id)),
      tube(engine.backlog().queueOf(job).name),
      timeToRun(beanstalk::timeToRun(engine, job).count()),
      now(engine.now()),
      wallClock(engine.context().wallClock()) {}

std::string JobReport::render(Timestamp sentAt) const {
  const bool timed = job.state == JobState::Delayed || job.state == JobState::Leased;
  Yaml yaml;
  yaml.add("id", job.id);
  yaml.addQuoted("tube", tube);
  yaml.add("state", stateName(job.state));
  yaml.add("pri", job.priority);
  yaml.add("age", secondsBetween(sentAt, wallClock));
  yaml.add("delay", jobHistory.delaySeconds);
  yaml.add("ttr", timeToRun);
  yaml.add("time-left", timed ? secondsBetween(now, jobHistory.until()) : 0);
  yaml.add("file", 0);
  yaml.add("reserves", jobHistory.leases);
  yaml.add("timeouts", jobHistory.timeouts);
  yaml.add("releases", jobHistory.releases);
  yaml.add("buries", jobHistory.burials);
  yaml.add("kicks", jobHistory.requeues);
  return yaml.reply();
}

}  // namespace perdure::queue::detail::beanstalk
