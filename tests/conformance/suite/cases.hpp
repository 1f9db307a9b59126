// What the sources of the conformance suite share.
#pragma once

#include <string>
#include <vector>

#include "conformance/suite/suite.hpp"

namespace perdure::detail::conformance {

std::vector<ConformanceCase> recordCases();
std::vector<ConformanceCase> snapshotCases();
std::vector<ConformanceCase> indexCases();
std::vector<ConformanceCase> lineageCases();
std::vector<ConformanceCase> operationCases();

using Strings = std::vector<std::string>;
using Numbers = PerStream<std::uint64_t>;
inline constexpr std::uint64_t unbounded = BlockingJournal::unbounded;

inline const std::string ada = ActorKey::make("account", "ada");
inline const std::string bob = ActorKey::make("account", "bob");

/// The texts of the numbers `first` to `last`.
Strings numbered(std::uint64_t first, std::uint64_t last);
/// Events with those texts.
std::vector<TestEvent> events(std::uint64_t first, std::uint64_t last, const Strings& tags = {});
/// Bytes of every value, different for each `seed`.
std::string noise(std::size_t size, std::uint64_t seed);

template <class T>
bool failed(const Result<T>& result, ErrorCode code) {
  return !result && result.error().code == code;
}

void expect(bool holds, const char* condition, const char* file, int line);

}  // namespace perdure::detail::conformance

#define PERDURE_EXPECT(...) \
  ::perdure::detail::conformance::expect((__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)
