// A broker, read from the journal without its actor. Leases and delays stand as they were stored,
// since it takes a running broker to end them.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/journal/detail/journal.hpp"
#include "perdure/queue/messages.hpp"

namespace perdure::queue::detail {

class Backlog;

std::string_view brokerStateName();
/// Whether that is the stored name of one of a broker's events.
bool isBrokerEvent(std::string_view type);

class StoredBroker {
 public:
  using Journal = perdure::detail::Journal;

  /// NotFound if it has stored nothing. It gives `earlier` if that is still how the broker stands.
  static Task<Result<StoredBroker>> read(Journal& journal, std::string name, StoredBroker earlier);

  Stats stats() const;
  Task<Result<std::vector<DeadLetter>>> deadLetters(Journal& journal, ListDead page) const;

 private:
  std::string key_;
  std::uint64_t lastEvent_ = 0;
  std::shared_ptr<const Backlog> backlog_;
};

}  // namespace perdure::queue::detail
