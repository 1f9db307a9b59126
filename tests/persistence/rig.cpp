#include "rig.hpp"

#include <algorithm>
#include <fstream>
#include <iterator>
#include <sstream>

namespace perdure::test {

void Story::apply(const Said& event) {
  if (!poison.empty() && event.word == poison) throw std::runtime_error("poisoned");
  ++applied;
  words += (words.empty() ? "" : " ") + event.word;
}

Lines Stage::heard() const {
  Lines words;
  for (const Arrival& arrival : arrivals) words.push_back(arrival.word);
  return words;
}

Done Witness::onStart() {
  if (stage_->witnessFailures == 0) co_return {};
  --stage_->witnessFailures;
  co_return fail(ErrorCode::Unavailable, "not ready");
}

Task<void> Witness::handle(Say say, Responder<void> responder) {
  stage_->arrivals.push_back({say.word, deliveryId(), now()});
  const auto verdict = stage_->verdict ? stage_->verdict(say.word) : Result<void>();
  if (verdict) {
    responder.reply(*verdict);
  } else {
    unanswered_.push_back(std::move(responder));
  }
  co_return;
}

ActorRef<Witness> Puppet::witness(std::string_view name) const {
  return system().entities<Witness>("witness")[name];
}

Done Puppet::onStart() {
  ++stage_->starts[std::string(id())];
  if (stage_->onStart == nullptr) co_return {};
  co_return co_await stage_->onStart(*this, std::string());
}

Done Puppet::onRejected(Unconfirmed delivery) {
  if (stage_->onRejected == nullptr) return PersistentActor::onRejected(std::move(delivery));
  return stage_->onRejected(*this, std::move(delivery));
}

Done Puppet::onUnconfirmed(Unconfirmed delivery) {
  if (stage_->onUnconfirmed == nullptr) return PersistentActor::onUnconfirmed(std::move(delivery));
  return stage_->onUnconfirmed(*this, std::move(delivery));
}

Done Puppet::onHeld(Unconfirmed delivery) {
  if (stage_->onHeld == nullptr) return PersistentActor::onHeld(std::move(delivery));
  return stage_->onHeld(*this, std::move(delivery));
}

Done Puppet::handle(Say say) {
  if (stage_->onSay != nullptr) co_return co_await stage_->onSay(*this, say.word);
  co_await persistAsync(said(say.word));
  co_return {};
}

Done Puppet::handle(Run run) { return run.script(*this, std::move(run.word)); }

Task<std::string> Puppet::handle(Recite) { co_return state().words; }

Task<void> Puppet::handle(SayAndRespond say, Responder<void> responder) {
  persistAsync(said(say.word));
  responder.reply({});
  co_return;
}

Done sayHeld(Puppet& self, std::string word) {
  self.note("+" + word);
  co_await self.persist(said(word));
  self.note("-" + word);
  co_return {};
}

Done sayAsync(Puppet& self, std::string word) {
  self.note("+" + word);
  co_await self.persistAsync(said(word));
  self.note("-" + word);
  co_return {};
}

Done justNote(Puppet& self, std::string word) {
  self.note(std::move(word));
  co_return {};
}

Done takeSnapshot(Puppet& self, std::string) { return self.saveSnapshot(); }

Done deleteUpTo(Puppet& self, std::string number) { return self.deleteEvents(std::stoull(number)); }

Done tellWitness(Puppet& self, std::string words) {
  Batch batch;
  for (const std::string& word : split(words)) batch.add(self.toWitness(word));
  co_await self.persist(std::move(batch));
  co_return {};
}

Done tellB(Puppet& self, std::string words) {
  Batch batch;
  for (const std::string& word : split(words)) batch.add(self.toPuppet("b", word));
  co_await self.persist(std::move(batch));
  co_return {};
}

Verdict tryAgain(const std::string&) { return fail(ErrorCode::Unavailable, "busy"); }
Verdict staySilent(const std::string&) { return std::nullopt; }

Lines bySender(const std::string& story) {
  Lines words;
  for (const bool fromA : {true, false}) {
    std::ranges::copy_if(split(story), std::back_inserter(words),
                         [&](const std::string& word) { return word.starts_with('a') == fromA; });
  }
  return words;
}

Done tellBAndSettle(Puppet& self, std::string words) {
  PERDURE_CHECK(co_await tellB(self, words));
  co_await self.unconfirmedAtMost(0);
  co_return {};
}

Lines split(std::string_view words) {
  std::istringstream stream{std::string(words)};
  return {std::istream_iterator<std::string>(stream), {}};
}

std::string numbered(std::string_view prefix, std::size_t count) {
  std::string words;
  for (std::size_t i = 1; i <= count; ++i) {
    words.append(i > 1 ? " " : "").append(prefix).append(std::to_string(i));
  }
  return words;
}

Rig::Rig() { Story::poison.clear(); }

ActorRef<Puppet> Rig::puppet(std::string_view name) {
  return system().entities<Puppet>("puppet")[name].withTimeout(simulation_ ? 1h : 1min);
}

Result<void> Rig::run(Script script, std::string word, std::string_view name) {
  return await(puppet(name).ask<Run>(script, std::move(word)));
}

void Rig::say(std::string_view words, std::string_view name) {
  for (const std::string& word : split(words)) must(await(puppet(name).ask<Say>(word)));
}

Result<std::string> Rig::story(std::string_view name) { return await(puppet(name).ask<Recite>()); }

std::uint64_t Rig::lastEventNumber(std::string_view name) {
  const Script script = [](Puppet& self, std::string) {
    return justNote(self, std::to_string(self.lastEventNumber()));
  };
  return numberNoted(script, name);
}

std::size_t Rig::unconfirmed(std::string_view name) {
  const Script script = [](Puppet& self, std::string) {
    return justNote(self, std::to_string(self.unconfirmedCount()));
  };
  return numberNoted(script, name);
}

std::uint64_t Rig::numberNoted(Script script, std::string_view name) {
  Lines earlier = std::exchange(stage.notes, {});
  must(run(script, {}, name));
  return std::stoull(std::exchange(stage.notes, std::move(earlier)).back());
}

std::size_t Rig::eventsReplayed(std::string_view name) {
  restart();
  Story::applied = 0;
  must(story(name));
  return Story::applied;
}

bool Rig::logged(std::string_view words) const {
  const std::scoped_lock lock(logMutex_);
  UNSCOPED_INFO(Catch::Detail::stringify(log_));
  return std::ranges::any_of(
      log_, [&](const std::string& line) { return line.find(words) != std::string::npos; });
}

void Rig::host(System& system) {
  if (hostWitnesses) system.host<Witness>("witness", &stage);
  if (hostPuppets) system.host<Puppet>("puppet", &stage);
}

Options Rig::logging(Options options) {
  options.log = [this](LogLevel, std::string_view line) {
    const std::scoped_lock lock(logMutex_);
    log_.emplace_back(line);
  };
  return options;
}

SimRig::SimRig(std::uint64_t seed, Options options)
    : node_(&simulation_.emplace(seed).addNode("node", logging(std::move(options)),
                                               [this](System& system) {
                                                 host(system);
                                                 return nothingMore();
                                               })) {}

void SimRig::holdCommits(std::string_view name) {
  must(story(name));
  settle();
  node_->holdCommits();
}

void SimRig::releaseCommits() {
  node_->releaseCommits();
  settle();
}

Simulation::Pending<void> SimRig::start(Script script, std::string word, std::string_view name) {
  return start(puppet(name).ask<Run>(script, std::move(word)));
}

RealRig::RealRig(Options settings) : options(std::move(settings)) {
  options.journal = directory_ / "journal";
  options.limits.stall = Duration::max();  // or a slow machine would add to the log
  RealRig::restart();
}

void RealRig::restart() {
  close();
  system_ = must(System::start(logging(options)));
  host(*system_);
}

void RealRig::damage(std::string_view bytes) {
  close();
  std::fstream file(options.journal + "/data.mdb", std::ios::in | std::ios::out | std::ios::binary);
  const std::string content(std::istreambuf_iterator<char>(file), {});
  REQUIRE(content.find(bytes) != std::string::npos);
  for (auto at = content.find(bytes); at != std::string::npos; at = content.find(bytes, at + 1)) {
    file.seekp(static_cast<std::streamoff>(at)).put(static_cast<char>(content[at] ^ 1));
  }
}

}  // namespace perdure::test
