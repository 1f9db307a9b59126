// Notices the changes of the code that leave its waits as they were.
//
// Between two inputs the code may register compensations, draw random numbers and begin branches.
// The first run stores that as a Noted, if there is any, and a replay compares what it does itself.
#include <fmt/format.h>

#include <map>
#include <set>
#include <utility>

#include "perdure/workflow/detail/execution.hpp"

namespace perdure::workflow_detail {
namespace {

// These keep a note small, whatever the code does.
constexpr std::size_t notedNameBytes = 200;
constexpr std::size_t notedFingerprints = 300'000;

constexpr std::string_view noMatch = "the code no longer matches the history";

}  // namespace

void Execution::noteCompensation(const Wait& compensation, std::string_view covered) {
  for (const std::string_view part :
       {std::string_view(compensation.branch), std::string_view(compensation.name), covered}) {
    note_.compensations = mixed(note_.compensations, part);
  }
  note_.compensations = mixed(note_.compensations, static_cast<std::uint64_t>(compensation.kind));
  if (note_.names.size() >= notedNameBytes) return;
  note_.names.append(note_.names.empty() ? "'" : ", '").append(compensation.name).append("'");
  if (!covered.empty()) note_.names.append(" covering '").append(covered).append("'");
}

void Execution::noteBranch(const std::string& path, const FlowPromiseBase& flow) {
  if (note_.branches.size() >= notedFingerprints) return;
  // Each by itself, so that a swap still shows if the function is renamed or gains an argument.
  std::uint64_t aspect = 0;
  for (const std::uint64_t value : {mixed(0, flow.function), flow.firstArgument, flow.arguments}) {
    ++aspect;
    if (value == 0) continue;
    const auto& [place, fingerprint] =
        note_.branches.emplace_back(mixed(aspect, path), mixed(mixed(0, aspect), value));
    if (given_ < replayedBefore_) replayedBranches_.push_back({path, place, fingerprint});
  }
}

void Execution::closeNote() {
  const bool isEmpty = note_.names.empty() && note_.draws == 0 && note_.branches.empty();
  note_.inputs = static_cast<std::uint32_t>(given_);
  if (given_ >= replayedBefore_) {
    if (!isEmpty) newNotes.push(std::exchange(note_, {}));
    return;
  }
  const std::vector<Noted>& notes = history_.notes;
  if (notesCompared_ < notes.size() && notes[notesCompared_].inputs == given_) {
    compareNote(notes[notesCompared_++]);
  } else if (!isEmpty) {
    compareNote({});
  }
  note_ = {};
}

void Execution::compareNote(const Noted& stored) {
  if (difference_ || (stored.compensations == note_.compensations && stored.draws == note_.draws)) {
    return;
  }
  const Input* last = given_ != 0 ? &history_.inputs[given_ - 1] : nullptr;
  const Step* step =
      last != nullptr && last->type == Input::Type::Outcome ? &history_.steps[last->step] : nullptr;
  const auto registered = [](const Noted& note) {
    return note.names.empty() ? "no compensation" : "compensation " + note.names;
  };
  const std::string what =
      stored.compensations != note_.compensations
          ? fmt::format("registered {}, and the code registers {}", registered(stored),
                        registered(note_))
          : fmt::format("called random() {} times, and the code calls it {} times", stored.draws,
                        note_.draws);
  difference_ = Defect{step != nullptr ? step->name : std::string(),
                       fmt::format("{}: after {} the run {}", noMatch,
                                   step != nullptr ? step->describe() : "its start", what)};
}

// A function may be renamed, and its arguments may be settings. So only a fingerprint that has left
// one place and turns up at another counts.
void Execution::checkBranches() {
  if (replayedBranches_.empty()) return;
  std::map<std::uint64_t, std::uint64_t> stored;
  for (const Noted& note : history_.notes) {
    stored.insert(note.branches.begin(), note.branches.end());
  }
  auto changed = std::exchange(replayedBranches_, {});
  std::erase_if(changed, [&](const auto& branch) {
    const auto found = stored.find(branch.place);
    if (found == stored.end() || found->second != branch.fingerprint) return false;
    stored.erase(found);
    return true;
  });
  std::set<std::uint64_t> displaced;
  for (const auto& [place, fingerprint] : stored) displaced.insert(fingerprint);
  for (const auto& [path, place, fingerprint] : changed) {
    if (!displaced.contains(fingerprint)) continue;
    defect_ = Defect{{},
                     fmt::format("{}: its branch {} had another place in all or any, and would "
                                 "get the outcomes of the one that was there",
                                 noMatch, path)};
    return;
  }
}

}  // namespace perdure::workflow_detail
