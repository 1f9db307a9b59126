#include "journal/model.hpp"

#include <fmt/format.h>

#include <ranges>
#include <set>

#include "perdure/core/detail/propagate.hpp"

namespace perdure::test {
namespace {

// Names and tags that are prefixes of each other, to catch keys that run together.
const std::vector<std::string> modelNames{"a", "ab", std::string("a\0", 2), "b", "\xff", "c", "d"};
const std::vector<std::string> modelTags{"t", "tt", "u"};

std::string randomText(Random& random, std::uint64_t longest) {
  std::string text = std::to_string(random.next());
  text.resize(random.below(longest), static_cast<char>('a' + random.below(26)));
  return text;
}

std::string showHead(const Head& head) {
  return fmt::format("{}+{} trimmed {}+{} wake {} snapshots {},{}", head.last.events,
                     head.last.ledger, head.trimmed.events, head.trimmed.ledger,
                     head.wake.time_since_epoch().count(), head.snapshots[0], head.snapshots[1]);
}

std::string showRecord(std::uint64_t number, Timestamp time, std::string_view payload) {
  return fmt::format("{}@{}={};", number, time.time_since_epoch().count(), payload);
}

std::string questionOn(std::string_view name, Stream stream) {
  return fmt::format("{} of {}", stream == Stream::Events ? "events" : "ledger", name);
}

Result<std::string> askStream(Rig& rig, Random& random, const std::string& key, Stream stream,
                              const Head& head) {
  std::string text;
  for (std::uint64_t next = head.trimmed[stream] + 1; next <= head.last[stream];) {
    const std::uint64_t to = next + random.below(60);
    PERDURE_GET(const Chunk chunk, rig.run(rig->read(key, stream, next, to, random.below(8000))));
    if (chunk.first != next || chunk.count == 0 || next + chunk.count > to + 1) return "bad chunk";
    std::string_view frames = chunk.frames;
    RecordView record;
    for (const Chunk::Stamp& stamp : chunk.stamps) {
      for (std::uint32_t i = 0; i < stamp.count && takeRecord(frames, record); ++i) {
        text += showRecord(next++, stamp.time, record.payload);
      }
    }
    if (!frames.empty() || next != chunk.first + chunk.count) return "bad stamps";
  }
  return text;
}

Result<std::string> askSnapshots(Rig& rig, const std::string& key, const Head& head) {
  std::string text;
  for (const std::uint64_t number : head.snapshots) {
    if (number == 0) continue;
    PERDURE_GET(const Snapshot snapshot, rig.run(rig->loadSnapshot(key, number)));
    text += snapshot.type == &textType() ? snapshot.payload + ";" : "another type";
  }
  return text;
}

Result<std::string> askNames(Rig& rig, Random& random) {
  std::string text;
  for (std::string after;;) {
    PERDURE_GET(const auto page, rig.run(rig->names("kind", after, 1 + random.below(5))));
    if (page.empty()) return text;
    for (const std::string& name : page) text += name + ";";
    after = page.back();
  }
}

Result<std::string> askWakes(Rig& rig, Random& random) {
  std::string text;
  for (std::optional<WakeEntry> after;;) {
    PERDURE_GET(const auto page, rig.run(rig->wakeEntries("kind", after, 1 + random.below(5))));
    if (page.empty()) return text;
    for (const WakeEntry& entry : page) text += showRecord(0, entry.due, entry.name);
    after = page.back();
  }
}

Result<std::string> askTag(Rig& rig, Random& random, const std::string& tag) {
  std::string text;
  for (std::uint64_t after = 0;;) {
    PERDURE_GET(const auto page, rig.run(rig->readTag(tag, after, 1 + random.below(40), true)));
    if (page.empty()) return text;
    for (const TaggedEvent& event : page) {
      text += fmt::format("{}:{}", event.position, event.key);
      text += showRecord(event.number, event.time, event.payload);
    }
    after = page.back().position;
  }
}

}  // namespace

Answers askEverything(Rig& rig, Random& random) {
  Answers answers;
  for (const std::string& name : modelNames) {
    const std::string key = keyOf(name);
    const Result<Head> head = rig.run(rig->head(key));
    answers.emplace("head of " + name, head.map(showHead));
    if (!head) continue;
    for (const Stream stream : {Stream::Events, Stream::Ledger}) {
      answers.emplace(questionOn(name, stream), askStream(rig, random, key, stream, *head));
    }
    answers.emplace("snapshots of " + name, askSnapshots(rig, key, *head));
  }
  answers.emplace("names", askNames(rig, random));
  answers.emplace("wakes", askWakes(rig, random));
  for (const std::string& tag : modelTags) answers.emplace("tag " + tag, askTag(rig, random, tag));
  return answers;
}

std::string firstDifference(const Answers& got, const Answers& expected) {
  for (const auto& [question, answer] : got) {
    const std::string& right = *expected.at(question);
    if (answer && *answer == right) continue;
    return fmt::format("{}: got {:.500}\nexpected {:.500}", question,
                       answer ? *answer : toString(answer.error()), right);
  }
  return {};
}

std::shared_ptr<WriteBatch> Model::randomBatch(Random& random, std::uint64_t epoch) const {
  auto batch = std::make_shared<WriteBatch>();
  batch->time = Timestamp(std::chrono::seconds(random.below(1000)));
  std::map<std::string, PerStream<std::uint64_t>> ends;
  for (const auto& [key, actor] : actors_) ends[key] = actor.last();
  const bool tagged = random.below(2) == 0;
  for (std::uint64_t writes = 1 + random.below(5); writes != 0; --writes) {
    const std::string key = keyOf(
        modelNames[random.below(1 + random.below(modelNames.size() + 1)) % modelNames.size()]);
    PerStream<std::uint64_t>& end = ends[key];
    AtomicWrite& write = batch->begin(ActorKey(key), epoch, end);
    const std::uint64_t events = random.below(random.below(8) == 0 ? 20 : 3);
    const std::uint64_t ledger = random.below(3) + (events == 0 ? 1 : 0);
    for (std::uint64_t i = 0; i < events; ++i) {
      TestRecord event{randomText(random, random.below(20) == 0 ? 3000 : 40)};
      for (const std::string& tag : modelTags) {
        if (tagged && random.below(3) == 0) event.tags.push_back(tag);
      }
      write.tagged |= !event.tags.empty();
      addRecord(*batch, Stream::Events, event);
    }
    for (std::uint64_t i = 0; i < ledger; ++i) {
      addRecord(*batch, Stream::Ledger, {randomText(random, 60)});
    }
    end = {end.events + events, end.ledger + ledger};
    if (random.below(3) == 0) write.trimLedger = end.ledger - random.below(end.ledger / 2 + 1);
    if (const std::uint64_t wake = random.below(12); wake < 5) {
      write.wake = wake == 4 ? never : Timestamp(std::chrono::seconds(wake));
    }
  }
  return batch;
}

std::optional<Model::Errand> Model::randomErrand(Random& random) const {
  const auto actor = actors_.find(keyOf(modelNames[random.below(modelNames.size())]));
  if (actor == actors_.end() || actor->second.last().events == 0) return std::nullopt;
  const std::uint64_t last = actor->second.last().events;
  Errand errand{actor->first, last - random.below(std::min<std::uint64_t>(last, 8)), {}};
  if (random.below(2) == 0) errand.payload = randomText(random, random.below(2) == 0 ? 50 : 9000);
  return errand;
}

Task<Result<void>> Model::start(Journal& journal, std::uint64_t epoch, const Errand& errand) {
  if (!errand.payload) return journal.deleteEvents(errand.key, epoch, errand.number);
  return journal.saveSnapshot(errand.key, epoch, {errand.number, &textType(), *errand.payload});
}

bool Model::apply(const WriteBatch& batch, const AtomicWrite& write) {
  const std::string key(batch.keyOf(write).bytes());
  const auto known = actors_.find(key);
  if (write.expected != (known == actors_.end() ? Actor().last() : known->second.last())) {
    return false;
  }
  Actor& actor = actors_[key];
  for (const Stream stream : {Stream::Events, Stream::Ledger}) {
    std::string_view frames = batch.framesOf(write, stream);
    for (RecordView record; takeRecord(frames, record);) {
      actor.records[stream].push_back({batch.time, std::string(record.payload)});
      record.forEachTag([&](std::string_view tag) {
        tags_[std::string(tag)].emplace_back(key, actor.last().events);
      });
    }
  }
  actor.trimmed.ledger = std::max(actor.trimmed.ledger, write.trimLedger);
  actor.wake = write.wake.value_or(actor.wake);
  return true;
}

void Model::apply(const WriteBatch& batch) {
  for (const AtomicWrite& write : batch.writes) apply(batch, write);
}

void Model::apply(const Errand& errand) {
  Actor& actor = actors_.at(errand.key);
  auto& snapshots = actor.snapshots;
  if (errand.payload) {
    snapshots[errand.number] = *errand.payload;
  } else {
    actor.trimmed.events = std::max(actor.trimmed.events, errand.number);
  }
  snapshots.erase(snapshots.begin(), snapshots.lower_bound(actor.trimmed.events));
  if (snapshots.size() > 2) snapshots.erase(snapshots.begin());
}

Answers Model::answers() const {
  std::map<std::string, std::string> texts{{"names", ""}, {"wakes", ""}};
  std::set<std::pair<Timestamp, std::string>> wakes;
  for (const std::string& name : std::set(modelNames.begin(), modelNames.end())) {
    const auto known = actors_.find(keyOf(name));
    const Actor& actor = known != actors_.end() ? known->second : Actor();
    Head head{0, actor.last(), actor.trimmed, actor.wake, {}};
    std::string& snapshots = texts["snapshots of " + name];
    for (const auto& [number, payload] : std::views::reverse(actor.snapshots)) {
      head.snapshots[snapshots.empty() ? 0 : 1] = number;
      snapshots += payload + ";";
    }
    texts["head of " + name] = showHead(head);
    for (const Stream stream : {Stream::Events, Stream::Ledger}) {
      std::string& text = texts[questionOn(name, stream)];
      for (std::uint64_t i = actor.trimmed[stream]; i < head.last[stream]; ++i) {
        text += showRecord(i + 1, actor.records[stream][i].time, actor.records[stream][i].payload);
      }
    }
    if (known != actors_.end()) texts["names"] += name + ";";
    if (actor.wake != never) wakes.emplace(actor.wake, name);
  }
  for (const auto& [due, name] : wakes) texts["wakes"] += showRecord(0, due, name);
  for (const std::string& tag : modelTags) texts["tag " + tag];
  for (const auto& [tag, events] : tags_) {
    std::uint64_t position = 0;
    for (const auto& [key, number] : events) {
      const Actor& actor = actors_.at(key);
      ++position;
      if (number <= actor.trimmed.events) continue;
      const Record& record = actor.records.events[number - 1];
      texts["tag " + tag] +=
          fmt::format("{}:{}{}", position, key, showRecord(number, record.time, record.payload));
    }
  }
  return {texts.begin(), texts.end()};
}

void runWorkload(Rig& rig, Model& model, Random& random, int steps,
                 const std::function<void()>& stored) {
  const std::uint64_t epoch = rig.head("a").epoch;
  for (int step = 0; step < steps; ++step) {
    const auto errand = random.below(3) == 0 ? model.randomErrand(random) : std::nullopt;
    if (errand) {
      must(rig.run(Model::start(*rig, epoch, *errand)));
      model.apply(*errand);
    } else {
      const auto batch = model.randomBatch(random, epoch);
      must(rig.append(batch));
      model.apply(*batch);
    }
    if (stored) stored();
  }
}

}  // namespace perdure::test
