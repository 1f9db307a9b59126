// The library's own actors, as the journal has them.
#include <map>

#include "perdure/admin/detail/stored_run.hpp"
#include "perdure/admin/detail/stored_values.hpp"
#include "perdure/queue/detail/stored_broker.hpp"
#include "perdure/schedule/detail/stored_schedule.hpp"
#include "perdure/workflow/detail/status.hpp"

namespace perdure::admin::stored {

using queue::detail::StoredBroker;

/// Reading a broker takes as long as it has messages.
struct KnownBrokers {
  std::map<std::string, StoredBroker> byName;
};

namespace {

Task<Result<StoredBroker>> readBroker(System& system, Journal& journal, const std::string& name) {
  const std::shared_ptr<Kept> kept = keptBy(system);
  if (kept->brokers == nullptr) kept->brokers = std::make_shared<KnownBrokers>();
  auto& byName = kept->brokers->byName;
  const auto known = byName.find(name);
  auto reading =
      StoredBroker::read(journal, name, known != byName.end() ? known->second : StoredBroker());
  PERDURE_TRY(StoredBroker broker, co_await reading);
  byName[name] = broker;
  co_return broker;
}

}  // namespace

Task<Result<RunStatus>> runStatus(System& system, std::string kind, std::string id) {
  PERDURE_TRY(const auto journal, journalOf(system));
  auto reading = detail::readHistory(*journal, std::move(kind), std::move(id));
  PERDURE_TRY(const auto history, co_await reading);
  co_return statusOf(*history);
}

Task<Result<std::vector<RunStep>>> runSteps(System& system, std::string kind, std::string id,
                                            std::uint32_t first, std::size_t limit) {
  PERDURE_TRY(const auto journal, journalOf(system));
  auto reading = detail::readHistory(*journal, std::move(kind), std::move(id));
  PERDURE_TRY(const auto history, co_await reading);
  co_return stepsOf(*history, first, limit);
}

Task<Result<std::vector<ScheduleStatus>>> schedules(System& system, std::string after,
                                                    std::size_t limit) {
  PERDURE_TRY(const auto journal, journalOf(system));
  auto reading = detail::scheduling::readSchedules(*journal, std::move(after), limit);
  co_return co_await reading;
}

Task<Result<queue::Stats>> queueStats(System& system, std::string broker) {
  PERDURE_TRY(const auto journal, journalOf(system));
  PERDURE_TRY(const StoredBroker read, co_await readBroker(system, *journal, broker));
  co_return read.stats();
}

Task<Result<std::vector<queue::DeadLetter>>> deadLetters(System& system, std::string broker,
                                                         queue::ListDead page) {
  PERDURE_TRY(const auto journal, journalOf(system));
  PERDURE_TRY(const StoredBroker read, co_await readBroker(system, *journal, broker));
  auto listing = read.deadLetters(*journal, std::move(page));
  co_return co_await listing;
}

}  // namespace perdure::admin::stored
