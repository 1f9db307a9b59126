#include "simulation/handler_oracle.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

namespace perdure::simulated::handlers {
namespace {

template <class Enum, std::size_t Size>
const char* wordFor(Enum value, const std::array<const char*, Size>& words) {
  return words.at(static_cast<std::size_t>(value));
}

std::string describeRun(const Run& run) {
  static constexpr std::array places{"pending", "atomic", "later", "expendable", "refused"};
  static constexpr std::array endings{"is cut short", "succeeds", "rejects", "fails"};
  std::string text = fmt::format("run {}{}:", run.number, run.rejects ? " (with reject)" : "");
  for (const Run::Write& write : run.writes) {
    text +=
        fmt::format(" {} write{},", wordFor(write.place, places), write.stored ? "" : " (lost)");
  }
  return text + ' ' + wordFor(run.ending, endings);
}

bool tookEffect(const Run* run) { return run->stored(Place::Atomic) && !run->rejects; }

bool succeeded(const Run* run) {
  if (run->made(Place::Atomic)) return tookEffect(run);
  return run->ending == Ending::Success && !run->failed();
}

bool storedARejection(const Run* run) { return run->stored(Place::Atomic) && run->rejects; }

bool rejected(const Run* run) {
  if (run->made(Place::Atomic)) return storedARejection(run);
  return run->ending == Ending::Rejection && !run->failed();
}

}  // namespace

bool Run::made(Place place) const { return std::ranges::count(writes, place, &Write::place) != 0; }

bool Run::stored(Place place) const {
  return std::ranges::any_of(writes,
                             [&](Write each) { return each.place == place && each.stored; });
}

bool Run::failed() const {
  if (rejects) return false;  // that write settles the message, however the handler ends
  return made(Place::Refused) || ending == Ending::Failure ||
         (ending == Ending::Rejection && made(Place::Atomic));
}

std::size_t Oracle::Job::decisions(Decision decision) const {
  return std::ranges::count(handling.decisions, decision) +
         std::ranges::count(compensation.decisions, decision);
}

std::uint64_t Oracle::add(Channel channel, std::uint32_t sender, std::uint32_t receiver) {
  Job& job = jobs_.emplace_back();
  job.channel = channel;
  job.sender = sender;
  job.receiver = receiver;
  return job.token = jobs_.size();
}

Run& Oracle::beginRun(std::uint64_t token, bool compensates) {
  Job& job = jobs_.at(token - 1);
  if (job.channel != Channel::Ask) trial_.expectUnprompted();
  Run& run = runs_.emplace_back();
  run.number = runs_.size() - 1;
  run.token = token;
  (compensates ? job.compensation : job.handling).runs.push_back(&run);
  return run;
}

std::size_t Oracle::runsOf(std::uint64_t token) const {
  const Job& job = jobs_.at(token - 1);
  return job.handling.runs.size() + job.compensation.runs.size();
}

void Oracle::answered(std::uint64_t token, const Result<void>& answer) {
  jobs_.at(token - 1).answer = answer;
}

Oracle::Stage& Oracle::stageOf(std::uint64_t token, Hold hold) {
  Job& job = jobs_.at(token - 1);
  expect(hold != Hold::Restored, job, "only a restore holds a delivery as restored");
  return hold == Hold::PartlyCompensated ? job.compensation : job.handling;
}

void Oracle::held(std::uint64_t token, Hold hold, bool byOnHeld) {
  stageOf(token, hold).held = true;
  if (byOnHeld) jobs_.at(token - 1).ranOnHeld = true;
}

void Oracle::deciding(std::uint64_t token, Hold hold, Decision decision) {
  stageOf(token, hold).decisions.push_back(decision);
  jobs_.at(token - 1).runsBeforeDecision = runsOf(token);
}

void Oracle::expect(bool holds, const Job& job, std::string_view promise) const {
  if (holds) return;
  static constexpr std::array channels{"delivery", "timer", "ask"};
  std::string text =
      fmt::format("{}\n{} {}, from {} to {}", promise, wordFor(job.channel, channels), job.token,
                  job.sender, job.receiver);
  if (job.answer && !*job.answer) text += ", answered " + toString(job.answer->error());
  for (const Stage* stage : {&job.handling, &job.compensation}) {
    const char* name = stage == &job.handling ? "handler" : "onRejected";
    for (const Run* run : stage->runs) text += fmt::format("\n  {}, {}", name, describeRun(*run));
    if (stage->held) text += fmt::format("\n  held after its {}", name);
    for (const Decision decision : stage->decisions) {
      if (decision == Decision::Abandon) text += ", abandoned";
      if (decision == Decision::Resend) text += ", resent";
      if (decision == Decision::Compensate) text += ", compensated";
    }
  }
  trial_.expect(false, text);
}

void Oracle::checkAsk(const Job& job) const {
  const std::vector<const Run*>& runs = job.handling.runs;
  expect(runs.size() <= 1, job, "an ask is handled at most once");
  if (!job.answer) return;
  if (*job.answer) {
    expect(!runs.empty() && !runs.front()->failed() && succeeded(runs.front()), job,
           "an asker hears of success only if the handler succeeded");
    if (runs.empty()) return;
    for (const Run::Write& write : runs.front()->writes) {
      expect(write.stored || write.place == Place::Expendable, job,
             "all writes of an ask that succeeded are stored");
    }
    return;
  }
  const ErrorCode code = job.answer->error().code;
  if (runs.empty() || mayBeStored(code)) return;
  const Run& run = *runs.front();
  const bool rejection = code == ErrorCode::Rejected && (run.rejects || !run.made(Place::Atomic));
  expect(rejection || std::ranges::none_of(run.writes, &Run::Write::stored), job,
         "an asker never hears that nothing was stored once something was");
}

void Oracle::checkSending(const Job& job) const {
  // A timer stays within its actor, so it can fire on a state that is not yet durable.
  const auto shows = [&](const Run* run) {
    return job.channel == Channel::Delivery ||
           std::ranges::any_of(run->writes, &Run::Write::stored);
  };
  expect(job.position || std::ranges::none_of(job.handling.runs, shows), job,
         "nothing is sent that was not stored");
  if (!job.answer) return;
  if (*job.answer) {
    expect(job.position.has_value(), job, "a request that was acknowledged is stored");
  } else {
    expect(!job.position || mayBeStored(job.answer->error().code), job,
           "a request that was refused is not stored");
  }
}

void Oracle::checkStage(const Job& job, const Stage& stage, std::size_t repeats) const {
  std::size_t groups = 0;
  std::size_t partlyDone = 0;
  bool hasCause = false;
  for (const Run* run : stage.runs) {
    const bool stored = run->stored(Place::Atomic);
    for (const Run::Write& write : run->writes) {
      expect(write.place != Place::Refused || !write.stored, job, "a refused write is not stored");
      expect(write.place != Place::Atomic || write.stored == stored || job.channel == Channel::Ask,
             job, "the writes up to a handler's next suspension are stored whole or not at all");
    }
    // An actor holds its own timers and rejections, and can see a hold that a crash then undoes.
    const bool ownHold = job.channel == Channel::Timer || &stage == &job.compensation;
    if (stored || (ownHold && run->made(Place::Atomic))) {
      hasCause |= run->made(Place::Later) || run->failed() ||
                  (run->ending == Ending::CutShort && !run->rejects);
    }
    if (!stored) continue;
    ++groups;
    // A fault right after the atomic write can hide a failure, but not a write that is stored.
    if (run->stored(Place::Later) || (!trial_.faulty && run->failed())) ++partlyDone;
  }
  if (job.channel == Channel::Ask) return;
  expect(groups <= 1 + repeats, job,
         "a message takes effect once, unless someone decides otherwise");
  expect(partlyDone <= stage.decisions.size(), job, "what is partly done is held for a decision");
  expect(hasCause || !stage.held, job, "only what is partly done is held");
}

void Oracle::checkOutcome(const Job& job) const {
  const std::vector<const Run*>& handlings = job.handling.runs;
  const std::vector<const Run*>& compensations = job.compensation.runs;
  const std::size_t resends = job.decisions(Decision::Resend);
  const std::size_t ordered = job.decisions(Decision::Compensate);
  const std::size_t abandons = job.decisions(Decision::Abandon);
  const bool compensated = std::ranges::any_of(compensations, succeeded);
  const bool wasRejected = std::ranges::any_of(handlings, rejected);
  if (job.channel == Channel::Timer) {
    expect(std::ranges::any_of(handlings, succeeded) || wasRejected, job, "no timer is lost");
  } else {
    expect(std::ranges::any_of(handlings, succeeded) || compensated || abandons != 0, job,
           "a delivery takes effect or is compensated");
    expect(
        compensated || abandons + resends != 0 || std::ranges::none_of(handlings, storedARejection),
        job, "a rejection that is stored is compensated");
  }
  if (!compensations.empty() && ordered == 0) {
    expect(wasRejected, job, "only a rejection or a decision leads to onRejected");
    expect(std::cmp_less_equal(std::ranges::count_if(handlings, tookEffect), resends), job,
           "a delivery that took effect is not compensated");
  }
  if (job.certainDecisions == 1 && resends + ordered + abandons == 1 && abandons == 0) {
    expect(runsOf(job.token) > job.runsBeforeDecision, job, "a decision is carried out");
  }
}

void Oracle::checkOrder(std::span<const Mark> marks) const {
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::size_t> latest;
  for (const Mark& mark : marks) {
    const Run& run = runs_[mark.run];
    const Job& job = jobs_[run.token - 1];
    if (job.channel != Channel::Delivery || !job.position || job.decisions(Decision::Resend) != 0 ||
        run.writes[mark.write].place != Place::Atomic ||
        std::ranges::count(job.handling.runs, &run) == 0) {
      continue;
    }
    const std::size_t before = std::exchange(latest[{job.sender, job.receiver}], *job.position);
    expect(before <= *job.position, job, "deliveries take effect in order");
  }
}

void Oracle::check(std::span<const std::uint64_t> sent, std::span<const Mark> marks) {
  for (Job& job : jobs_) job.position.reset();
  for (Run& run : runs_) {
    for (Run::Write& write : run.writes) write.stored = false;
  }
  for (std::size_t position = 0; position < sent.size(); ++position) {
    Job& job = jobs_.at(sent[position] - 1);
    expect(!std::exchange(job.position, position), job, "a request takes effect once");
  }
  for (const Mark& mark : marks) {
    const bool before = std::exchange(runs_.at(mark.run).writes.at(mark.write).stored, true);
    trial_.expect(!before, "a write is stored once");
  }
  for (const Job& job : jobs_) {
    const std::size_t resends = job.decisions(Decision::Resend);
    checkStage(job, job.handling, resends);
    checkStage(job, job.compensation, resends + job.decisions(Decision::Compensate));
    if (job.channel == Channel::Ask) {
      checkAsk(job);
    } else {
      checkSending(job);
      if (job.position) checkOutcome(job);
    }
  }
  checkOrder(marks);
}

}  // namespace perdure::simulated::handlers
