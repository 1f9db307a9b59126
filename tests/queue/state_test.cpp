// The parts of the queue that need no actor: its containers, its state machine and its parser.
#include <random>
#include <set>

#include "perdure/queue/detail/backlog.hpp"
#include "perdure/queue/detail/beanstalk/parser.hpp"
#include "support/catch.hpp"

namespace perdure::queue::detail {
namespace {

using namespace std::chrono_literals;

Ids idsIn(const Index& index) {
  Ids ids;
  index.forEachFrom({}, [&](IndexEntry entry) {
    ids.push_back(entry.id);
    return true;
  });
  return ids;
}

void append(Backlog& backlog, std::vector<Message> messages, std::string queue = "q") {
  backlog.apply(Sent{std::move(queue), backlog.nextId(), Timestamp(1h), std::move(messages)});
}

Ids readyIn(const Backlog& backlog) { return idsIn(backlog.queue("q")->ready); }

TEST_CASE("sorted chunks behave as an ordered set") {
  const auto seed = GENERATE(range(0U, 4U));
  std::mt19937 random(seed);
  Index chunks;
  std::set<IndexEntry> model;
  bool agree = true;
  for (std::uint64_t step = 0; step < 12'000 && agree; ++step) {
    const std::array<std::uint64_t, 4> ids{random() % 3000, step, 20'000 - step, step / 2};
    const IndexEntry entry{seed % 2 == 1 ? random() % 3 : 0, ids[seed]};
    if (random() % 10 < (step < 6000 ? 8U : 2U)) {
      if (model.insert(entry).second) chunks.insert(entry);
    } else if (!model.empty()) {
      const auto victim = random() % 2 == 0 ? *model.begin() : entry;
      model.erase(victim);
      chunks.erase(victim);
    }
    const IndexEntry probe{random() % 3, random() % 20'000};
    const auto* found = chunks.lowerBound(probe);
    const auto expected = model.lower_bound(probe);
    agree = chunks.size() == model.size() &&
            (found ? expected != model.end() && *found == *expected : expected == model.end());
  }
  REQUIRE(agree);
  Ids expected;
  for (const auto entry : model) expected.push_back(entry.id);
  CHECK(idsIn(chunks) == expected);
}

TEST_CASE("sorted chunks find ids with gaps between them, also in a copy and after a move") {
  SortedChunks<JobHistory> chunks;
  for (std::uint64_t id = 1; id <= 300; ++id) chunks.insert({.id = id});
  const auto kept = [](std::uint64_t id) { return id > 70 && id <= 300 && id % 7 != 0; };
  for (std::uint64_t id = 1; id <= 300; ++id) {
    if (!kept(id)) chunks.erase(id);
  }
  SortedChunks<JobHistory> copy = chunks;
  chunks = {};
  const SortedChunks<JobHistory> moved = std::move(copy);
  for (std::uint64_t id = 301; id > 0; --id) {
    const JobHistory* found = moved.find(id);
    REQUIRE((found != nullptr ? found->id : 0) == (kept(id) ? id : 0));
  }
  chunks.insert({.id = 299});
  CHECK(chunks.find(298) == nullptr);
}

TEST_CASE("messages leave by priority, and first in, first out among equals") {
  Backlog backlog;
  append(backlog, {{.priority = 5}, {.priority = 1}, {.priority = 5}, {.priority = 1}});
  CHECK(readyIn(backlog) == Ids{2, 4, 1, 3});
  backlog.apply(Leased{{2}});
  backlog.apply(Returned{{2}});
  CHECK(readyIn(backlog) == Ids{2, 4, 1, 3});
}

TEST_CASE("a requeued dead letter goes ahead of its key, but not beside a message in flight") {
  Backlog backlog;
  append(backlog, {{.key = "k"}, {.key = "k"}, {.key = "k"}});
  backlog.apply(Leased{{1}});
  CHECK(readyIn(backlog).empty());
  backlog.apply(Died{{1}});
  CHECK(readyIn(backlog) == Ids{2});
  const bool successorInFlight = GENERATE(false, true);
  if (successorInFlight) backlog.apply(Leased{{2}});
  backlog.apply(Returned{{1}, Cause::Requeued});
  if (successorInFlight) {
    CHECK(readyIn(backlog).empty());
    backlog.apply(Returned{{2}, Cause::Expired});
  }
  CHECK(readyIn(backlog) == Ids{1});
}

TEST_CASE("the same key in another queue is another key") {
  Backlog backlog;
  append(backlog, {{.key = "k"}}, "other");
  append(backlog, {{.key = "k"}});
  CHECK(readyIn(backlog) == Ids{2});
}

Change randomChange(const Backlog& backlog, std::mt19937& random) {
  const auto* job = backlog.jobs().lowerBound(random() % backlog.nextId());
  const Timestamp at(std::chrono::seconds(random() % 100));
  const Duration delay = random() % 4 == 0 ? 3s : 0s;
  if (!job || random() % 5 == 0) {
    const Message message{std::string(random() % 50, 'x'), std::string(random() % 3, 'k'),
                          static_cast<std::uint32_t>(random() % 3 * 1000), delay};
    return Sent{std::string(1 + random() % 3, 'q'),
                backlog.nextId(),
                at,
                {message, message},
                1,
                random() % 3,
                7};
  }
  const Ids ids{job->id};
  if (random() % 5 == 0) return Deleted{ids};
  if (random() % 9 == 0) return Rewritten{{{.id = job->id}}};
  if (job->state == JobState::Ready) return Leased{ids, at, random() % 2 == 0};
  if (job->state == JobState::Blocked) return Deleted{ids};
  if (job->state != JobState::Leased) return Returned{ids, Cause::Requeued};
  if (random() % 3 == 0) return Extended{ids, at};
  if (random() % 2 == 0) return Died{ids, Cause::Expired, 9};
  return Returned{ids, Cause::Released, 2, delay, at};
}

/// All that can be seen of a backlog, and whether each key has at most one message on offer.
std::string describeBacklog(const Backlog& backlog) {
  std::ostringstream text;
  for (const auto& entry : backlog.names()) {
    const auto& q = *backlog.queue(entry.first);
    text << q.name << ' ' << q.size << ' ' << q.blocked << ' ' << q.leased << ' ' << q.urgent << ' '
         << q.bytes;
    for (const auto* index : {&q.ready, &q.delayed, &q.dead, &backlog.timetable()}) {
      text << Catch::Detail::stringify(idsIn(*index));
    }
  }
  std::map<std::uint64_t, int> offered;
  backlog.jobs().forEachFrom(0, [&](const QueuedJob& job) {
    const auto c = backlog.jobHistory(job.id);
    text << job.id << ' ' << job.event << ' ' << job.timeToRun << ' ' << c.mark << ' ' << c.leases
         << ' ' << c.attempts << ' ' << c.delaySeconds << c.timeouts << c.releases << c.burials
         << c.requeues << c.tied << '\n';
    if (job.keyHash != 0 && (job.state == JobState::Ready || job.state == JobState::Leased))
      REQUIRE(++offered[job.keyHash] == 1);
    return true;
  });
  return text.str() + encode(backlog.history());
}

TEST_CASE("a backlog that was loaded from a snapshot behaves as the original") {
  std::mt19937 random(GENERATE(range(0U, 10U)));
  Backlog original;
  Backlog loaded;
  for (int step = 1; step <= 600; ++step) {
    std::visit(
        [&](const auto& event) {
          original.apply(event);
          loaded.apply(event);
        },
        randomChange(original, random));
    if (step % 50 != 0) continue;
    REQUIRE(describeBacklog(loaded) == describeBacklog(original));
    loaded =
        test::must(Backlog::fromImage(test::must(decode<BacklogImage>(encode(loaded.image())))));
  }
}

TEST_CASE("a snapshot takes a few bytes for each waiting message, and a cut one is refused") {
  Backlog backlog;
  for (int i = 0; i < 5000; ++i) append(backlog, {{.body = std::string(1000 + i % 20, 'x')}});
  auto image = backlog.image();
  CHECK(encode(image).size() < 4 * 5000);
  image.jobs.pop_back();
  CHECK(test::codeOf(Backlog::fromImage(image)) == ErrorCode::Corrupt);
}

TEST_CASE("a snapshot keeps the field names that stored ones have") {
  const auto description = perdure::detail::schemaOf<BacklogImage>().description();
  for (const std::string_view field : {"jobs", "careers", "eras", "producers", "wallAhead"}) {
    CAPTURE(field);
    CHECK(description.find(field) != std::string_view::npos);
  }
}

TEST_CASE("only a prefix that is mostly dead is worth deleting") {
  Backlog backlog;
  for (int i = 0; i < 10; ++i) append(backlog, {{.body = std::string(100'000, 'x')}});
  backlog.apply(Deleted{{3}});
  CHECK(backlog.history().bestPrefix().gain == 0);
  backlog.apply(Deleted{{2, 4, 9}});
  CHECK(backlog.history().bestPrefix().lastEvent == 4);
}

std::vector<beanstalk::Command> parseBytewise(std::string_view bytes) {
  beanstalk::Parser parser(10);
  std::vector<beanstalk::Command> commands;
  for (const char& byte : bytes) {
    std::string_view piece(&byte, 1);
    if (auto command = parser.next(piece)) commands.push_back(*command);
  }
  return commands;
}

TEST_CASE("the beanstalk parser finds the next command after each kind of mistake") {
  const std::string mistakes = std::string(223, 'x') + "\r\n" +
                               "put 0 0 1 11\r\n0123\r\n67890\r\n" + "put 0 0 1 1\r\nabc" +
                               "delete 1 2\r\n" + "a\rb\r\n";
  const auto commands = parseBytewise(mistakes + "put 1 2 3 4\r\n\r\n\r\n\r\n");
  std::string refusals;
  for (const auto& command : commands) refusals += command.refusal;
  CHECK(refusals ==
        "BAD_FORMAT\r\nJOB_TOO_BIG\r\nEXPECTED_CRLF\r\nBAD_FORMAT\r\nUNKNOWN_COMMAND\r\n");
  CHECK(commands.back() == beanstalk::Command{beanstalk::Verb::Put, {}, 0, 1, 2, 3, 4, "\r\n\r\n"});
}

TEST_CASE("an era that receivers are half of the way through is not yet worth rewriting") {
  constexpr std::uint64_t size = 512 << 10;
  queue::detail::History history;
  for (int era = 0; era < 4; ++era) history.append(size, 0);
  history.release(1, size * 3 / 4);
  CHECK(history.bestPrefix().gain == 0);
  history.release(1, size / 5);
  CHECK(history.bestPrefix().lastEvent == 1);
  for (const std::uint64_t event : {2, 3}) history.release(event, size * 3 / 4);
  CHECK(history.bestPrefix().lastEvent == 3);
}

}  // namespace
}  // namespace perdure::queue::detail
