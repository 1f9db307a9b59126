// Runs a workflow's code against its history.
//
// A replay has to bring the code to the very state that it was in, though its branches ran side by
// side. So the code only ever moves when it is given one of the history's inputs, such as an
// outcome, and then runs until every strand waits again. The first run goes the same way: the actor
// stores an input, and `catchUp` hands it over. This class has no clock and does no I/O. It lists
// what the code has newly asked for, and the actor does it.
//
// A wait finds its step by its branch, name and occurrence. An outcome that no wait asks for when
// its turn comes means that the code has changed, as does an open step that has no wait at the end.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "perdure/workflow/detail/definition.hpp"
#include "perdure/workflow/detail/history.hpp"

namespace perdure::workflow_detail {

/// Why the code cannot go on from its history.
struct Defect {
  /// The name of the step, if one is to blame.
  std::string step;
  std::string reason;
};

/// Replays `history`, of a run that is open or has ended, against the code in `definition`. It runs
/// no step, writes nothing and needs no scheduler; the workflow's constructor and `run` are all the
/// user's code that it calls. Empty if they match, or if the run has never started.
/// `hostWorkflow` has `checkStore` call it for each run, and `RunRef::check` calls it for one.
std::optional<Defect> replay(const Definition& definition, std::string_view id,
                             const History& history);

/// A first-in, first-out queue that allocates only while it grows.
template <class T>
class WorkQueue {
 public:
  bool empty() const { return next_ == items_.size(); }
  void push(T item) { items_.push_back(std::move(item)); }
  const T& front() const { return items_[next_]; }
  T pop() {
    T item = std::move(items_[next_++]);
    if (empty()) {
      items_.clear();
      next_ = 0;
    }
    return item;
  }

 private:
  std::vector<T, PoolAllocator<T>> items_;
  std::size_t next_ = 0;
};

class Execution : public Pooled {
 public:
  /// How the code and its compensations have ended.
  struct Ending {
    /// Running if it continues as new.
    RunState state;
    /// The value, the error, or the next input.
    Result<AnyValue> result;
  };

  /// Both outlive it, and the history is not begun anew meanwhile.
  Execution(const Definition& definition, std::string_view id, const History& history);
  Execution(const Execution&) = delete;
  Execution& operator=(const Execution&) = delete;
  ~Execution();

  /// Gives the code every input that it has not had.
  void catchUp();
  /// Once this is set, the code goes no further.
  const std::optional<Defect>& defect() const { return defect_; }
  /// Whether the code has failed or was cancelled, and has ended.
  bool compensates() const { return ending_ && !ending_->result; }
  const Ending* ending() const {
    return !ending_ || compensating_ != nullptr ? nullptr : &*ending_;
  }

  /// The waits that have no step yet. The actor stores a Began for the first, and calls `begun`.
  WorkQueue<Wait*> fresh;
  void begun(std::uint32_t step);
  /// The steps whose waits have been cancelled. They may have ended since.
  WorkQueue<std::uint32_t> cancelled;
  /// The names for which `patched` has newly given true.
  WorkQueue<std::string> newPatches;
  /// What the code has done since the last that the history knows of.
  WorkQueue<Noted> newNotes;
  /// The steps that have taken a signal, or had an effect that nothing undoes, and whose outcomes
  /// the code will never get.
  WorkQueue<std::uint32_t> unseen;
  /// Whether a signal of that type is with an `any` that has not returned. No later one may
  /// be received until it has.
  bool mayGiveBack(std::string_view signal) const;

  /// Null unless the code awaits that step.
  Wait* waitOf(std::uint32_t step) const { return step < waits_.size() ? waits_[step] : nullptr; }
  Digest keyFor(const Wait& wait) const;

  // For the code, through WorkflowBase and the awaiters.
  static Execution& underConstruction();
  const std::string& id() const { return id_; }
  Timestamp now() const { return now_; }
  std::uint64_t random();
  bool patched(std::string_view name);
  void addCompensation(WaitPtr compensation, std::string_view covered,
                       std::span<const std::byte> captures);
  tl::unexpected<Error> continueAsNew(AnyValue input);
  void await(Wait& wait);
  void await(Group& group);
  /// The running strand goes on at once, in its innermost Flow.
  void goOn() { goesOn_ = true; }
  void strandEnded(Strand& strand, const FlowPromiseBase& flow);
  /// `flow`, which is the library's, ends with outcomes that it holds.
  void handOver(Strand& strand, const FlowPromiseBase& flow);

 private:
  using StepId = std::tuple<std::string_view, std::string_view, std::uint32_t, StepKind, bool>;

  static void checkName(std::string_view name);
  void start();
  void give(const Input& input);
  void giveOutcome(const Step& step);
  void checkOpenSteps();
  void mismatch(const Step& step);
  void runStrands();
  Strand& runningStrand(const char* call) const;
  Branch::Uses& name(Wait& wait, Branch& branch);
  void open(Wait& wait);
  void cancel(Strand& strand);
  void checkCovers();
  void conclude();
  void compensateNext();
  void compensated(const Wait& compensation);
  /// The end, if it has run.
  std::vector<WaitPtr>::iterator findCompensation(std::uint64_t ordinal);
  bool refersToLocal(std::span<const std::byte> captures) const;

  // execution_groups.cpp.
  void stake(Strand& strand, const Wait& wait, const Step& step);
  static std::size_t winnerOf(const Group& group);
  void closeGroup(Group& group);
  void dropOutcomes(Stakes& stakes);
  void undoNext(Group& group);

  // execution_changes.cpp.
  void noteCompensation(const Wait& compensation, std::string_view covered);
  void noteBranch(const std::string& path, const FlowPromiseBase& flow);
  void closeNote();
  void compareNote(const Noted& stored);
  void checkBranches();

  const Definition& definition_;
  const History& history_;
  const std::string id_;
  Digest root_;
  Timestamp now_;
  std::size_t given_ = 0;
  /// The old code is known to have run on after this many inputs, the start counted as one.
  std::size_t replayedBefore_ = 0;

  /// Only during the replay: the steps that the history had, by what identifies them.
  std::map<StepId, std::uint32_t> stored_;
  std::vector<Wait*, PoolAllocator<Wait*>> waits_;
  std::map<std::string, bool, std::less<>> patches_;

  /// Of the code since it was last given something.
  Noted note_;
  /// Only during the replay: the next stored note, the branches so far, and the first difference.
  std::size_t notesCompared_ = 0;
  struct BranchPrint {
    std::string path;
    std::uint64_t place, fingerprint;
  };
  std::vector<BranchPrint> replayedBranches_;
  std::optional<Defect> difference_;

  // The code's frames go first, and then the object that they refer to.
  std::unique_ptr<WorkflowBase> workflow_;
  std::vector<WaitPtr> compensations_;
  std::uint64_t lastOrdinal_ = 0;
  /// Each `any` that has a first, and has not returned.
  std::vector<const Group*> undecided_;
  /// Those that were registered since the code was last given something, and lack their step.
  struct LooseCover {
    const Wait* compensation;
    const Strand* registeredBy;
    std::string step;
  };
  std::vector<LooseCover> looseCovers_;
  const Wait* compensating_ = nullptr;
  Branch mainBranch_;
  Strand main_;
  std::optional<Flow<Result<AnyValue>>> flow_;

  WorkQueue<Strand*> ready_;
  Strand* running_ = nullptr;
  const void* stackTop_ = nullptr;
  bool goesOn_ = false;

  std::optional<AnyValue> nextInput_;
  /// What `run` threw. A cancel makes an ending of it.
  std::optional<std::string> thrown_;
  std::optional<Ending> ending_;
  std::optional<Defect> defect_;
};

}  // namespace perdure::workflow_detail
