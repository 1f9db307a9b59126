// What an operator sees of deliveries that are stuck, and decides on them.
#include "perdure/workflow/workflow.hpp"
#include "simulation/inspection_rig.hpp"

namespace perdure::simulated::inspected {
namespace {

TEST_CASE_METHOD(
    Office, "inspection: the oldest of a lane that fails is listed, and can be retried at once") {
  script.redeliverAfter = 50s;
  script.handling[1] = Flaw::Errs;
  add("a");
  post("ann", {"desk", "bob", 1, 3});
  post("ann", {"desk", "cat", 4, 6});
  simulation.advance(100ms);
  const Stuck oldest = only();
  CHECK(oldest.trouble == Trouble::Retrying);
  CHECK(oldest.reason == "out of ink");
  CHECK(oldest.destination == Place{"", "desk", "bob"});
  CHECK(oldest.count == 2);
  CHECK(oldest.attempts == 1);
  CHECK(oldest.nextTry > oldest.since + 49s);
  const ActorView sender = view("ann");
  REQUIRE(sender.deliveries.size() == 3);
  CHECK(sender.deliveries[0].id == oldest.item.part);
  CHECK(must(sender.deliveries[2].message.as<Note>()).number == 3);
  CHECK(failsWith(choose(oldest.item, Decision::Resend), ErrorCode::Invalid));

  script.handling.clear();
  must(run(retryNow(system(), oldest.item)));
  simulation.advance(100ms);
  CHECK(notesOf("bob").kept == std::vector{1, 2, 3});
  CHECK(stuck().items.empty());
}

TEST_CASE_METHOD(Office, "inspection: a backlog that moves is not stuck, and one that stands is") {
  script.redeliverAfter = 50s;
  script.others = Flaw::Dawdles;
  script.handling[20] = Flaw::Hangs;
  add("a");
  post("ann", {"desk", "bob", 1, 21});
  simulation.advance(18s);
  CHECK(stuck().items.empty());
  simulation.advance(14s);
  const Stuck standing = only();
  CHECK(standing.trouble == Trouble::Overdue);
  CHECK(standing.count == 1);
  CHECK(failsWith(choose(standing.item, Decision::Compensate), ErrorCode::Unavailable));
}

TEST_CASE_METHOD(Office, "inspection: later deliveries flow once a poison message is given up") {
  const Decision decision = GENERATE(Decision::Abandon, Decision::Compensate);
  script.handling[2] = GENERATE(Flaw::Errs, Flaw::TimesOut, Flaw::Throws);
  script.redeliverAfter = 50s;
  add("a");
  post("ann", {"desk", "bob", 1, 4});
  simulation.advance(1s);
  if (GENERATE(false, true)) nodes["a"]->restart();
  simulation.advance(1s);
  must(choose(only().item, decision));
  script.handling.clear();
  simulation.advance(1s);
  CHECK(notesOf("bob").kept == std::vector{1, 3, 4});

  nodes["a"]->restart();
  simulation.advance(2min);
  CHECK(notesOf("bob").kept == std::vector{1, 3, 4});
  const Notes sender = notesOf("ann");
  REQUIRE(sender.undone.size() == (decision == Decision::Compensate ? 1 : 0));
  for (const auto& [number, reason] : sender.undone) CHECK(!says(reason, "may have"));
  CHECK(system().metrics().unsettledDeliveries == 0);
}

TEST_CASE_METHOD(Office, "inspection: a compensation that a crash undoes has let nothing pass") {
  script.handling[1] = Flaw::Errs;
  add("a");
  add("b");
  post("ann", {"b/desk", "bob", 1, 2});
  simulation.advance(500ms);
  const Item item = only().item;
  nodes["a"]->holdCommits();
  system().launch(decide(system(), item, Decision::Compensate), [](const Result<void>&) {});
  simulation.advance(4s);
  script.handling.clear();
  nodes["a"]->restart();
  simulation.advance(1min);
  CHECK(notesOf("ann").undone.empty());
  asked = "b";
  CHECK(notesOf("bob").kept == std::vector{1, 2});
}

TEST_CASE_METHOD(Office, "inspection: a delivery that was handled is not compensated") {
  bool hosted = true;
  hostMore = [&](System& started) {
    if (hosted) started.host<Desk>("annex", &script);
  };
  add("a");
  script.handling[1] = Flaw::Dawdles;
  post("ann", {"annex", "bob", 1, 1});
  simulation.advance(500ms);
  const std::uint64_t commits = system().metrics().commits;
  must(simulation.runUntil([&] { return system().metrics().commits > commits; }));
  nodes["a"]->holdCommits();
  simulation.advance(100ms);
  hosted = false;
  nodes["a"]->restart();
  simulation.advance(1s);

  const Stuck unconfirmed = only();
  const Result<void> refused = choose(unconfirmed.item, Decision::Compensate);
  REQUIRE(failsWith(refused, ErrorCode::Invalid));
  CHECK(says(refused.error().message, "has been handled"));
  must(choose(unconfirmed.item, Decision::Abandon));
  CHECK(notesOf("ann").undone.empty());
}

TEST_CASE_METHOD(Office,
                 "inspection: onRejected hears if a peer that is gone may have handled it") {
  script.handling[1] = Flaw::Hangs;
  add("a");
  add("b");
  post("ann", {"b/desk", "bob", 1, 1});
  simulation.advance(500ms);
  nodes["b"]->crash();
  simulation.advance(2min);
  post("ann", {"b/desk", "bob", 2, 2});
  for (int left = 2; left > 0; --left) {
    simulation.advance(30s);
    const Item item = only().item;
    // It is refused while an attempt waits for a connection.
    for (int tries = 0; !choose(item, Decision::Compensate); ++tries) REQUIRE(tries < 5);
  }
  const Notes sender = notesOf("ann");
  CHECK(says(sender.undone.at(1), "may have been handled"));
  CHECK(!says(sender.undone.at(2), "may have been handled"));
}

TEST_CASE_METHOD(Office, "inspection: a sender owes nothing to a kind that was never there") {
  add("a");
  post("ann", {"gone", "bob", 1, 2});
  simulation.advance(100ms);
  const ActorView sender = view("ann");
  for (const DeliveryView& each : sender.deliveries) {
    must(choose({Subject::Delivery, "desk", "ann", each.id}, Decision::Compensate));
  }
  CHECK(notesOf("ann").undone.size() == 2);
  simulation.advance(3h);
  CHECK(system().metrics().recoveries == 1);
}

TEST_CASE_METHOD(Office, "inspection: each held delivery is listed and can be decided") {
  script.others = Flaw::HalfDone;
  add("a");
  post("ann", {"desk", "bob", 1, 3});
  simulation.advance(1s);
  nodes["a"]->restart();
  simulation.advance(100ms);
  const StuckPage page = stuck();
  REQUIRE(page.items.size() == 3);
  CHECK(page.items[0].trouble == Trouble::PartlyDone);
  CHECK(!page.items[0].nextTry);
  CHECK(failsWith(run(retryNow(system(), page.items[0].item)), ErrorCode::Invalid));
  CHECK(
      failsWith(run(decide(system(), page.items[0].item, Decision::Compensate, Trouble::Retrying)),
                ErrorCode::NotFound));
  script.others = Flaw::None;
  const ActorView sender = view("ann");
  const std::array decisions{Decision::Abandon, Decision::Resend, Decision::Compensate};
  for (std::size_t index = 0; index < decisions.size(); ++index) {
    Item item = page.items[0].item;
    item.part = sender.deliveries.at(index).id;
    must(choose(item, decisions[index]));
  }
  simulation.advance(1s);
  CHECK(notesOf("bob").kept == std::vector{1, 2, 3, 2});
  CHECK(notesOf("ann").undone.contains(3));
  CHECK(stuck().items.empty());
}

TEST_CASE_METHOD(Office, "inspection: each delivery that a restore has put in doubt is listed") {
  script.others = Flaw::Errs;
  add("a");
  add("b");
  post("ann", {"b/desk", "bob", 1, 3});
  nodes["a"]->restartFrom(nodes["a"]->backup());
  post("ann", {"b/desk", "bob", 4, 4});
  const StuckPage page = stuck();
  CHECK(page.items.size() == 3);
  CHECK(std::ranges::count(page.items, Trouble::Restored, &Stuck::trouble) == 3);
}

TEST_CASE_METHOD(
    Office, "inspection: a rejection whose onRejected keeps failing is listed and can be dropped") {
  script.handling[1] = Flaw::Rejects;
  script.undoing[1] = GENERATE(Flaw::Errs, Flaw::Throws);
  add("a");
  post("ann", {"desk", "bob", 1, 1});
  simulation.advance(30s);
  const Stuck rejected = only(Subject::Delivery);
  CHECK(says(rejected.reason, "onRejected failed"));
  CHECK(says(rejected.reason, " ink"));
  CHECK(rejected.attempts > 1);
  must(choose(rejected.item, Decision::Abandon));
  CHECK(stuck().items.empty());
  script.undoing.clear();
  nodes["a"]->restart();
  simulation.advance(1s);
  CHECK(notesOf("ann").undone.empty());
}

TEST_CASE_METHOD(Office, "inspection: a receipt that may have been stored alone counts as that") {
  script.redeliverAfter = 1min;
  script.handling[1] = Flaw::Rejects;
  add("a");
  add("b").failNextCommit(CommitFailure::AfterLanding);
  post("ann", {"b/desk", "bob", 1, 1});
  simulation.advance(1s);
  must(choose(only().item, Decision::Compensate));
  CHECK(says(notesOf("ann").undone.at(1), "may have been handled"));
}

TEST_CASE_METHOD(Office,
                 "inspection: a lane that never got through can be used again as it empties") {
  script.triesAgain = true;
  add("a");
  post("ann", {"gone", "bob", 1, 1});
  for (int round = 0; round < 5; ++round) {
    simulation.advance(100ms);
    must(choose(only().item, Decision::Compensate));
  }
  CHECK(notesOf("ann").undone.size() == 5);
}

struct Errand {
  using Reply = std::string;
  bool byChild = false;
  PERDURE_RECORD("inspected.errand", byChild);
};

/// Calls an actor, or starts a child, of a kind that is not hosted.
class Courier : public Workflow<Errand> {
 public:
  explicit Courier(System* system) : system_(*system) {}
  Flow<Result<std::string>> run(Errand errand) {
    if (errand.byChild) {
      const auto others = workflows<Courier>(system_, "gone");
      const Result<std::string> ended = co_await child("pass on", others, Errand());
      co_return ended ? *ended : ended.error().message;
    }
    const ActorRef<Desk> bob = system_.entities<Desk>("gone")["bob"];
    const Result<void> called = co_await call<Note>("hand in", bob, 1);
    co_return called ? "handed in" : called.error().message;
  }

 private:
  System& system_;
};

TEST_CASE_METHOD(Office, "inspection: a run goes on once its call is given up") {
  hostMore = [](System& started) { hostWorkflow<Courier>(started, "courier", &started); };
  add("a");
  const auto [byChild, decision] =
      GENERATE(std::pair(false, Decision::Abandon), std::pair(false, Decision::Compensate),
               std::pair(true, Decision::Compensate));
  const auto errand = workflows<Courier>(system(), "courier")["one"];
  must(run(errand.start<Errand>(byChild)));
  simulation.advance(1min);
  const Item item = only().item;
  if (byChild) CHECK(failsWith(choose(item, Decision::Abandon), ErrorCode::Invalid, "for ever"));
  must(choose(item, decision));
  CHECK(says(must(run(errand.result())),
             decision == Decision::Abandon ? "handed in" : "an operator gave it up"));
  CHECK(stuck().items.empty());
}

}  // namespace
}  // namespace perdure::simulated::inspected
