// Several versions of one program, taking turns on one journal.
#include "rig.hpp"

namespace perdure::test {
namespace {

template <class E>
struct Store {
  E event;
};
struct Save {};

/// Every version's State can tell its history as `text()`.
template <class State, class E>
class Versioned : public PersistentActor<State, Messages<Store<E>, Save, Recite>> {
 public:
  Task<void> handle(Store<E> store) { co_await this->persist(store.event); }
  Done handle(Save) { return this->saveSnapshot(); }
  Task<std::string> handle(Recite) { co_return this->state().text(); }
};

/// Restarts the rig as the program with this State, which writes events of type E.
template <class State, class E>
class Program {
 public:
  explicit Program(RealRig& rig) : rig_(rig) {
    rig.restart();
    tills_ = rig.system().template host<Versioned<State, E>>("till");
    Story::applied = 0;
  }
  void store(E event, std::string_view till = "t") {
    must(rig_.await(tills_[till].template ask<Store<E>>(event)));
  }
  void snapshot() { must(rig_.await(tills_["t"].template ask<Save>())); }
  Result<std::string> log(std::string_view till = "t") {
    return rig_.await(tills_[till].template ask<Recite>());
  }

 private:
  RealRig& rig_;
  Entities<Versioned<State, E>> tills_;
};

template <class E>
struct TillOf {
  using Events = perdure::Events<E>;
  std::string log;
  std::string text() const { return log; }
  void apply(const E& event) {
    ++Story::applied;
    log += event.text() + ";";
  }
  PERDURE_RECORD("till", log);
};
template <class E>
using ProgramOf = Program<TillOf<E>, E>;

struct SoldV1 {
  std::string item;
  std::int64_t cents = 0;
  std::string text() const { return item + " " + std::to_string(cents); }
  PERDURE_RECORD("sold", item, cents);
};
using FirstProgram = ProgramOf<SoldV1>;

struct SoldRenamed {
  std::string article;
  std::int64_t price = 0;
  std::string text() const { return article + " " + std::to_string(price); }
  PERDURE_RECORD("sold", article, price);
  PERDURE_RENAMED(item -> article, cents -> price);
};
struct SoldAppended {
  std::string item;
  std::int64_t cents = 0;
  std::string currency = "EUR";
  std::string text() const { return item + " " + std::to_string(cents) + " " + currency; }
  PERDURE_RECORD("sold", item, cents, currency);
};
struct SoldRetired {
  Retired item;
  std::int64_t cents = 0;
  std::string text() const { return std::to_string(cents); }
  PERDURE_RECORD("sold", item, cents);
};
struct SoldRetyped {
  std::string item;
  double cents = 0;
  std::string text() const { return item; }
  PERDURE_RECORD("sold", item, cents);
};
struct SoldReordered {
  std::int64_t cents = 0;
  std::string item;
  std::string text() const { return item; }
  PERDURE_RECORD("sold", cents, item);
};
struct Scanned {
  std::string item;
  std::string text() const { return "scanned " + item; }
  PERDURE_RECORD("scanned", item);
};

bool isRefusal(const Result<std::string>& log, std::initializer_list<std::string_view> words) {
  return failsWith(log, ErrorCode::Invalid, "till/t") &&
         std::ranges::all_of(words, [&](std::string_view word) {
           return log.error().message.find(word) != std::string::npos;
         });
}

TEST_CASE("a renamed type and fields that are declared as renamed read both ways") {
  RealRig rig;
  FirstProgram(rig).store({"tea", 3});
  ProgramOf<SoldRenamed>(rig).store({"jam", 4});
  CHECK(ProgramOf<SoldRenamed>(rig).log() == "tea 3;jam 4;");
  CHECK(FirstProgram(rig).log() == "tea 3;jam 4;");
}

struct Listed {
  std::string name;
  std::vector<int> numbers;
  std::optional<int> extra;
  std::string text() const { return name + std::to_string(numbers.size()) + (extra ? "+" : ""); }
  PERDURE_RECORD("listed", name, numbers, extra);
};

TEST_CASE("a replayed event keeps nothing of the one before it") {
  RealRig rig;
  {
    ProgramOf<Listed> program(rig);
    program.store({"long", {1, 2}, 3});
    program.store({"", {}, {}});
  }
  CHECK(ProgramOf<Listed>(rig).log() == "long2+;0;");
  {
    ProgramOf<SoldV1> program(rig);
    program.store({"long", 5}, "flat");
    program.store({"", 0}, "flat");
  }
  CHECK(ProgramOf<SoldV1>(rig).log("flat") ==
        SoldV1{"long", 5}.text() + ";" + SoldV1{}.text() + ";");
}

TEST_CASE("a retired field is skipped") {
  RealRig rig;
  FirstProgram(rig).store({"tea", 3});
  ProgramOf<SoldRetired>(rig).store({{}, 4});
  CHECK(ProgramOf<SoldRetired>(rig).log() == "3;4;");
}

TEST_CASE("an appended field has its initialiser in old events, and stops an older program") {
  RealRig rig;
  FirstProgram first(rig);
  first.store({"tea", 3});
  first.store({"oil", 5}, "untouched");
  ProgramOf<SoldAppended>(rig).store({"jam", 4, "CHF"});

  FirstProgram again(rig);
  CHECK(isRefusal(again.log(), {"event 2", "sold", "currency"}));
  CHECK(again.log("untouched") == "oil 5;");
  CHECK(ProgramOf<SoldAppended>(rig).log() == "tea 3 EUR;jam 4 CHF;");
}

TEST_CASE("an event that would be misread stops its actor, by name") {
  RealRig rig;
  FirstProgram(rig).store({"tea", 3});
  CHECK(isRefusal(ProgramOf<SoldRetyped>(rig).log(), {"event 1", "sold", "cents"}));
  CHECK(isRefusal(ProgramOf<SoldReordered>(rig).log(), {"event 1", "sold", "item"}));
  CHECK(isRefusal(ProgramOf<Scanned>(rig).log(), {"event 1", "sold", "version"}));
  CHECK(FirstProgram(rig).log() == "tea 3;");
}

/// An old sale becomes a scan for each of its words, which may be none.
struct ScanningTill {
  using Events = perdure::Events<Scanned>;
  using Upgrades = perdure::Upgrades<SoldV1>;
  static std::vector<Scanned> upgrade(SoldV1 old) {
    std::vector<Scanned> scans;
    for (const std::string& item : split(old.item)) scans.push_back({item});
    return scans;
  }
  std::string log;
  std::string text() const { return log; }
  void apply(const Scanned& event) { log += event.text() + ";"; }
};

TEST_CASE("an upgrade turns an old event into none, one or several") {
  RealRig rig;
  FirstProgram first(rig);
  for (const char* items : {"tea", "", "jam oil"}) first.store({items, 1});
  Program<ScanningTill, Scanned>(rig).store({"egg"});
  CHECK(Program<ScanningTill, Scanned>(rig).log() ==
        "scanned tea;scanned jam;scanned oil;scanned egg;");
  CHECK(isRefusal(FirstProgram(rig).log(), {"event 4", "scanned"}));
}

/// A new member, which the events before an old snapshot would have changed.
struct CountingTill {
  using Events = perdure::Events<SoldV1>;
  std::string log;
  std::string text() const { return log; }
  std::int64_t sales = 0;
  void apply(const SoldV1& event) {
    ++Story::applied;
    log += std::to_string(++sales) + ":" + event.item + ";";
  }
  PERDURE_RECORD("till", log, sales);
};

TEST_CASE("a snapshot of another shape gives way to the events, and then to a fresh one") {
  RealRig rig;
  FirstProgram first(rig);
  first.store({"tea", 3});
  first.snapshot();
  first.store({"jam", 4});

  CHECK(Program<CountingTill, SoldV1>(rig).log() == "1:tea;2:jam;");
  CHECK(Story::applied == 2);
  CHECK(rig.logged("snapshot"));
  CHECK(Program<CountingTill, SoldV1>(rig).log() == "1:tea;2:jam;");
  CHECK(Story::applied == 0);

  // The older program finds its own snapshot behind the newer one.
  CHECK(FirstProgram(rig).log() == "tea 3;jam 4;");
  CHECK(Story::applied == 1);
}

struct UpgradingTill {
  using Events = perdure::Events<SoldV1>;
  using Upgrades = perdure::Upgrades<TillOf<SoldV1>>;
  static UpgradingTill upgrade(TillOf<SoldV1> old) { return {.history = "was " + old.log}; }
  void onLoaded() { log.value = history; }

  bool open = true;
  std::string history{};
  Transient<std::string> log{};
  std::string text() const { return log.value; }
  void apply(const SoldV1& event) {
    ++Story::applied;
    log.value = history += event.text() + ";";
  }
  PERDURE_RECORD("till", open, history);
  PERDURE_VERSION(2);
};

TEST_CASE("an upgrade carries an old snapshot forward") {
  RealRig rig;
  FirstProgram first(rig);
  first.store({"tea", 3});
  first.snapshot();

  for (int start = 0; start < 2; ++start) {
    CHECK(Program<UpgradingTill, SoldV1>(rig).log() == "was tea 3;");
    CHECK(Story::applied == 0);
  }
}

TEST_CASE("a query reads old events as new ones, and names one that it cannot") {
  RealRig rig;
  FirstProgram(rig).store({"tea", 3});
  Program<ScanningTill, Scanned>(rig).store({"egg"});

  auto sales = rig.system().eventsById<SoldAppended>("till", "t");
  CHECK(std::get<0>(must(rig.await(sales.poll())).at(0).event).text() == "tea 3 EUR");
  CHECK(failsWith(rig.await(sales.poll()), ErrorCode::Invalid, "event 2 of till/t"));

  auto all = rig.system().eventsById<SoldAppended, OtherEvent>("till", "t");
  CHECK(std::get<OtherEvent>(must(rig.await(all.poll())).at(1).event).name == "scanned");
}

struct SayLoudly {
  std::string word;
  std::string ending = "!";
  PERDURE_RECORD("test.say", word, ending);
};
class NewerWitness : public Actor<Messages<SayLoudly>> {
 public:
  explicit NewerWitness(Lines* heard) : heard_(heard) {}
  Task<void> handle(SayLoudly say) {
    heard_->push_back(say.word + say.ending);
    co_return;
  }

 private:
  Lines* heard_;
};

TEST_CASE("a delivery stored by one version reaches the next") {
  Lines heard;
  SimRig rig;
  rig.hostWitnesses = false;
  rig.restart();
  must(rig.run(tellWitness, "hello"));
  rig.restart();
  rig.system().host<NewerWitness>("witness", &heard);
  rig.advance(1min);
  CHECK(heard == Lines{"hello!"});
  CHECK(rig.unconfirmed() == 0);
}

}  // namespace
}  // namespace perdure::test
