// The tables of the decisions in delivery/detail/exactly_once.hpp. Every combination of facts must
// match exactly one row, so a table can neither miss a case nor contradict itself.
#include "perdure/delivery/detail/exactly_once.hpp"

#include <string>
#include <string_view>
#include <vector>

#include "support/catch.hpp"

namespace perdure::detail {
namespace {

/// Each word of `facts` lists the letters that its column may have, or is "*" for any.
template <class Outcome>
struct TableRow {
  std::string_view facts;
  Outcome outcome;

  bool matches(std::string_view letters) const {
    std::string_view rest = facts;
    for (const char letter : letters) {
      rest.remove_prefix(rest.find_first_not_of(' '));
      const std::string_view word = rest.substr(0, rest.find(' '));
      rest.remove_prefix(word.size());
      if (word != "*" && word.find(letter) == std::string_view::npos) return false;
    }
    return true;
  }
};

template <class Outcome, class Decide>
void checkTable(const std::vector<std::string_view>& columns,
                const std::vector<TableRow<Outcome>>& rows, Decide decideFor) {
  std::vector<std::string> cases{""};
  for (const std::string_view column : columns) {
    std::vector<std::string> longer;
    for (const std::string& start : cases) {
      for (const char letter : column) longer.push_back(start + letter);
    }
    cases = std::move(longer);
  }
  for (const std::string& letters : cases) {
    CAPTURE(letters);
    int matched = 0;
    for (const TableRow<Outcome>& row : rows) {
      if (!row.matches(letters)) continue;
      ++matched;
      CHECK((decideFor(letters) == row.outcome));
    }
    CHECK(matched == 1);
  }
}

std::optional<Verdict> verdictNamed(char letter) {
  if (letter == '-') return std::nullopt;
  if (letter == 'c') return Verdict::Confirmed;
  return letter == 'r' ? Verdict::Rejected : Verdict::PartlyDone;
}

TEST_CASE("what becomes of a transmission that leaves the mailbox") {
  // Fenced; in progress; consumed before as confirmed, rejected or partly done; predecessor
  // missing.
  checkTable<std::optional<Verdict>>(  //
      {"yn", "yn", "-crp", "yn"},
      {{"n n - n", std::nullopt},
       {"n n - y", Verdict::Deferred},
       {"n n c *", Verdict::Confirmed},
       {"n n r *", Verdict::Rejected},
       {"n n p *", Verdict::PartlyDone},
       {"n y * *", Verdict::InProgress},
       {"y * * *", Verdict::Failed}},
      [](std::string_view is) {
        return decide(Arrived{is[0] == 'y', is[1] == 'y', verdictNamed(is[2]), is[3] == 'y'});
      });
}

TEST_CASE("what a write is to its message") {
  // A delivery or an ask; an earlier effect since the last wait or before one; verdict fixed;
  // empty; keepPending; mayBeLost; reject.
  checkTable<WriteRole>(  //
      {"da", "-sb", "yn", "yn", "yn", "yn", "yn"},
      {{"a * * y * * n", WriteRole::None},
       {"d * * y y * n", WriteRole::None},
       {"* - * n y * n", WriteRole::Aside},
       {"* - * n n * n", WriteRole::Effect},
       {"d - * y n * n", WriteRole::Effect},
       {"* - * * * * y", WriteRole::Effect},
       {"* s * n * * n", WriteRole::PartOfEffect},
       {"d s * y n * n", WriteRole::PartOfEffect},
       {"* s * * * * y", WriteRole::PartOfEffect},
       {"d b * y n * n", WriteRole::Aside},
       {"* b * n * y n", WriteRole::Aside},
       {"a b n n * n n", WriteRole::Aside},
       {"a b y n * n n", WriteRole::TooLate},
       {"d b * n * n n", WriteRole::TooLate},
       {"* b * * * * y", WriteRole::TooLate}},
      [](std::string_view is) {
        using Earlier = Wrote::EarlierEffect;
        const Earlier earlier = is[1] == '-'   ? Earlier::None
                                : is[1] == 's' ? Earlier::SinceLastWait
                                               : Earlier::BeforeAWait;
        return decide(Wrote{is[0] == 'd', earlier, is[2] == 'y', is[3] == 'y', is[4] == 'y',
                            is[5] == 'y', is[6] == 'y'});
      });
}

TEST_CASE("which writes an answer through a Responder may claim") {
  // Names a Responder; empty; keepPending; mayBeLost.
  checkTable<bool>(  //
      {"yn", "yn", "yn", "yn"},
      {{"n n n n", true},
       {"n n n y", false},
       {"n n y *", false},
       {"n y * *", false},
       {"y * * *", false}},
      [](std::string_view is) {
        return decide(WroteBesideResponder{is[0] == 'y', is[1] == 'y', is[2] == 'y', is[3] == 'y'});
      });
}

TEST_CASE("what an answer through a Responder makes of its task's write") {
  // A delivery or an ask; by a handler, a worker or another task; a write since the last wait or
  // before one; an effect with that write or apart from it; a rejection; able to store.
  checkTable<Claim>(  //
      {"da", "hwo", "-sb", "-wa", "yn", "yn"},
      {{"* *  -  * * *", Claim::None},
       {"* *  sb w * *", Claim::None},
       {"* ho sb a * *", Claim::None},
       {"a w  sb a * *", Claim::None},
       {"d w  sb a * *", Claim::BesideEffect},
       {"* h  sb - y *", Claim::None},
       {"a h  sb - n *", Claim::Effect},
       {"a wo sb - * *", Claim::Effect},
       {"d h  sb - n n", Claim::Effect},
       {"d wo sb - * n", Claim::Effect},
       {"d h  s  - n y", Claim::EffectWithReceipt},
       {"d wo s  - * y", Claim::EffectWithReceipt},
       {"d h  b  - n y", Claim::EffectBeforeReceipt},
       {"d wo b  - * y", Claim::EffectBeforeReceipt}},
      [](std::string_view is) {
        using By = Responded::By;
        using Write = Responded::Write;
        using Effect = Responded::Effect;
        const By by = is[1] == 'h' ? By::Handler : is[1] == 'w' ? By::Worker : By::OtherTask;
        const Write write = is[2] == '-'   ? Write::None
                            : is[2] == 's' ? Write::SinceLastWait
                                           : Write::BeforeAWait;
        const Effect effect = is[3] == '-'   ? Effect::None
                              : is[3] == 'w' ? Effect::WithTheWrite
                                             : Effect::Apart;
        return decide(Responded{is[0] == 'd', by, write, effect, is[4] == 'y', is[5] == 'y'});
      });
}

TEST_CASE("the verdict when a handler ends") {
  using Action = Conclusion::Action;
  // Success, rejection or another error; consumed by a write; fixed as rejected or partly done; cut
  // short; able to store; the handler is onRejected.
  checkTable<Conclusion>(  //
      {"sre", "yn", "-rp", "yn", "yn", "yn"},
      {{"s  n * * y *", {Verdict::Confirmed, Action::Consume}},
       {"r  n * * y n", {Verdict::Rejected, Action::Consume}},
       {"r  n * * y y", {Verdict::Failed, Action::Retry}},
       {"e  n * * y *", {Verdict::Failed, Action::Retry}},
       {"*  n * * n *", {Verdict::Failed, Action::None}},
       {"s  y - * * *", {Verdict::Confirmed, Action::None}},
       {"re y - y * *", {Verdict::Confirmed, Action::None}},
       {"re y - n * *", {Verdict::PartlyDone, Action::RecordPartlyDone}},
       {"*  y r * * *", {Verdict::Rejected, Action::None}},
       {"*  y p * * *", {Verdict::PartlyDone, Action::None}}},
      [](std::string_view is) {
        const Ended::Answer answer = is[0] == 's'   ? Ended::Answer::Success
                                     : is[0] == 'r' ? Ended::Answer::Rejection
                                                    : Ended::Answer::OtherError;
        return decide(Ended{answer, is[1] == 'y', verdictNamed(is[2]), is[3] == 'y', is[4] == 'y',
                            is[5] == 'y'});
      });
}

}  // namespace
}  // namespace perdure::detail
