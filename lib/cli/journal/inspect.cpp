// The subcommands that print what a journal holds.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <thread>
#include <unordered_map>

#include "cli/journal/actions.hpp"
#include "cli/journal/json_lines.hpp"
#include "cli/journal/progress_line.hpp"
#include "cli/journal/stores.hpp"
#include "cli/journal/viewer.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/core/detail/text.hpp"
#include "perdure/persistence/detail/stored_actor.hpp"

namespace perdure::cli {
namespace {

using namespace detail;

constexpr auto followPause = std::chrono::milliseconds(100);

class ActorLister final : public Viewer {
 public:
  using Viewer::Viewer;

 private:
  Result<void> beginActor(const Head& head) override {
    Json line = actorToJson(key());
    line["lastEvent"] = head.last.events;
    line["deletedUpTo"] = head.trimmed.events;
    if (head.purged != 0) line["purgedUpTo"] = head.purged;
    line["snapshots"] = Json::array();
    for (const std::uint64_t number : head.snapshots) {
      if (number != 0) line["snapshots"].push_back(number);
    }
    line["pending"] = head.wake != never;
    return printLine(line);
  }
};

/// Each scan prints what the scans before it did not.
class EventDumper final : public Viewer {
 public:
  using Viewer::Viewer;

 private:
  Selection::Parts wanted(ActorKey key, const Head& head) override {
    std::uint64_t after = arguments().from - 1;
    if (arguments().follow) {
      std::uint64_t& printed = printed_.try_emplace(std::string(key.bytes()), after).first->second;
      after = std::exchange(printed, std::max(printed, head.last.events));
      if (scans_ > 1 && after < head.trimmed.events) {
        fmt::print(stderr, "perdure: events {} to {} of {} were deleted before they were read\n",
                   after + 1, head.trimmed.events, printable(toString(key)));
      }
    }
    return {{std::min(after, head.last.events), head.last.ledger}, false};
  }

  Result<void> begin(const Lineage&) override {
    ++scans_;
    return {};
  }

  Result<void> records(Stream, const Chunk& chunk) override {
    std::string_view frames = chunk.frames;
    std::uint64_t number = chunk.first;
    RecordView event;
    for (const auto& [count, time] : chunk.stamps) {
      const Json when = timeToJson(time);
      for (std::uint32_t taken = 0; taken < count && takeRecord(frames, event); ++taken) {
        Json line = actorToJson(key());
        line["number"] = number++;
        line["time"] = when;
        event.forEachTag([&](std::string_view tag) { line["tags"].push_back(textToJson(tag)); });
        addValue(line, "event", event.type, event.payload);
        PERDURE_DO(printLine(line));
      }
    }
    return {};
  }

  std::uint64_t scans_ = 0;
  std::unordered_map<std::string, std::uint64_t> printed_;
};

class PendingLister final : public Viewer {
 public:
  using Viewer::Viewer;

 private:
  Selection::Parts wanted(ActorKey, const Head& head) override {
    return {{head.last.events, head.wake != never ? 0 : head.last.ledger}, false};
  }

  Result<void> beginActor(const Head& head) override {
    ledger_ = head.wake != never ? std::make_unique<Ledger>(head.trimmed.ledger) : nullptr;
    return {};
  }

  Result<void> records(Stream, const Chunk& chunk) override {
    return replayChunk(*ledger_, chunk).map_error([this](const Error& error) {
      return Error(error.code, toString(key()) + ": " + error.message);
    });
  }

  Result<void> endActor() override {
    const std::unique_ptr<Ledger> ledger = std::move(ledger_);
    if (!ledger) return {};
    ledger->replayed();
    for (const Outgoing* delivery : deliveriesIn(*ledger)) {
      PERDURE_DO(printDelivery(delivery->lane->destination(), *delivery));
    }
    for (const auto& [name, timer] : ledger->timers.all()) {
      Json line = actorToJson(key());
      line["timer"] = textToJson(name);
      line["due"] = timeToJson(timer.due);
      addValue(line, "message", timer.type, timer.payload);
      PERDURE_DO(printLine(line));
    }
    return {};
  }

  Result<void> printDelivery(Address destination, const Outgoing& delivery) {
    Json line = actorToJson(key());
    line["delivery"] = toString(publicId(delivery.id));
    line["to"] = actorToJson(destination.key());
    if (!destination.peer().empty()) line["to"]["peer"] = textToJson(destination.peer());
    line["since"] = timeToJson(delivery.created);
    if (!delivery.isQueued()) {
      line["state"] = delivery.stage == Outgoing::Stage::Rejected     ? "rejected"
                      : delivery.stage == Outgoing::Stage::PartlyDone ? "partly done"
                                                                      : "partly compensated";
      line["reason"] = textToJson(delivery.lastError->message);
    }
    addValue(line, "message", delivery.type, delivery.payload.view());
    return printLine(line);
  }

  std::unique_ptr<Ledger> ledger_;
};

class StatsCollector final : public Viewer {
 public:
  using Viewer::Viewer;

  Json summary(std::uint64_t usedBytes, bool isCopy) {
    progress_.wipe();
    Json kinds = Json::array();
    Tally actors;
    for (const auto& [kind, tally] : kinds_) {
      kinds.push_back({{"kind", textToJson(kind)}, {"actors", tally.count}, {"events", tally.sum}});
      actors = {actors.count + tally.count, actors.sum + tally.sum};
    }
    std::map<std::string, Tally> named;
    for (const auto& [fingerprint, tally] : eventTypes_) {
      Tally& total = named[typeName(fingerprint)];
      total = {total.count + tally.count, total.sum + tally.sum};
    }
    Json types = Json::array();
    for (const auto& [name, tally] : named) {
      types.push_back({{"type", name}, {"events", tally.count}, {"bytes", tally.sum}});
    }
    Json branches = Json::array();
    for (const auto& [generation, time] : lineage_.branches) {
      branches.push_back({{"generation", generation.number},
                          {"nonce", fmt::format("{:016x}", generation.nonce)},
                          {"since", timeToJson(time)}});
    }
    return {{"store", bytesToJson(lineage_.storeId)["hex"]},
            {"generation", lineage_.current().number},
            {"branches", branches},
            {"copy", isCopy},
            {"usedBytes", usedBytes},
            {"actors", actors.count},
            {"actorsPending", pending_},
            {"events", actors.sum},
            {"deletedEvents", deleted_},
            {"ledgerRecords", ledgerRecords_},
            {"snapshots", snapshots_.count},
            {"snapshotBytes", snapshots_.sum},
            {"tags", tags_},
            {"kinds", kinds},
            {"types", types}};
  }

 private:
  struct Tally {
    std::uint64_t count = 0;
    std::uint64_t sum = 0;
    void add(std::uint64_t amount) {
      ++count;
      sum += amount;
    }
  };

  bool wantsTags() const override { return true; }
  Selection::Parts wanted(ActorKey, const Head& head) override {
    return {{0, head.last.ledger}, true};
  }
  Result<void> begin(const Lineage& lineage) override {
    lineage_ = lineage;
    return {};
  }
  Result<void> beginActor(const Head& head) override {
    kinds_[std::string(key().kind())].add(head.last.events - head.trimmed.events);
    deleted_ += head.trimmed.events;
    ledgerRecords_ += head.last.ledger - head.trimmed.ledger;
    pending_ += head.wake != never ? 1 : 0;
    return {};
  }
  Result<void> records(Stream, const Chunk& chunk) override {
    std::string_view frames = chunk.frames;
    for (RecordView event; takeRecord(frames, event);) {
      eventTypes_[event.type].add(event.payload.size());
    }
    progress_.show(counted_ += chunk.count);
    return {};
  }
  Result<void> snapshot(const SnapshotPart& part) override {
    if (part.offset == 0) snapshots_.add(part.size);
    return {};
  }
  Result<void> tag(std::string_view, std::uint64_t) override {
    ++tags_;
    return {};
  }

  ProgressLine progress_{"counting", "events"};
  Lineage lineage_;
  std::map<std::string, Tally> kinds_;
  std::unordered_map<std::uint64_t, Tally> eventTypes_;
  Tally snapshots_;
  std::uint64_t counted_ = 0;
  std::uint64_t deleted_ = 0;
  std::uint64_t ledgerRecords_ = 0;
  std::uint64_t pending_ = 0;
  std::uint64_t tags_ = 0;
};

}  // namespace

Result<void> listActors(const JournalArguments& arguments) { return ActorLister(arguments).run(); }

Result<void> listPending(const JournalArguments& arguments) {
  return PendingLister(arguments).run();
}

Result<void> dumpEvents(const JournalArguments& arguments) {
  EventDumper dumper(arguments);
  if (!arguments.follow) return dumper.run();
  PERDURE_GET(const auto source, openSource(arguments.address));
  for (bool first = true;; first = false) {
    const auto start = std::chrono::steady_clock::now();
    PERDURE_DO(dumper.scan(*source));
    PERDURE_DO(flushLines());
    // Each round looks at every selected head, so on a large store it rests as long as it works.
    std::this_thread::sleep_for(followPause);
    if (!first) std::this_thread::sleep_for(std::chrono::steady_clock::now() - start - followPause);
  }
}

Result<void> printStats(const JournalArguments& arguments) {
  PERDURE_GET(const auto source, openSource(arguments.address));
  StatsCollector collector(arguments);
  PERDURE_DO(collector.scan(*source));
  PERDURE_GET(const std::uint64_t usedBytes, source->usedBytes());
  PERDURE_GET(const bool isCopy, source->isCopy());
  return printLine(collector.summary(usedBytes, isCopy));
}

}  // namespace perdure::cli
