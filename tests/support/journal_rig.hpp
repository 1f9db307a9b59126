#pragma once

#include <mutex>
#include <string>

#include "conformance/suite/blocking_journal.hpp"
#include "perdure/core/detail/logger.hpp"
#include "perdure/journal/open/open_journal.hpp"
#include "support/loop.hpp"

namespace perdure::test {

/// What it takes to open real journals, with a log that the test can read.
class JournalRig {
 public:
  Result<std::unique_ptr<detail::Journal>> open(const std::string& address) {
    return detail::openJournal(address, options, loop.platform(), logger);
  }
  detail::BlockingJournal openBlocking(const std::string& address, std::string node = "tester") {
    return {loop.scheduler(), [this, address] { return open(address); }, std::move(node)};
  }
  std::string log() {
    const std::scoped_lock lock(mutex_);
    return log_;
  }

 private:
  std::mutex mutex_;
  std::string log_;

 public:
  Loop loop;
  detail::BlockJournalOptions options{.maxBytes = std::uint64_t{256} << 20};
  detail::Logger logger{[this](LogLevel, std::string_view line) {
                          const std::scoped_lock lock(mutex_);
                          log_.append(line).append("\n");
                        },
                        LogLevel::Debug, [this] { return loop.platform().monotonic(); }};
};

}  // namespace perdure::test
