// Reading events back: by actor and by tag, finite and live.
#include <algorithm>

#include "rig.hpp"

namespace perdure::test {
namespace {

using Page = std::vector<Stored<Said>>;

/// Each as "ID:NUMBER:WORD".
Lines describe(const Result<Page>& page) {
  Lines lines;
  for (const auto& stored : must(page)) {
    lines.push_back(stored.id + ":" + std::to_string(stored.number) + ":" +
                    std::get<Said>(stored.event).word);
  }
  return lines;
}

Result<Page> pollTag(Rig& rig, std::string_view tag, const Offset& after, std::size_t limit = 256) {
  auto stream = rig.system().eventsByTag<Said>(tag, after);
  return rig.await(stream.poll(limit));
}

struct Cursor {
  Offset offset;
  PERDURE_RECORD("test.cursor", offset);
};

TEST_CASE("an actor's events come in pages, numbered and timed, without its bookkeeping") {
  SimRig rig;
  rig.say("e1 e2");
  rig.say("other", "b");
  must(rig.run(tellWitness, "m"));
  rig.advance(1h);
  rig.say("e3");

  auto all = rig.system().eventsById<Said>("puppet", "a");
  const Page first = must(rig.await(all.poll(2)));
  const Page second = must(rig.await(all.poll(2)));
  REQUIRE(describe(first) == split("a:1:e1 a:2:e2"));
  REQUIRE(describe(second) == split("a:3:e3"));
  CHECK(second[0].kind == "puppet");
  CHECK(second[0].time - first[1].time >= 1h);
  CHECK(describe(rig.await(all.poll())).empty());

  auto rest = rig.system().eventsById<Said>("puppet", "a", 1);
  CHECK(describe(rig.await(rest.poll())) == split("a:2:e2 a:3:e3"));
  auto nobody = rig.system().eventsById<Said>("puppet", "nobody");
  CHECK(describe(rig.await(nobody.poll())).empty());
}

TEST_CASE("a live query waits for an event, and sees it only once it is durable") {
  SimRig rig;
  auto stream = GENERATE(false, true) ? rig.system().eventsByTag<Said>("#t", {})
                                      : rig.system().eventsById<Said>("puppet", "a");
  const auto page = rig.start(stream.next());
  rig.say("#u", "b");
  rig.holdCommits();
  rig.node().failNextCommit();
  rig.start(sayAsync, "#t-lost");
  rig.advance(10min);
  rig.releaseCommits();
  CHECK_FALSE(page.ready());

  rig.say("#t1");
  rig.settle();
  REQUIRE(page.ready());
  CHECK(describe(rig.wait(page)) == split("a:1:#t1"));
}

TEST_CASE("a wait that is cancelled costs the stream no event") {
  SimRig rig;
  auto stream = rig.system().eventsByTag<Said>("#t", {});
  CHECK(failsWith(rig.await(timeout(1s, stream.next())), ErrorCode::TimedOut));
  rig.say("#t1");
  CHECK(describe(rig.await(stream.next())) == split("a:1:#t1"));
}

TEST_CASE("a stored offset resumes exactly, after a restart and whatever the clock does") {
  SimRig rig;
  rig.say("#t1 plain #u1 #t2");
  rig.node().jumpClock(-1h);
  rig.say("#t3", "b");
  const Page page = must(pollTag(rig, "#t", {}, 2));
  REQUIRE(describe(page) == split("a:1:#t1 a:4:#t2"));
  const std::string saved = encode(Cursor{page.back().offset});

  rig.node().jumpClock(-24h);
  rig.restart();
  rig.say("#t4");
  CHECK(describe(pollTag(rig, "#t", must(decode<Cursor>(saved)).offset)) ==
        split("b:1:#t3 a:5:#t4"));
}

TEST_CASE("an offset of another tag or another store is refused") {
  RealRig rig;
  RealRig other;
  rig.say("#t1 #t2 #u1 #u2");
  other.say("#t1 #t2");
  const Offset offset = must(pollTag(rig, "#t", {})).front().offset;
  CHECK(failsWith(pollTag(rig, "#u", offset), ErrorCode::Invalid));
  CHECK(failsWith(pollTag(other, "#t", offset), ErrorCode::Invalid));
}

TEST_CASE("a query says so rather than skip deleted events") {
  SimRig rig;
  rig.say("#t1 #t2 #t3");
  const Page page = must(pollTag(rig, "#t", {}));
  must(rig.run(takeSnapshot));
  must(rig.run(deleteUpTo, "2"));

  CHECK(failsWith(pollTag(rig, "#t", page.at(0).offset), ErrorCode::NotFound));
  CHECK(describe(pollTag(rig, "#t", page.at(1).offset)) == split("a:3:#t3"));
  auto gone = rig.system().eventsById<Said>("puppet", "a", 1);
  CHECK(failsWith(rig.await(gone.poll()), ErrorCode::NotFound));
  auto left = rig.system().eventsById<Said>("puppet", "a", 2);
  CHECK(describe(rig.await(left.poll())) == split("a:3:#t3"));
}

Done writeAndReadBack(System& system, std::string name, std::size_t count) {
  auto own = system.eventsById<Said>("puppet", name);
  for (const std::string& word : split(numbered("#t", count))) {
    PERDURE_CHECK(co_await system.entities<Messages<Say>>("puppet")[name].ask<Say>(word));
    PERDURE_TRY(const Page page, co_await own.poll());
    if (page.size() != 1) co_return fail("an acknowledged event is not in its actor's query");
  }
  co_return {};
}

/// Starts a new query from its offset after every few events.
Done followTag(System& system, std::size_t count, Page& seen) {
  while (seen.size() < count) {
    auto stream = system.eventsByTag<Said>("#t", seen.empty() ? Offset() : seen.back().offset);
    PERDURE_TRY(const Page page, co_await timeout(1min, stream.next(1 + seen.size() % 7)));
    seen.insert(seen.end(), page.begin(), page.end());
  }
  co_return {};
}

Done writeWhileFollowing(System& system, std::size_t writers, std::size_t each, Page& seen) {
  TaskGroup tasks;
  tasks.spawn(followTag(system, writers * each, seen));
  for (const std::string& name : split(numbered("w", writers))) {
    tasks.spawn(writeAndReadBack(system, name, each));
  }
  co_return co_await tasks.join();
}

/// Unlike a Puppet it shares nothing, so it can run on any thread.
struct Quiet {
  using Events = perdure::Events<Said>;
  void apply(const Said&) {}
};
class Scribe : public PersistentActor<Quiet, Messages<Say>> {
 public:
  Task<void> handle(Say say) { co_await persistAsync(said(say.word)); }
};

TEST_CASE("a reader that keeps resuming sees each event of many writers once, in order") {
  constexpr std::size_t writers = 200;
  constexpr std::size_t each = 5;
  RealRig rig({.threads = 3});
  rig.hostPuppets = false;
  rig.restart();
  rig.system().host<Scribe>("puppet");
  Page seen;
  must(rig.await(writeWhileFollowing(rig.system(), writers, each, seen)));

  std::map<std::string, std::uint64_t> last;
  CHECK(std::ranges::all_of(seen,
                            [&](const auto& event) { return event.number == ++last[event.id]; }));
  CHECK(last.size() == writers);

  // A finite query straight after opening gives the same, in the same order.
  rig.restart();
  auto stream = rig.system().eventsByTag<Said>("#t", {});
  Page again;
  for (Page page; !(page = must(rig.await(stream.poll()))).empty();) {
    again.insert(again.end(), page.begin(), page.end());
  }
  CHECK(describe(again) == describe(seen));
}

TEST_CASE("a live query that has only deleted events ahead waits without polling") {
  SimRig rig;
  rig.say(numbered("#t", 11));
  must(rig.run(takeSnapshot));
  must(rig.run(deleteUpTo, "11"));
  auto stream = rig.system().eventsByTag<Said>("#t", {});
  stream.skipDeleted();
  auto waiting = rig.start(stream.next());
  for (int look = 0; look < 20; ++look) {
    rig.advance(1ms);
    REQUIRE(rig.simulation().report().find("new events in the journal") != std::string::npos);
  }
  rig.say("#t12");
  CHECK(describe(rig.wait(waiting)) == split("a:12:#t12"));
}

TEST_CASE("an empty stream and an empty Unconfirmed say that they are") {
  SimRig rig;
  EventStream<Said> stream;
  stream.skipDeleted();
  CHECK(failsWith(rig.await(stream.next()), ErrorCode::Invalid, "empty"));
  CHECK(!Unconfirmed().message<Say>());
}

}  // namespace
}  // namespace perdure::test
