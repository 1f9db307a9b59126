#include "perdure/actor/detail/router.hpp"

#include <fmt/format.h>

#include "perdure/actor/detail/kind.hpp"
#include "perdure/actor/detail/shard.hpp"
#include "perdure/actor/detail/shedding.hpp"
#include "perdure/core/detail/logger.hpp"
#include "perdure/core/detail/probe.hpp"

namespace perdure::detail {

[[gnu::noinline]] Error systemStopped() { return {ErrorCode::Stopped, "the system has shut down"}; }

Router::Router(System& system, std::string name, Limits limits, unsigned shards, Logger& logger,
               DeadLetterHook onDeadLetter)
    : system_(system),
      name_(std::move(name)),
      limits_(limits),
      ports_(shards),
      counters_(shards),
      logger_(&logger),
      onDeadLetter_(std::move(onDeadLetter)) {
  invariant(limits.memory != 0, "a system has chosen its memory budget");
  for (Counters& each : counters_) {
    memory_.push_back(std::make_unique<Memory>(limits.memory / shards, each));
  }
}

std::size_t Router::bytesInTransit() const {
  std::size_t sum = 0;
  for (const auto& each : memory_) sum += each->inTransit.load(std::memory_order_relaxed);
  return sum;
}

unsigned Router::shardOf(const Target& target) const {
  // The high bits, because the low ones pick a bucket within the shard.
  return target.isRemote() ? 0
                           : static_cast<unsigned>(((target.hash() >> 32) * ports_.size()) >> 32);
}

std::int64_t Router::total(Counter Counters::* counter) const {
  std::int64_t sum = 0;
  for (const Counters& each : counters_) sum += (each.*counter).get();
  return sum;
}

void Router::route(Envelope& envelope) {
  const Shard* here = Shard::here();
  if (here == nullptr || here->router().get() != this) [[unlikely]]
    return routeFromOutside(envelope);
  if (here->isOnly()) return envelope.run();
  const unsigned index = shardOf(*envelope.target);
  if (here->index() == index) return envelope.run();
  if (beginTransit(envelope, index)) Scheduler::send(ports_[index], envelope);
}

[[gnu::noinline]] void Router::routeFromOutside(Envelope& envelope) {
  const unsigned index = shardOf(*envelope.target);
  // Once posted, the envelope may take the last reference to this router with it.
  const std::shared_ptr<Port> port = ports_[index];
  if (beginTransit(envelope, index)) Scheduler::send(port, envelope);
}

// A thread that is held up cannot refuse anything itself, and its port has no limit. Deliveries
// have their windows.
[[gnu::noinline]] bool Router::beginTransit(Envelope& envelope, unsigned shard) {
  if (!mayBeRefusedForMemory(envelope)) return true;
  Memory& there = *memory_[shard];
  const std::size_t before = there.inTransit.load(std::memory_order_relaxed);
  if (before != 0 && !there.requests.hasRoomFor(before)) {
    probe<"overload: too much is on its way to another thread">();
    shedInTransit_.fetch_add(1, std::memory_order_relaxed);
    envelope.refuse(overBudget(envelope.type, *envelope.target));
    return false;
  }
  there.inTransit.fetch_add(envelope.weigh(), std::memory_order_relaxed);
  envelope.inTransit = true;
  return true;
}

Result<void> Router::add(Kinds& kinds, std::string_view name, Kind kind) {
  if (kind.defect != nullptr) return fail(*kind.defect);
  auto shared = std::make_shared<const Kind>(std::move(kind));
  const std::lock_guard lock(kindsMutex_);
  if (closed_) return fail(systemStopped());
  if (kinds.try_emplace(std::string(name), std::move(shared)).second) return {};
  return fail(ErrorCode::Invalid,
              fmt::format(fmt::runtime(&kinds == &hosted_ ? "the kind \"{}\" is already hosted"
                                                          : "\"{}\" is already running"),
                          name));
}

Result<void> Router::addKind(std::string_view name, Kind kind) {
  return add(hosted_, name, std::move(kind));
}

Result<void> Router::addSpawned(ActorKey key, Kind kind) {
  return add(spawned_, key.name(), std::move(kind));
}

void Router::removeSpawned(ActorKey key, const Kind& kind) {
  const std::lock_guard lock(kindsMutex_);
  const auto place = spawned_.find(key.name());
  if (place != spawned_.end() && place->second.get() == &kind) spawned_.erase(place);
}

std::vector<std::string> Router::namesOf(const Kinds& kinds) const {
  const std::lock_guard lock(kindsMutex_);
  std::vector<std::string> names;
  names.reserve(kinds.size());
  for (const auto& [name, kind] : kinds) names.push_back(name);
  return names;
}

std::shared_ptr<const Kind> Router::find(const Kinds& kinds, std::string_view name) const {
  const std::lock_guard lock(kindsMutex_);
  const auto place = kinds.find(name);
  return place != kinds.end() ? place->second : nullptr;
}

std::shared_ptr<const Kind> Router::kindNamed(std::string_view name) const {
  return find(hosted_, name);
}

[[gnu::noinline]] std::shared_ptr<const Kind> Router::kindOf(ActorKey key) const {
  return key.kind().empty() ? find(spawned_, key.name()) : kindNamed(key.kind());
}

[[gnu::noinline]] void Router::deadLetter(const DeadLetter& letter) {
  deadLetters_.fetch_add(1, std::memory_order_relaxed);
  const std::lock_guard lock(deadLetterMutex_);
  if (onDeadLetter_) {
    onDeadLetter_(letter);
  } else if (logger_ != nullptr) {
    logger_->warning(fmt::format("dead letter {}{}to {}: {}", letter.message,
                                 letter.message.empty() ? "" : " ", letter.destination,
                                 toString(letter.error)));
  }
}

void Router::close() {
  // Destroyed outside the locks, since users' destructors may call back.
  Kinds hosted;
  Kinds spawned;
  DeadLetterHook hook;
  {
    const std::lock_guard lock(kindsMutex_);
    closed_ = true;
    hosted.swap(hosted_);
    spawned.swap(spawned_);
  }
  const std::lock_guard lock(deadLetterMutex_);
  logger_ = nullptr;
  hook.swap(onDeadLetter_);
}

}  // namespace perdure::detail
