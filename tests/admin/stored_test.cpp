// What the admin API reads from a journal, whether its program runs or not.
#include <fmt/format.h>

#include <future>

#include "admin/stored_rig.hpp"
#include "perdure/delivery/detail/ledger.hpp"
#include "support/journal_rig.hpp"

namespace perdure::test::store {
namespace {

using detail::ActorKey;

Texts idsOf(System& system, const std::string& prefix, const std::string& after,
            std::size_t limit) {
  Texts ids;
  for (auto& row : must(system.blockOn(stored::actors(system, "clerk", prefix, after, limit)))) {
    ids.push_back(row.id);
  }
  return ids;
}

std::vector<EventView> allEventsOf(System& system, const std::string& id, std::size_t limit) {
  std::vector<EventView> all;
  while (true) {
    const std::uint64_t before = all.empty() ? 0 : all.back().number;
    const auto page = must(system.blockOn(stored::events(system, "clerk", id, before, limit)));
    REQUIRE(page.size() <= limit);
    if (page.empty()) return all;
    all.insert(all.end(), page.begin(), page.end());
  }
}

detail::TestEvent eventOf(const std::string& text) {
  const Note note{text};
  return {encode(note), {}, &detail::schemaOf<Note>()};
}

std::vector<std::string> payloadsIn(std::string_view frames) {
  std::vector<std::string> payloads;
  for (detail::RecordView record; takeRecord(frames, record);)
    payloads.emplace_back(record.payload);
  return payloads;
}

TEST_CASE("the stored kinds are listed, and the library's own are told from a user's") {
  const Site site(GENERATE(from_range(Site::sorts())));
  const Program program(site.address);
  System& system = *program.system;
  CHECK_FALSE(stored::isAtRest(system));
  CHECK(must(system.blockOn(stored::kinds(system))).empty());
  program.addLibraryActors();
  program.write("chief", {"hello"});

  Texts listed;
  for (const KindView& kind : must(system.blockOn(stored::kinds(system)))) {
    CHECK_FALSE(kind.hosted);
    listed.push_back(fmt::format("{}{} {}", kind.spawned ? "/" : "", kind.name, kind.stateType));
  }
  CHECK(listed == Texts{"clerk ", "errand perdure.workflow.history",
                        "perdure.schedule perdure.schedule.state", "/chief ",
                        "/perdure.projection:tally perdure.projection.saved",
                        "/post perdure.queue.state"});
}

TEST_CASE("actors are paged by the start of their ids, and none is loaded") {
  const Site site(GENERATE(from_range(Site::sorts())));
  const std::string zero("a\0", 2);
  const Texts ids{"a", zero, "aa", "a" + std::string(254, '\xff'), "b", "ba", "c"};
  for (const Program program(site.address); const std::string& id : ids) program.write(id, {"x"});

  const Program program(site.address);
  System& system = *program.system;
  CHECK(idsOf(system, "", "", 100) == ids);
  CHECK(idsOf(system, "b", "", 100) == Texts{"b", "ba"});
  CHECK(idsOf(system, "b", "a", 1) == Texts{"b"});
  CHECK(idsOf(system, "b", "b", 100) == Texts{"ba"});
  CHECK(idsOf(system, zero, "", 1) == Texts{zero});
  CHECK(idsOf(system, ids[3], "", 100) == Texts{ids[3]});
  CHECK(idsOf(system, std::string(1000, 'a'), "", 100).empty());
  CHECK(idsOf(system, "", std::string(1000, 'b'), 100) == Texts{"c"});
  CHECK(failsWith(system.blockOn(stored::actors(system, std::string(300, 'k'), "", "", 1)),
                  ErrorCode::Invalid, "at most 128"));
  must(system.blockOn(stored::actor(system, "clerk", "a")));
  CHECK(system.metrics().loadedActors <= 1);  // the chief
}

TEST_CASE("an actor is pending for a delivery or a timer, but not for an idempotency key") {
  const Site site(GENERATE(from_range(Site::sorts())));
  const Program program(site.address);
  program.write("1 idle", {"x", "y", "z"});
  program.snapshot("1 idle", 2);
  program.writeWithKey("2 keyed");
  program.send("3 sender", {"", "absent", "x"}, {"x"});
  program.remind("4 sleeper", "later", inYear(2200));
  Texts rows;
  System& system = *program.system;
  for (const ActorRow& row : must(system.blockOn(stored::actors(system, "clerk", "", "", 10)))) {
    rows.push_back(fmt::format("{} {} {}", row.lastEvent, row.deletedUpTo, row.pending));
  }
  CHECK(rows == Texts{"3 2 false", "1 0 false", "0 0 true", "0 0 true"});
}

TEST_CASE(
    "a stored actor shows its snapshot, its held and oldest deliveries and its first timers") {
  const Site site(GENERATE(from_range(Site::sorts())));
  const Program program(site.address);
  System& system = *program.system;
  program.write("ada", {"x", "y"});
  program.snapshot("ada", 1);
  program.write("ada", {"z"});
  // More than is read at once, or looked at on the scheduler.
  Texts notes{std::string(maxListedSize + 1, 'x')};
  while (notes.size() < 600) notes.push_back(fmt::format("{:1000}", notes.size()));
  program.send("ada", {"", "absent", "x"}, notes);
  program.send("ada", {"", "clerk", "bob"}, {"half"});
  program.remind("ada", "a", inYear(2201));
  program.remind("ada", "b", inYear(2200));

  ActorView view;
  awaitThat([&] {
    view = must(system.blockOn(stored::actor(system, "clerk", "ada")));
    return view.deliveries.at(0).state == DeliveryState::PartlyDone;
  });
  CHECK((view.lastEvent == 3 && view.deletedUpTo == 1 && view.stateAt == 2));
  CHECK(must(view.state.as<Notes>()).count == 2);
  CHECK(view.deliveryCount == 601);
  REQUIRE(view.deliveries.size() == maxListedParts);
  CHECK(view.deliveries[0].destination == Place{"", "clerk", "bob"});
  CHECK(view.deliveries[0].reason.find("no ink") != std::string::npos);
  CHECK(view.deliveries[1].state == DeliveryState::Sent);
  CHECK(must(view.deliveries[1].message.as<Omitted>()).type == "store.note");
  CHECK(view.deliveries[2].state == DeliveryState::Waiting);
  CHECK(textOf(view.deliveries[99].message) == notes[98]);
  REQUIRE(view.timers.size() == 2);
  CHECK((view.timers[0].key == "b" && view.timers[0].due == inYear(2200)));
  CHECK(textOf(view.timers[1].message) == "fail");

  const Item held{Subject::Delivery, "clerk", "ada", view.deliveries[0].id};
  CHECK(must(system.blockOn(stored::delivery(system, held))).arrival == Arrival::PartlyDone);
  const Item large{Subject::Delivery, "clerk", "ada", view.deliveries[1].id};
  CHECK(textOf(must(system.blockOn(stored::delivery(system, large))).delivery.message) == notes[0]);
  CHECK(codeOf(system.blockOn(stored::actor(system, "clerk", "eve"))) == ErrorCode::NotFound);
  CHECK(codeOf(system.blockOn(stored::actor(system, "clerk", ""))) == ErrorCode::Invalid);
}

TEST_CASE("events come newest first down to the deleted ones, each once, whatever their sizes") {
  const Site site(GENERATE(from_range(Site::sorts())));
  const Program program(site.address);
  Texts notes;
  for (int number = 1; number <= 60; ++number) {
    notes.push_back(fmt::format("{:{}}", number, number % 3 == 0 ? 300'000 : 10));
  }
  program.write("ada", notes);
  program.snapshot("ada", 4);
  for (const std::size_t limit : {7, 1000}) {
    const auto events = allEventsOf(*program.system, "ada", limit);
    REQUIRE(events.size() == 56);
    for (std::uint64_t number = 60; const EventView& each : events) {
      REQUIRE(each.number == number--);
      REQUIRE((each.tags == Texts{"notes"} && each.time > inYear(2020)));
      if (each.number % 3 != 0) REQUIRE(textOf(each.event) == notes[each.number - 1]);
      if (each.number % 3 == 0) REQUIRE(must(each.event.as<Omitted>()).bytes > 300'000);
    }
  }
}

TEST_CASE("an actor that deletes records while it is read seems neither damaged nor absent") {
  const Site site(GENERATE(from_range(Site::sorts())));
  const Program program(site.address);
  System& system = *program.system;
  program.write("ada", {"note"});
  program.remind("ada", "later", inYear(2200));
  auto writer = std::async(std::launch::async, [&] {
    for (std::uint64_t round = 1; round <= 100; ++round) {
      program.send("ada", {"", "clerk", "bob"}, Texts(20, "note"));
      program.write("ada", {"note"});
      program.snapshot("ada", round);
    }
  });
  std::string problems;
  for (bool last = false; !last;) {
    last = writer.wait_for(Duration()) == std::future_status::ready;
    const Result<ActorView> view = system.blockOn(stored::actor(system, "clerk", "ada"));
    if (view && (view->timerCount != 1 || !view->reason.empty())) problems += view->reason + ';';
    if (!view && view.error().code != ErrorCode::Unavailable) problems += view.error().message;
    for (const auto& each : must(system.blockOn(stored::events(system, "clerk", "ada", 0, 10)))) {
      if (each.event.typeName() != "store.note") problems += each.event.bytes();
    }
  }
  writer.get();
  CHECK(problems.empty());
}

TEST_CASE("a damaged or undecodable record is omitted, and the rest of its page is shown") {
  const Site site(GENERATE(from_range(Site::sorts())));
  {
    JournalRig rig;
    auto journal = rig.openBlocking(site.address);
    const std::string ada = ActorKey::make("clerk", "ada");
    const detail::TestEvent undecodable{"\xff\xff", {}, &detail::schemaOf<Note>()};
    for (const auto& event :
         {eventOf("one"), eventOf("to be damaged"), undecodable, eventOf("four")}) {
      journal.write({ada, {event}});
      journal.reopen();  // so that each has a checksum of its own
    }
    journal.write({.key = ada, .ledger = {"\x7f"}, .wake = detail::atOnce});
  }
  site.damage("to be damaged");
  const auto system = atRest(site.address);

  const auto events = allEventsOf(*system, "ada", 50);
  REQUIRE(events.size() == 4);
  CHECK(textOf(events[0].event) == "four");
  CHECK(must(events[1].event.as<Omitted>()).type == "store.note");
  CHECK_THAT(must(events[2].event.as<Omitted>()).why, Catch::Matchers::Matches(".*event 2.*"));
  CHECK(textOf(events[3].event) == "one");

  const ActorView view = must(system->blockOn(stored::actor(*system, "clerk", "ada")));
  CHECK((view.lastEvent == 4 && view.reason.find("ledger record 1") != std::string::npos));
  CHECK(idsOf(*system, "", "", 10) == Texts{"ada"});
  const StuckPage stuck = must(system->blockOn(stored::findStuck(*system, {})));
  REQUIRE(stuck.gaps.size() == 1);
  CHECK(stuck.gaps[0].starts_with("clerk/ada"));
}

TEST_CASE("a delivery's trace has what its destination has stored about it") {
  const Site site(GENERATE(from_range(Site::sorts())));
  const auto idOf = [](std::uint64_t sequence) { return detail::RawId{sequence, {7, 7}}; };
  const std::string bob = ActorKey::make("clerk", "bob");
  {
    // As after a crash, before the sender heard any verdict.
    const detail::TestEvent note = eventOf("hello");
    detail::Outbox outbox;
    std::string sent;
    for (std::uint64_t sequence = 1; sequence <= 5; ++sequence) {
      const std::string to = (sequence == 5 ? std::string("\3far") : std::string(1, '\0')) + bob;
      detail::Lane& lane = outbox.laneTo(detail::Address(to));
      outbox.add(lane, idOf(sequence), note.type->fingerprint(), {}, note.payload).write(sent);
    }
    detail::Inbox inbox;
    std::string received;
    inbox.remember(idOf(2), detail::Verdict::Rejected, "no such account").write(received);
    inbox.remember(idOf(3), detail::Verdict::PartlyDone, "it threw").write(received);
    inbox.consume(idOf(3)).write(received);
    JournalRig rig;
    auto journal = rig.openBlocking(site.address);
    journal.write({ActorKey::make("clerk", "ada"), {note}, payloadsIn(sent)});
    journal.write({bob, {}, payloadsIn(received)});
  }
  const auto system = atRest(site.address);
  const auto traceOf = [&](std::uint64_t sequence) {
    const Item item{Subject::Delivery, "clerk", "ada", toString(detail::publicId(idOf(sequence)))};
    return system->blockOn(stored::delivery(*system, item));
  };
  CHECK(must(traceOf(1)).arrival == Arrival::Handled);
  CHECK(must(traceOf(1)).sender == Place{"", "clerk", "ada"});
  CHECK(must(traceOf(2)).arrival == Arrival::Rejected);
  CHECK(must(traceOf(2)).reason == "no such account");
  CHECK(must(traceOf(3)).arrival == Arrival::PartlyDone);
  CHECK(must(traceOf(4)).arrival == Arrival::None);
  CHECK(must(traceOf(5)).arrival == Arrival::Unknown);
  CHECK(codeOf(traceOf(6)) == ErrorCode::NotFound);
}

TEST_CASE("looking for stuck work reads no actor whose timers lie in the future") {
  const Site site(GENERATE(from_range(Site::sorts())));
  {
    JournalRig rig;
    auto journal = rig.openBlocking(site.address);
    // Reading this ledger would leave a gap.
    journal.write(
        {.key = ActorKey::make("clerk", "ada"), .ledger = {"\x7f"}, .wake = inYear(2200)});
  }
  const auto system = atRest(site.address);
  const StuckPage page = must(system->blockOn(stored::findStuck(*system, {})));
  CHECK((page.items.empty() && page.gaps.empty()));
}

}  // namespace
}  // namespace perdure::test::store
