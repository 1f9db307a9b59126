// Random programs for the workload "workflows" to interpret.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "perdure/workflow/options.hpp"

namespace perdure::simulated::flows {

struct Operation {
  enum class Kind : std::uint8_t {
    Step,
    Call,
    Sleep,
    Receive,
    /// `any` of a receive and a sleep, with no Flow of the program's around them.
    ReceiveOrSleep,
    All,
    Any,
    /// `any` and `all` of two operations, again with no Flow around them. The first is a step, a
    /// call or a child.
    BareAny,
    BareAll,
    Child,
    DetachedChild,
    Fail,
  };
  enum class Undo : std::uint8_t { None, Step, Call, CoveringStep };

  Kind kind = Kind::Step;
  /// Unique in its program.
  std::uint32_t number = 0;
  /// Often shared with others, so that only its branch and occurrence tell them apart.
  std::string name{}, undoName{};
  Undo undo = Undo::None;
  StepOptions options{};
  /// The provider, or the actor that is called, says no.
  bool refused = false;
  /// It is one of those of a BareAny or a BareAll.
  bool bare = false;
  /// An error from it ends its branch.
  bool fatal = false;
  Duration length{};
  /// Chooses the actor of a call, or the program and the node of a child.
  std::uint64_t seed = 0;
  std::vector<std::vector<Operation>> branches{};
};

/// A run does its `operations` `rounds` times, and continues as new with the same input in between.
struct Program {
  std::vector<Operation> operations;
  std::uint32_t rounds = 1;
};

struct ProgramShape {
  /// About how long sleeps and attempts take.
  Duration pace{};
  /// Levels of children below it.
  std::uint32_t depth = 0;
  /// No two compensations have one name. A restored run may take another path, and would otherwise
  /// rightly give the same key to another of them.
  bool distinctUndoNames = false;
};

Program makeProgram(std::uint64_t seed, const ProgramShape& shape);

}  // namespace perdure::simulated::flows
