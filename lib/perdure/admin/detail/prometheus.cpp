#include "perdure/admin/detail/prometheus.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "perdure/admin/detail/actor_views.hpp"
#include "perdure/admin/detail/catalog.hpp"
#include "perdure/admin/detail/stuck_work.hpp"
#include "perdure/admin/detail/verbs.hpp"
#include "perdure/core/detail/text.hpp"
#include "perdure/runtime/timeout.hpp"
#include "perdure/runtime/when.hpp"

namespace perdure::admin {
namespace {

/// Well below Prometheus's own limit of 10 s.
constexpr Duration scrapeLimit = std::chrono::seconds(5);

using Labels = std::initializer_list<std::pair<std::string_view, std::string_view>>;

class Gauge {
 public:
  Gauge(std::string_view name, std::string_view help)
      : text(fmt::format("# HELP perdure_{0} {1}\n# TYPE perdure_{0} gauge\n", name, help)),
        name_(name) {}

  /// It leaves out the labels whose values are empty.
  void add(Labels labels, std::uint64_t value) {
    std::string list;
    for (const auto& [label, raw] : labels) {
      if (raw.empty()) continue;
      list += fmt::format("{}{}=\"", list.empty() ? "{" : ",", label);
      for (const char each : detail::printable(raw)) {
        if (each == '"' || each == '\\') list += '\\';
        list += each;
      }
      list += '"';
    }
    text += fmt::format("perdure_{}{}{} {}\n", name_, list, list.empty() ? "" : "}", value);
  }

  std::string text;

 private:
  std::string_view name_;
};

Task<Result<std::string>> ofStuckWork(System& system) {
  const StuckQuery countsOnly{.limit = 0};
  const StuckPage page = co_await findAllStuck(system, countsOnly);
  Gauge counts("stuck", "What is stuck in the whole cluster. Runs are counted up to 1,000.");
  Gauge ages("stuck_oldest_seconds", "For how long the oldest of those has been.");
  for (const Subject subject : {Subject::Delivery, Subject::Timer, Subject::Actor, Subject::Run,
                                Subject::Projection, Subject::DeadLetter, Subject::Peer}) {
    const auto found = std::ranges::find(page.counts, subject, &StuckCount::subject);
    const bool any = found != page.counts.end();
    const auto age = std::chrono::floor<std::chrono::seconds>(any ? wallClock() - found->oldest
                                                                  : Timestamp::duration());
    counts.add({{"subject", toString(subject)}}, any ? found->count : 0);
    ages.add({{"subject", toString(subject)}}, std::max<std::int64_t>(age.count(), 0));
  }
  Gauge gaps("stuck_gaps", "Nodes, brokers and lists that could not tell what is stuck.");
  gaps.add({}, page.gaps.size());
  co_return counts.text + ages.text + gaps.text;
}

Task<Result<std::string>> ofQueues(System& system) {
  PERDURE_TRY(const auto brokers, co_await listBrokers(system));
  co_return brokers.empty() ? std::string() : queueMetrics(brokers);
}

Task<Result<std::string>> ofProjections(System& system) {
  PERDURE_TRY(const auto projections, co_await listProjections(system));
  co_return projections.empty() ? std::string() : projection::toPrometheus(projections);
}

Task<std::string> orNothing(Task<Result<std::string>> part) {
  const Result<std::string> text = co_await timeout(scrapeLimit, std::move(part));
  co_return text.value_or(std::string());
}

}  // namespace

std::string queueMetrics(std::span<const BrokerView> brokers) {
  Gauge up("queue_up", "Whether the broker answers.");
  Gauge messages("queue_messages", "Messages in a queue, by state.");
  Gauge bytes("queue_size_bytes", "The bodies and keys of a queue's messages.");
  Gauge receivers("queue_waiting_receivers", "Receivers that wait for a message.");
  Gauge history("queue_history_bytes", "About how much of the journal the broker's events take.");
  Gauge failing("queue_compaction_failing", "Whether the broker cannot delete its history.");
  for (const auto& [name, stats, problem] : brokers) {
    up.add({{"broker", name}}, problem.empty() ? 1 : 0);
    if (!problem.empty()) continue;
    for (const queue::QueueStats& each : stats.queues) {
      for (const auto& [state, count] : {std::pair{"ready", each.ready},
                                         {"blocked", each.blocked},
                                         {"delayed", each.delayed},
                                         {"in_flight", each.inFlight},
                                         {"dead", each.dead}}) {
        messages.add({{"broker", name}, {"queue", each.name}, {"state", state}}, count);
      }
      bytes.add({{"broker", name}, {"queue", each.name}}, each.bytes);
      receivers.add({{"broker", name}, {"queue", each.name}}, each.waitingReceivers);
    }
    history.add({{"broker", name}}, stats.historyBytes);
    failing.add({{"broker", name}}, stats.compactionError.empty() ? 0 : 1);
  }
  return up.text + messages.text + bytes.text + receivers.text + history.text + failing.text;
}

Task<std::string> scrape(System& system) {
  std::vector<Task<std::string>> parts;
  parts.push_back(orNothing(ofStuckWork(system)));
  parts.push_back(orNothing(ofQueues(system)));
  parts.push_back(orNothing(ofProjections(system)));
  const std::vector<std::string> texts = co_await whenAll(std::move(parts));
  co_return fmt::format("{}{}", toPrometheus(system.metrics()), fmt::join(texts, ""));
}

}  // namespace perdure::admin
