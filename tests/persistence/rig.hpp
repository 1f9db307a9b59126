// Two actors that do as a test tells them, and a node for them to live on.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <perdure/perdure.hpp>
#include <perdure/testkit/simulation.hpp>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test {

using namespace std::chrono_literals;

using Lines = std::vector<std::string>;
using Done = Task<Result<void>>;
/// A witness's answer. Nothing means that it never gives one.
using Verdict = std::optional<Result<void>>;

/// A word that starts with '#' is tagged with its first two characters.
struct Said {
  std::string word;
  Lines tags() const { return word.starts_with('#') ? Lines{word.substr(0, 2)} : Lines(); }
  PERDURE_RECORD("test.said", word);
};

/// All that was said, with spaces between.
struct Story {
  using Events = perdure::Events<Said>;
  std::string words;
  void apply(const Said& event);
  PERDURE_RECORD("test.story", words);

  /// Applying this word throws.
  static inline std::string poison;
  static inline std::size_t applied = 0;
};

inline Event<Said> said(std::string word) { return event<Said>(std::move(word)); }

class Puppet;
/// A coroutine must not capture, so scripts are plain functions and reach all else by the puppet.
using Script = Done (*)(Puppet&, std::string word);

struct Say {
  std::string word;
  PERDURE_RECORD("test.say", word);
};
struct Run {
  Script script = nullptr;
  std::string word;
};
struct Recite {
  using Reply = std::string;
};
/// Answered through a Responder, after a `persistAsync` that is not awaited.
struct SayAndRespond {
  std::string word;
};

/// Answered by the stage's `onAnswer`.
struct Answer {
  std::string word;
  PERDURE_RECORD("test.answer", word);
};

/// How the actors behave, and what they saw. It outlasts crashes.
struct Stage {
  PersistenceOptions options;
  /// Unless set, a puppet persists the word.
  Script onSay = nullptr;
  Script onStart = nullptr;
  Done (*onRejected)(Puppet&, Unconfirmed) = nullptr;
  Done (*onUnconfirmed)(Puppet&, Unconfirmed) = nullptr;
  Done (*onHeld)(Puppet&, Unconfirmed) = nullptr;
  Task<void> (*onAnswer)(Puppet&, std::string word, Responder<void>) = nullptr;
  /// Unless set, a witness confirms.
  std::function<Verdict(const std::string& word)> verdict;
  /// Makes the next so many starts of a witness fail.
  int witnessFailures = 0;

  struct Arrival {
    std::string word;
    std::optional<DeliveryId> id;
    Timestamp time;
  };
  /// At any witness.
  std::vector<Arrival> arrivals;
  Lines notes;
  std::map<std::string, int> starts;

  Lines heard() const;
};

/// A plain actor.
class Witness : public Actor<Messages<Say>> {
 public:
  explicit Witness(Stage* stage) : stage_(stage) {}
  Done onStart() override;
  Task<void> handle(Say say, Responder<void> responder);

 private:
  Stage* stage_;
  std::vector<Responder<void>> unanswered_;
};

/// A persistent actor that lends its protected members to scripts.
class Puppet : public PersistentActor<Story, Messages<Say, Run, Recite, SayAndRespond, Answer>> {
 public:
  explicit Puppet(Stage* stage) : stage_(stage) {}

  using PersistentActor::abandonDelivery, PersistentActor::background,
      PersistentActor::deleteEvents, PersistentActor::deliver, PersistentActor::deliveryId,
      PersistentActor::flush, PersistentActor::id, PersistentActor::lastEventNumber,
      PersistentActor::now, PersistentActor::persist, PersistentActor::persistAsync,
      PersistentActor::saveSnapshot, PersistentActor::schedule, PersistentActor::self,
      PersistentActor::sibling, PersistentActor::state, PersistentActor::system,
      PersistentActor::unconfirmedAtMost, PersistentActor::unconfirmedCount,
      PersistentActor::unschedule;
  using PersistentActor::compensateDelivery, PersistentActor::consume, PersistentActor::keepPending,
      PersistentActor::mayBeLost, PersistentActor::reject, PersistentActor::resendDelivery;

  Stage& stage() const { return *stage_; }
  void note(std::string line) const { stage_->notes.push_back(std::move(line)); }
  ActorRef<Witness> witness(std::string_view name = "w") const;
  Record toWitness(std::string word) { return deliver<Say>(witness(), std::move(word)); }
  Record toPuppet(std::string_view name, std::string word) {
    return deliver<Say>(sibling(name), std::move(word));
  }

  PersistenceOptions options() const override { return stage_->options; }
  Done onStart() override;
  Done onRejected(Unconfirmed delivery) override;
  Done onUnconfirmed(Unconfirmed delivery) override;
  Done onHeld(Unconfirmed delivery) override;

  Done handle(Say say);
  Done handle(Run run);
  Task<std::string> handle(Recite);
  Task<void> handle(SayAndRespond say, Responder<void> responder);
  Task<void> handle(Answer request, Responder<void> responder) {
    return stage_->onAnswer(*this, std::move(request.word), std::move(responder));
  }

  /// For scripts that answer later.
  std::vector<Responder<void>> kept;

 private:
  Stage* stage_;
};

inline Done nothingMore() { co_return {}; }

// Scripts that many tests need. The first two note "+word" before the write and "-word" after it.
Done sayHeld(Puppet& self, std::string word);
Done sayAsync(Puppet& self, std::string word);
Done justNote(Puppet& self, std::string word);
Done takeSnapshot(Puppet& self, std::string);
Done deleteUpTo(Puppet& self, std::string number);
/// Each delivers the space-separated words in one write.
Done tellWitness(Puppet& self, std::string words);
Done tellB(Puppet& self, std::string words);
Done tellBAndSettle(Puppet& self, std::string words);

Verdict tryAgain(const std::string& word);
Verdict staySilent(const std::string& word);

Lines split(std::string_view words);
/// The words that start with 'a', then the others, each in their own order.
Lines bySender(const std::string& story);
/// "prefix1 prefix2 ... prefixN".
std::string numbered(std::string_view prefix, std::size_t count);

/// What the two rigs share. Puppets are the entities of kind "puppet", witnesses of "witness".
class Rig {
 public:
  Rig();
  Rig(const Rig&) = delete;
  Rig& operator=(const Rig&) = delete;
  virtual ~Rig() = default;

  Stage stage;
  /// These two take effect at the next restart.
  bool hostWitnesses = true;
  bool hostPuppets = true;

  virtual System& system() = 0;
  virtual void restart() = 0;

  template <class T>
  Result<T> await(Task<Result<T>> task) {
    return simulation_ ? simulation_->blockOn(std::move(task)) : system().blockOn(std::move(task));
  }

  ActorRef<Puppet> puppet(std::string_view name = "a");
  Result<void> run(Script script, std::string word = {}, std::string_view name = "a");
  /// A write for each word; all must succeed.
  void say(std::string_view words, std::string_view name = "a");
  Result<std::string> story(std::string_view name = "a");
  std::uint64_t lastEventNumber(std::string_view name = "a");
  std::size_t unconfirmed(std::string_view name = "a");
  /// Restarts, and gives the number of events that recovering the puppet then applies.
  std::size_t eventsReplayed(std::string_view name = "a");
  /// Whether any line of the log has these words.
  bool logged(std::string_view words) const;

 protected:
  void host(System& system);
  Options logging(Options options);

  // Before the simulation, which may log as it ends.
  mutable std::mutex logMutex_;
  Lines log_;
  std::optional<Simulation> simulation_;

 private:
  std::uint64_t numberNoted(Script script, std::string_view name);
};

class SimRig : public Rig {
 public:
  explicit SimRig(std::uint64_t seed = 1, Options options = {});

  Simulation& simulation() { return *simulation_; }
  Simulation::Node& node() { return *node_; }
  System& system() override { return node_->system(); }
  /// By a crash.
  void restart() override { node_->restart(); }

  /// Long enough for all that is not held up, and shorter than any timer that a test sets.
  void settle() { simulation_->advance(200ms); }
  void advance(Duration duration) { simulation_->advance(duration); }
  void runUntil(const std::function<bool()>& done) { must(simulation_->runUntil(done)); }
  /// Loads the puppet, and then lets no commit finish.
  void holdCommits(std::string_view name = "a");
  void releaseCommits();

  /// Asks, and lets the message go as far as it can.
  Simulation::Pending<void> start(Script script, std::string word = {},
                                  std::string_view name = "a");
  template <class T>
  Simulation::Pending<T> start(Task<Result<T>> task) {
    auto pending = simulation_->launch(std::move(task));
    settle();
    return pending;
  }
  template <class T>
  Result<T> wait(Simulation::Pending<T> pending) {
    return simulation_->wait(std::move(pending));
  }

 private:
  Simulation::Node* node_;
};

/// Real threads, and LMDB in a temporary directory.
class RealRig : public Rig {
 public:
  explicit RealRig(Options settings = {});

  Options options;
  System& system() override { return *system_; }
  /// By an orderly shutdown.
  void restart() override;
  void close() { system_.reset(); }
  /// Closes the journal, and flips a bit wherever it holds these bytes.
  void damage(std::string_view bytes);

 private:
  TempDir directory_;
  std::unique_ptr<System> system_;
};

}  // namespace perdure::test
