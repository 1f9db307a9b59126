#include "simulation/workflow_program.hpp"

#include <array>
#include <random>

namespace perdure::simulated::flows {
namespace {

class ProgramMaker {
 public:
  ProgramMaker(std::uint64_t seed, const ProgramShape& shape) : random_(seed), shape_(shape) {}

  Program program() {
    Program made{sequence(5, 2)};
    if (below(5) == 0) made.rounds += 1 + below(2);
    return made;
  }

 private:
  using Kind = Operation::Kind;
  using Undo = Operation::Undo;

  std::uint64_t below(std::uint64_t bound) { return random_() % bound; }
  Duration length() { return shape_.pace * static_cast<std::int64_t>(1 + below(16)) / 8; }

  std::vector<Operation> sequence(std::uint64_t longest, int nesting) {
    std::vector<Operation> operations(1 + below(longest));
    for (Operation& each : operations) each = operation(kind(nesting), nesting);
    return operations;
  }

  Kind kind(int nesting) {
    constexpr std::array kinds{
        Kind::Step,    Kind::Step,           Kind::Step,   Kind::Step,          Kind::Step,
        Kind::Call,    Kind::Call,           Kind::Sleep,  Kind::All,           Kind::Any,
        Kind::Receive, Kind::ReceiveOrSleep, Kind::Child,  Kind::DetachedChild, Kind::Fail,
        Kind::BareAny, Kind::BareAny,        Kind::BareAll};
    const Kind drawn = kinds.at(below(kinds.size()));
    const bool nests = drawn == Kind::All || drawn == Kind::Any;
    const bool begets = drawn == Kind::Child || drawn == Kind::DetachedChild;
    return (nests && nesting == 0) || (begets && shape_.depth == 0) ? Kind::Step : drawn;
  }

  /// A name of its own tells which of them a pause is about.
  Operation bare(std::initializer_list<Kind> kinds) {
    const Kind drawn = std::data(kinds)[below(kinds.size())];
    Operation made = operation(drawn == Kind::Child && shape_.depth == 0 ? Kind::Step : drawn, 0);
    made.bare = true;
    made.name = "bare" + std::to_string(made.number);
    return made;
  }

  Operation operation(Kind chosen, int nesting) {
    Operation made{.kind = chosen, .number = ++numbers_};
    made.name = below(2) == 0 ? "a" : "b";
    made.undoName = shape_.distinctUndoNames ? "undo" + std::to_string(made.number) : made.name;
    made.undo = static_cast<Undo>(below(made.kind == Kind::Step ? 4 : 3));
    made.options.maxAttempts = below(4) == 0 ? static_cast<int>(1 + below(3)) : 0;
    if (below(4) == 0) made.options.timeout = length();
    made.options.retryAfter = length();
    made.options.maxRetryAfter = 2 * made.options.retryAfter;
    made.refused = below(8) == 0;
    made.fatal = below(2) == 0;
    made.length = length();
    made.seed = random_();
    if (made.kind == Kind::All || made.kind == Kind::Any) {
      made.branches.resize(made.kind == Kind::All ? 2 + below(2) : 2);
      for (std::vector<Operation>& branch : made.branches) branch = sequence(3, nesting - 1);
    }
    if (made.kind == Kind::BareAny || made.kind == Kind::BareAll) {
      // In an all, a signal may wait for the other while another branch gets a later one.
      const Kind waiting = made.kind == Kind::BareAny ? Kind::Receive : Kind::Sleep;
      made.branches.push_back({bare({Kind::Step, Kind::Step, Kind::Call, Kind::Child})});
      made.branches.push_back({bare({Kind::Sleep, waiting, Kind::Step, Kind::Child})});
    }
    return made;
  }

  std::mt19937_64 random_;
  const ProgramShape& shape_;
  std::uint32_t numbers_ = 0;
};

}  // namespace

Program makeProgram(std::uint64_t seed, const ProgramShape& shape) {
  return ProgramMaker(seed, shape).program();
}

}  // namespace perdure::simulated::flows
