#include "perdure/workflow/detail/status.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "perdure/workflow/detail/keys.hpp"

namespace perdure::workflow_detail {
namespace {

// These keep a reply within what a peer can be sent.
constexpr std::size_t stepsInStatus = 500;
constexpr std::size_t valueBytesInStatus = std::size_t{1} << 20U;
constexpr std::size_t messageBytesInStatus = 1024;
constexpr std::size_t bytesInPage = std::size_t{4} << 20U;

StoredError briefly(const StoredError& error) {
  return {Error(error.code, abridged(error.message, messageBytesInStatus)), error.time};
}

/// Without its value, and with its messages cut short.
RunStep summaryOf(const Step& step) {
  RunStep shown{.number = step.number,
                .kind = step.kind,
                .compensates = step.compensates,
                .branch = step.branch,
                .name = step.name,
                .occurrence = step.occurrence,
                .key = toText(step.digest),
                .target = step.target,
                .state = step.state,
                .began = step.began,
                .due = step.due,
                .ended = step.ended,
                .attempts = step.attempts,
                .inDoubt = step.inDoubt,
                .failures = {},
                .error = {},
                .value = {}};
  for (const StoredError& failure : step.failures) shown.failures.push_back(briefly(failure));
  if (step.error) shown.error = briefly(*step.error);
  return shown;
}

AnyValue unlessLarge(const AnyValue& value) {
  return value.size() <= valueBytesInStatus ? value : AnyValue();
}

std::string describeWaiting(const Step& step) {
  std::string text = fmt::format("{} is {}", step.describe(), toString(step.state));
  if (step.failures.empty()) return text;
  return fmt::format("{} after attempt {} failed with {}", text,
                     step.attempts - (step.state == StepState::Running ? 1 : 0),
                     toString(step.failures.back().error()));
}

}  // namespace

std::string abridged(std::string_view text, std::size_t limit) {
  if (text.size() <= limit) return std::string(text);
  std::size_t size = limit - 3;
  // Not within a character of UTF-8.
  for (int back = 0; back < 3 && (static_cast<unsigned char>(text[size]) & 0xC0U) == 0x80; ++back) {
    --size;
  }
  return std::string(text.substr(0, size)) + "...";
}

std::string_view troubleOf(const History& history) {
  if (history.pause) return history.pause->reason;
  if (history.ended && history.ended->outcome.error) return history.ended->outcome.error->message;
  return {};
}

std::string nearsLimit(const History& history, const WorkflowOptions& options, double share) {
  const auto reaches = [share](std::size_t used, std::size_t limit) {
    return static_cast<double>(used) >= share * static_cast<double>(limit);
  };
  if (reaches(history.entries, options.maxHistoryEntries)) {
    return fmt::format(
        "its history has {} entries, and the limit is {}: use continueAsNew, or raise "
        "maxHistoryEntries",
        history.entries, options.maxHistoryEntries);
  }
  if (!reaches(history.bytes, options.maxHistoryBytes)) return {};
  return fmt::format(
      "its history takes {} bytes, and the limit is {}: use continueAsNew, or raise "
      "maxHistoryBytes",
      history.bytes, options.maxHistoryBytes);
}

// An index has an order of its own for kinds, so the key has the kind too, as far as there is room
// beside the longest kind and id.
std::string stuckKey(Timestamp since, std::string_view kind) {
  const auto ordered = static_cast<std::uint64_t>(since.time_since_epoch().count()) ^ (1ULL << 63U);
  return fmt::format("{:016x}{}", ordered, kind.substr(0, 80));
}

std::optional<StuckRun> stuckRunOf(const History& history) {
  if (!history.troubleSince) return std::nullopt;
  StuckRun run;
  run.since = *history.troubleSince;
  run.paused = history.pause.has_value();
  if (history.pause) {
    run.step = abridged(history.pause->step, maxStepNameSize);
    run.reason = abridged(history.pause->reason, maxListedReasonSize);
  }
  for (const std::uint32_t number : history.failing) {
    const Step& step = history.steps[number];
    if (run.paused && step.name != run.step) continue;
    const bool attempting = step.kind == StepKind::Step && step.state == StepState::Running;
    run.attempts = step.attempts - (attempting ? 1 : 0);
    if (run.paused) break;
    run.step = step.name;
    run.reason = abridged(toString(step.failures.back().error()), maxListedReasonSize);
    run.nextTry = step.due;
    break;
  }
  return run;
}

RunStatus statusOf(const History& history, const Host& host) {
  RunStatus status = statusOf(history);
  if (!history.ended) status.warning = nearsLimit(history, host.options, warningShare);
  for (const auto& [name, type] : host.definition.signals) {
    status.signalTypes.push_back(type.blank());
  }
  return status;
}

RunStatus statusOf(const History& history) {
  RunStatus status;
  status.state = history.state();
  status.reason = abridged(troubleOf(history), 4 * messageBytesInStatus);
  for (const Step& step : history.steps) {
    if (history.steps.size() - step.number <= stepsInStatus)
      status.steps.push_back(summaryOf(step));
    if (history.ended || !step.isOpen() || status.waits.size() == stepsInStatus) continue;
    status.waits.push_back(summaryOf(step));
    if (status.reason.empty()) status.reason = describeWaiting(step);
  }
  status.stepCount = static_cast<std::uint32_t>(history.steps.size());
  status.input = unlessLarge(history.started->input);
  status.started = history.started->time;
  status.generation = history.started->generation;
  if (const std::optional<Ended>& ended = history.ended) {
    status.ended = ended->time;
    status.result = unlessLarge(ended->outcome.value);
    if (ended->outcome.error) status.error = briefly(*ended->outcome.error);
  }
  status.cancelRequested = history.cancelRequested;
  status.pendingSignals = history.signalCount;
  for (const Parent& parent : history.parents) {
    status.parents.push_back(addressOf(parent.run).value_or(std::string()));
  }
  if (!history.forks.empty()) status.forkedFrom = history.forks.back().from;
  status.historyEntries = history.entries;
  status.historyBytes = history.bytes;
  return status;
}

std::vector<RunStep> stepsOf(const History& history, std::uint32_t first, std::size_t limit) {
  std::vector<RunStep> page;
  std::size_t bytes = 0;
  for (std::size_t number = first; number < history.steps.size() && page.size() < limit; ++number) {
    const Step& step = history.steps[number];
    bytes += step.value.size() + (step.failures.size() + 1) * messageBytesInStatus;
    if (bytes > bytesInPage && !page.empty()) break;
    page.emplace_back(summaryOf(step)).value = step.value;
  }
  return page;
}

Result<Copy> copyFor(const Fork& fork, std::string_view id, const History& history) {
  const auto from = std::ranges::find_if(history.steps, [&](const Step& step) {
    return fork.name.empty() ? step.number == fork.number : step.name == fork.name;
  });
  if (from == history.steps.end()) {
    return fail(ErrorCode::NotFound, fork.name.empty()
                                         ? fmt::format("it has no step number {}", fork.number)
                                         : fmt::format("it has no step '{}'", fork.name));
  }
  const auto tooLate = [&] {
    return fail(ErrorCode::Invalid,
                fmt::format("it had failed, was cancelled or had lost a branch before {}",
                            from->describe()));
  };
  if (from->compensates) return tooLate();

  Copy copy{*history.started, {}, {}, std::string(id), from->number, {}, {}};
  std::uint32_t copied = 0;
  for (const Input& input : std::span(history.inputs).first(from->inputsBefore)) {
    if (input.type == Input::Type::Cancel) return tooLate();
    if (input.type == Input::Type::Fork) {
      copy.inputs.emplace_back(history.forks[input.step]);
      continue;
    }
    const Step& step = history.steps[input.step];
    if (step.kind == StepKind::Receive && step.dismissed) copy.returned.push_back(copied);
    Outcome outcome(step.value);
    outcome.error = step.error;
    copy.inputs.emplace_back(
        std::in_place_type<Copy::Step>,
        Began{step.began, step.kind, step.compensates, step.branch, step.name, step.occurrence,
              step.digest, step.target, StepState::Waiting, std::nullopt, std::nullopt},
        Finished{input.time, copied++, std::move(outcome), step.state == StepState::Withdrawn,
                 false});
  }
  for (const auto& [name, inputsBefore] : history.patches) {
    if (inputsBefore <= from->inputsBefore) copy.patches.push_back(name);
  }
  // What follows the last copied outcome is the fork's own, and so may be other code.
  for (const Noted& note : history.notes) {
    if (note.inputs < from->inputsBefore) copy.notes.push_back(note);
  }
  return copy;
}

}  // namespace perdure::workflow_detail
