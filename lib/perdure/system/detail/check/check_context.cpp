#include "perdure/system/detail/check/check_context.hpp"

#include <fmt/format.h>

namespace perdure::detail {
namespace {

constexpr unsigned mostListedAlike = 10;
constexpr std::size_t mostListed = 1000;
constexpr std::size_t longestReason = 2000;

}  // namespace

Result<const Schema*> CheckContext::typeOf(std::uint64_t fingerprint) const {
  if (const auto found = types_.find(fingerprint); found != types_.end()) return found->second;
  return fail(ErrorCode::Corrupt, fmt::format("type {:016x} has no description", fingerprint));
}

const Result<StateDecoder>& CheckContext::decoderFor(const StateType& type, const Schema& stored,
                                                     Purpose purpose) {
  const std::tuple key(&type, &stored, purpose);
  if (const auto known = decoders_.find(key); known != decoders_.end()) return known->second;
  const Result<Reading> reading =
      EnumeratorPins::named(pins, stored).and_then([&](const Schema* named) {
        return chooseReading(type, *named, purpose);
      });
  return decoders_.emplace(key, decoderOf(type, stored, purpose, reading)).first->second;
}

void CheckContext::add(StoreProblem problem) {
  if (options_.accept && options_.accept(problem)) {
    ++report.acceptedCount;
    return;
  }
  ++report.problemCount;
  if (report.problems.size() == mostListed) return;
  unsigned& alike = listed_[{problem.kind, problem.part, problem.type, problem.step}];
  if (alike == mostListedAlike) return;
  ++alike;
  if (problem.reason.size() > longestReason) {
    problem.reason = problem.reason.substr(0, longestReason) + "...";
  }
  report.problems.push_back(std::move(problem));
}

void CheckContext::showProgress() const {
  if (options_.progress) options_.progress(report);
}

}  // namespace perdure::detail
