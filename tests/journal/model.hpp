// What a journal should hold, kept in plain containers, and random changes to it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "journal/rig.hpp"

namespace perdure::test {

/// Everything that a journal can be asked, as text, by the name of the question.
using Answers = std::map<std::string, Result<std::string>>;

/// Asks in pages and chunks of random sizes.
Answers askEverything(Rig& rig, Random& random);
/// The first answer of `got` that is not as `expected`; empty if there is none.
std::string firstDifference(const Answers& got, const Answers& expected);

class Model {
 public:
  /// A deletion, or a snapshot if it has a payload.
  struct Errand {
    std::string key;
    std::uint64_t number = 0;
    std::optional<std::string> payload;
  };

  /// Writes that follow on from this model, and from each other.
  std::shared_ptr<WriteBatch> randomBatch(Random& random, std::uint64_t epoch) const;
  std::optional<Errand> randomErrand(Random& random) const;
  static Task<Result<void>> start(Journal& journal, std::uint64_t epoch, const Errand& errand);

  /// False, changing nothing, if the write does not follow on.
  bool apply(const WriteBatch& batch, const AtomicWrite& write);
  void apply(const WriteBatch& batch);
  void apply(const Errand& errand);

  Answers answers() const;

 private:
  struct Record {
    Timestamp time;
    std::string payload;
  };
  struct Actor {
    PerStream<std::vector<Record>> records;
    PerStream<std::uint64_t> trimmed;
    Timestamp wake = never;
    std::map<std::uint64_t, std::string> snapshots;

    PerStream<std::uint64_t> last() const { return {records.events.size(), records.ledger.size()}; }
  };

  std::map<std::string, Actor> actors_;
  std::map<std::string, std::vector<std::pair<std::string, std::uint64_t>>> tags_;
};

/// Makes `steps` random changes, one after another, and calls `stored` after each.
void runWorkload(Rig& rig, Model& model, Random& random, int steps,
                 const std::function<void()>& stored = {});

}  // namespace perdure::test
