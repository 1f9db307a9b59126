#include "conformance/suite/suite.hpp"

#include <fmt/format.h>

#include "conformance/suite/cases.hpp"
#include "perdure/runtime/detail/random.hpp"

namespace perdure::detail {

Result<void> ConformanceCase::check(Scheduler& scheduler, BlockingJournal::Open open,
                                    BlockingJournal::RunUntil runUntil) const {
  try {
    BlockingJournal journal(scheduler, std::move(open), node, std::move(runUntil));
    body(journal);
    return {};
  } catch (const std::runtime_error& error) {
    return fail(ErrorCode::Invalid, fmt::format("{}: {}", name, error.what()));
  }
}

std::vector<ConformanceCase> journalConformanceCases() {
  std::vector<ConformanceCase> cases;
  for (const auto& group :
       {conformance::recordCases(), conformance::snapshotCases(), conformance::indexCases(),
        conformance::lineageCases(), conformance::operationCases()}) {
    cases.insert(cases.end(), group.begin(), group.end());
  }
  return cases;
}

namespace conformance {

Strings numbered(std::uint64_t first, std::uint64_t last) {
  Strings texts;
  for (std::uint64_t number = first; number <= last; ++number) {
    texts.push_back(std::to_string(number));
  }
  return texts;
}

std::vector<TestEvent> events(std::uint64_t first, std::uint64_t last, const Strings& tags) {
  std::vector<TestEvent> made;
  for (const std::string& text : numbered(first, last)) made.push_back({text, tags});
  return made;
}

std::string noise(std::size_t size, std::uint64_t seed) {
  constexpr std::size_t period = 4099;  // a prime, so that parts of round sizes all differ
  Random random(seed);
  std::string bytes;
  while (bytes.size() < period) bytes += static_cast<char>(random.next());
  while (bytes.size() < size) bytes += bytes;
  bytes.resize(size);
  return bytes;
}

void expect(bool holds, const char* condition, const char* file, int line) {
  if (!holds) throw std::runtime_error(fmt::format("{}:{}: expected {}", file, line, condition));
}

}  // namespace conformance
}  // namespace perdure::detail
