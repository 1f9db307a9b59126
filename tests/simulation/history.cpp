// Nothing ever shows a state that is later undone or already outdated, writes are atomic, numbers
// have no gaps, and snapshots, deletion and unloading change none of that.
#include <fmt/format.h>

#include <algorithm>

#include "simulation/workload.hpp"

namespace perdure::simulated::history {

using namespace std::chrono_literals;

std::uint64_t partsOf(std::uint64_t token) { return 1 + token % 3; }

struct Wrote {
  std::uint64_t token = 0;
  std::string padding;
  PERDURE_RECORD("history.wrote", token, padding);
};

/// A token for each event.
struct Pages {
  using Events = perdure::Events<Wrote>;
  std::vector<std::uint64_t> tokens;

  void apply(const Wrote& event) { tokens.push_back(event.token); }
  PERDURE_RECORD("history.pages", tokens);
};

/// Tokens are never used twice, so the last one names the whole history.
struct Glimpse {
  std::uint32_t diary = 0;
  std::uint64_t events = 0;
  std::uint64_t lastToken = 0;
  PERDURE_RECORD("history.glimpse", diary, events, lastToken);
};

struct Append {
  using Reply = Glimpse;
  std::uint64_t token = 0;
  PERDURE_RECORD("history.append", token);
};
struct AppendAndRespond {
  using Reply = Glimpse;
  std::uint64_t token = 0;
  PERDURE_RECORD("history.appendAndRespond", token);
};
struct Peek {
  using Reply = Glimpse;
  /// Gossip may write.
  bool mayGossip = false;
  PERDURE_RECORD("history.peek", mayGossip);
};
struct Tidy {
  PERDURE_RECORD("history.tidy");
};
struct ShowPages {
  using Reply = Pages;
  PERDURE_RECORD("history.showPages");
};

class History final : public Workload {
 public:
  using Workload::Workload;
  void host(System& system) override;
  Task<void> act(System& system) override;
  Task<Result<void>> check(System& system) override;

  void shown(const Glimpse& glimpse, const char* how) { shown_.emplace_back(glimpse, how); }

 private:
  void checkDiary(std::uint32_t diary, const Pages& pages, std::vector<std::uint64_t>& stored);

  std::uint32_t diaries_ = 1 + trial.below(6);
  std::size_t writer_ = trial.below(3);
  std::vector<std::pair<Glimpse, const char*>> shown_;
  /// The most events that each diary has answered with.
  std::vector<std::uint64_t> answered_ = std::vector<std::uint64_t>(diaries_);
  Requests appends_;
};

class Witness : public Actor<Messages<Glimpse>> {
 public:
  explicit Witness(History* workload) : workload_(*workload) {}
  Task<void> handle(Glimpse glimpse) {
    workload_.shown(glimpse, "a message");
    co_return;
  }

 private:
  History& workload_;
};

class Diary
    : public Subject<History, Pages, Messages<Append, AppendAndRespond, Peek, Tidy, ShowPages>> {
 public:
  using Subject::Subject;

  Task<Result<void>> onStart() override {
    workload_.shown(glimpse(), "a recovery");
    co_return {};
  }

  Task<Glimpse> handle(Append request) {
    co_await keepTheTurn();
    Glimpse mine;
    if (trial_.oneIn(3)) {
      auto write = persist(batchOf(request.token));
      mine = glimpse();
      co_await write;
      workload_.shown(mine, "the code after persist");
    } else {
      auto write = persistAsync(batchOf(request.token));
      mine = glimpse();
      co_await gossip();
      if (trial_.oneIn(3)) {
        co_await write;
        workload_.shown(mine, "the code after persistAsync");
      }
    }
    co_await keepTheTurn();
    co_return glimpse();
  }

  Task<void> handle(AppendAndRespond request, Responder<Glimpse> responder) {
    persistAsync(batchOf(request.token));
    if (trial_.oneIn(2)) {
      responder.reply(glimpse());
    } else {
      background(respondLater(std::move(responder)));
    }
    co_return;
  }

  Task<Glimpse> handle(Peek request) {
    if (request.mayGossip) co_await gossip();
    if (trial_.oneIn(4)) {
      const Glimpse before = glimpse();
      co_await flush();
      workload_.shown(before, "the code after flush");
    }
    co_return glimpse();
  }

  Task<Result<void>> handle(Tidy) {
    const Glimpse before = glimpse();
    PERDURE_CHECK(co_await saveSnapshot());
    workload_.shown(before, "a snapshot");
    if (trial_.oneIn(3)) co_return {};
    co_return co_await deleteEvents(before.events - trial_.below(before.events / 2 + 1));
  }

  Task<Pages> handle(ShowPages) {
    glimpse();
    co_return state();
  }

 private:
  Glimpse glimpse() {
    const std::vector<std::uint64_t>& tokens = state().tokens;
    trial_.expect(lastEventNumber() == tokens.size(), "events are numbered without a gap");
    return {number(), tokens.size(), tokens.empty() ? 0 : tokens.back()};
  }

  Batch batchOf(std::uint64_t token) {
    Batch batch;
    for (std::uint64_t part = 0; part < partsOf(token); ++part) {
      batch.add(event<Wrote>(token, std::string(trial_.below(trial_.oneIn(20) ? 3000 : 30), 'x')));
    }
    return batch;
  }

  Task<void> keepTheTurn() {
    const std::uint64_t before = lastEventNumber();
    co_await trial_.misbehave();
    trial_.expect(lastEventNumber() == before, "a handler keeps the turn while it waits");
  }

  Task<Result<void>> respondLater(Responder<Glimpse> responder) {
    co_await trial_.misbehave();
    responder.reply(glimpse());
    co_return {};
  }

  /// Shows the state to another actor in one of the ways that the gate covers, or not at all.
  Task<void> gossip() {
    const auto witness = trial_.entity<Witness>(system(), "witness", trial_.below(3));
    [[maybe_unused]] Result<void> ignored;
    switch (trial_.below(10)) {
      case 0:
      case 1:
        ignored = witness.tell(glimpse());
        break;
      case 2:
        ignored = co_await witness.send(glimpse());
        break;
      case 3:
        ignored = co_await witness.ask(glimpse());
        break;
      case 4: {
        TaskGroup children;
        children.spawn(witness.ask(glimpse()));
        ignored = co_await children.join();
        break;
      }
      case 5:
        persistAsync(deliver(witness, glimpse()));
        break;
      default:
        break;
    }
  }
};

void History::host(System& system) {
  trial.host<Diary>(system, "diary", this);
  trial.host<Witness>(system, "witness", this);
}

Task<void> History::act(System& system) {
  const std::uint64_t number = trial.below(diaries_);
  const auto diary = trial.entity<Diary>(system, "diary", number);
  const std::uint64_t known = answered_[number];
  // A node that has lost its lease keeps an actor only until it tries to write. So for a stale read
  // to be possible, nobody writes while a lease runs out, and then only one node's clients do.
  const Duration time = trial.simulation().elapsed();
  const bool lull = trial.shared && time > 400ms && (time < 2s || trial.nodeOf(system) != writer_);
  const std::uint64_t choice = lull ? 1 : trial.below(12);
  if (choice == 0) {
    [[maybe_unused]] const Result<void> mayFail = co_await diary.ask<Tidy>();
    co_return;
  }
  Result<Glimpse> answer;
  if (choice <= 3) {
    answer = co_await diary.ask<Peek>(!lull);
  } else {
    const std::uint64_t token = appends_.begin();
    if (choice <= 5) {
      answer = co_await diary.ask<AppendAndRespond>(token);
    } else {
      answer = co_await diary.ask<Append>(token);
    }
    appends_.answered(token, answer);
  }
  if (!answer) co_return;
  shown(*answer, "a reply");
  trial.expect(answer->events >= known,
               "an answer includes every write that was acknowledged before its request");
  answered_[number] = std::max(answered_[number], answer->events);
}

void History::checkDiary(std::uint32_t diary, const Pages& pages,
                         std::vector<std::uint64_t>& stored) {
  const std::vector<std::uint64_t>& tokens = pages.tokens;
  for (auto at = tokens.begin(); at != tokens.end();) {
    const std::uint64_t token = *at;
    const auto end = std::find_if(at, tokens.end(), [&](auto each) { return each != token; });
    trial.expect(std::cmp_equal(end - at, partsOf(token)), "a write is stored whole, and once");
    stored.push_back(token);
    at = end;
  }
  for (const auto& [glimpse, how] : shown_) {
    if (glimpse.diary != diary || glimpse.events == 0) continue;
    if (glimpse.events > tokens.size() || tokens[glimpse.events - 1] != glimpse.lastToken) {
      trial.expect(false, fmt::format("{} showed request {} as event {} of diary {}; it was undone",
                                      how, glimpse.lastToken, glimpse.events, diary));
    }
  }
}

Task<Result<void>> History::check(System& system) {
  std::vector<std::uint64_t> stored;
  for (std::uint32_t number = 0; number < diaries_; ++number) {
    const auto diary = trial.entity<Diary>(system, "diary", number);
    PERDURE_TRY(const Pages pages, co_await diary.ask<ShowPages>());
    checkDiary(number, pages, stored);
  }
  appends_.check(trial, stored);
  co_return {};
}

const Registered<History> registered("history");
const RegisteredShared<History> registeredShared("history");

}  // namespace perdure::simulated::history
