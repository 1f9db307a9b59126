#include "perdure/projection/projection.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "perdure/projection/detail/projector.hpp"
#include "perdure/system/check.hpp"

namespace perdure::projection {
namespace {

using Action = detail::Control::Action;

constexpr std::size_t maxNameSize = 64;
constexpr std::size_t maxTagSize = 255;
constexpr std::size_t maxBatch = 65'536;
constexpr Duration longestPause = std::chrono::hours(24);

Result<void> check(const detail::Definition& definition) {
  constexpr std::string_view allowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
  const std::string& name = definition.name;
  if (name.empty() || name.size() > maxNameSize ||
      name.find_first_not_of(allowed) != std::string::npos) {
    return fail(ErrorCode::Invalid,
                fmt::format("a projection's name has 1 to {} letters, digits, '.', '_' and '-'",
                            maxNameSize));
  }
  const auto refuse = [&](std::string_view why) {
    return fail(ErrorCode::Invalid, fmt::format("projection {}: {}", name, why));
  };
  if (definition.tag.empty() || definition.tag.size() > maxTagSize) {
    return refuse(fmt::format("a tag has 1 to {} bytes", maxTagSize));
  }
  const Options& options = definition.options;
  if (options.batch == 0 || options.batch > maxBatch) {
    return refuse(fmt::format("Options::batch is 1 to {}", maxBatch));
  }
  for (const Duration time : {options.retryAfter, options.maxRetryAfter, options.checkpointEvery}) {
    if (time <= Duration::zero() || time > longestPause) {
      return refuse("the times in its Options are above zero, and at most a day");
    }
  }
  if (options.version != 0 && !definition.cannotRebuild.empty()) {
    return refuse(
        fmt::format("it has a version, but cannot be rebuilt: {}", definition.cannotRebuild));
  }
  return {};
}

/// For the check before a deploy. A state that is about to be rebuilt need not be readable.
Result<void> checkSaved(const detail::Definition& definition, const detail::Saved& saved) {
  if (Result<void> same = checkTag(definition, saved); !same) return same;
  if (!saved.live || saved.live->version < definition.options.version) return {};
  return definition.makeSink(saved.live->generation, saved.live->checkpoint)->checkReadable();
}

}  // namespace

Projection::Projection(System& system, std::string_view name)
    : actor_(system.remote<detail::Protocol>(std::string("/").append(detail::actorNameOf(name)))) {}

Projection Projection::withTimeout(Duration timeout) const {
  Projection copy;
  copy.actor_ = actor_.withTimeout(timeout);
  return copy;
}

Task<Result<void>> Projection::caughtUp() const { return actor_.ask<detail::AwaitEnd>(); }

Task<Result<Status>> Projection::status() const { return actor_.ask<detail::GetStatus>(); }

Task<Result<void>> Projection::pause() const { return actor_.ask<detail::Control>(Action::Pause); }

Task<Result<void>> Projection::resume() const {
  return actor_.ask<detail::Control>(Action::Resume);
}

Task<Result<void>> Projection::skip(std::uint64_t position) const {
  return actor_.ask<detail::Control>(Action::Skip, position);
}

Task<Result<void>> Projection::rebuild() const {
  return actor_.ask<detail::Control>(Action::Rebuild);
}

Task<Result<void>> Projection::cancelRebuild() const {
  return actor_.ask<detail::Control>(Action::CancelRebuild);
}

Task<Result<std::vector<Status>>> list(System& system) {
  PERDURE_TRY(const std::vector<ReaderStatus> registered, co_await system.readers());
  std::map<std::string_view, const ReaderStatus*> readers;
  for (const ReaderStatus& reader : registered) readers[reader.name] = &reader;
  const auto addLag = [&](Build& build, const std::string& name) {
    const auto reader = readers.find(name);
    if (reader == readers.end()) return;
    build.lag = reader->second->behind;
    build.oldestUnread = reader->second->oldestUnread;
  };

  std::vector<Status> projections;
  for (IndexQuery query = system.index(detail::projectionIndex);;) {
    PERDURE_TRY(const std::vector<IndexEntry> page, co_await query.read());
    if (page.empty()) co_return projections;
    for (const IndexEntry& entry : page) {
      const auto reader = readers.find(detail::readerNameOf(entry.key, false));
      if (reader == readers.end()) continue;
      PERDURE_TRY(Status status, decode<Status>(entry.value));
      status.name = entry.key;
      status.tag = reader->second->tag;
      addLag(status.live, reader->second->name);
      if (status.rebuild) addLag(*status.rebuild, detail::readerNameOf(entry.key, true));
      projections.push_back(std::move(status));
    }
    query = query.after(page.back());
  }
}

Result<Projection> detail::start(System& system, std::string_view name, std::string_view tag,
                                 const Options& options, Definition definition) {
  definition.name = name;
  definition.tag = tag;
  definition.options = options;
  if (Result<void> valid = check(definition); !valid) return fail(std::move(valid).error());
  const auto shared = std::make_shared<const Definition>(std::move(definition));
  if (system.spawn<Projector>(actorNameOf(name), shared).id().empty()) {
    return fail(ErrorCode::Invalid, fmt::format("projection {} has been started already", name));
  }
  addCheck<Projector>(system, {}, [shared](const LastSaved& last, ActorCheck& actor) {
    if (actor.id() != actorNameOf(shared->name)) return;
    if (Result<void> usable = checkSaved(*shared, last.saved); !usable) {
      actor.report({.reason = usable.error().message});
    }
  });
  return Projection(system, name);
}

}  // namespace perdure::projection
