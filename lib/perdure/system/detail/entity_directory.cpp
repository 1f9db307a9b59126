#include "perdure/system/detail/entity_directory.hpp"

#include <algorithm>

#include "perdure/actor/detail/kind.hpp"
#include "perdure/actor/detail/shard.hpp"
#include "perdure/journal/detail/journal.hpp"
#include "perdure/runtime/detail/catch_up.hpp"
#include "perdure/runtime/detail/promised.hpp"

namespace perdure::detail {
namespace {

using Names = std::vector<std::string>;

Task<Result<Names>> askForLoaded(const EntityDirectory& directory, unsigned shard) {
  const Promised<Names> names;
  directory.router->port(shard)->post([names, kind = directory.kind] {
    if (const Shard* here = Shard::here()) names.keep(here->loadedNames(kind));
  });
  return names.value();
}

}  // namespace

TargetPtr targetIn(const EntityDirectoryPtr& directory, std::string_view name) {
  if (directory == nullptr) return {};
  if (directory->defect) return Target::defective(*directory->defect);
  return Target::make(directory->router, directory->peer, directory->kind, name);
}

Task<Result<Names>> namesIn(EntityDirectoryPtr directory, std::string after, std::size_t limit) {
  if (directory == nullptr) co_return fail(ErrorCode::Invalid, "these Entities are empty");
  if (directory->defect) co_return fail(*directory->defect);
  if (!directory->peer.empty()) {
    co_return fail(ErrorCode::Invalid, "the entities of a peer cannot be listed from here");
  }
  if (isAhead()) co_await catchUp();
  const std::shared_ptr<const Kind> kind = directory->router->kindNamed(directory->kind);
  const std::shared_ptr<Journal> journal = directory->journal.lock();
  if (journal != nullptr && (kind == nullptr || kind->state != nullptr)) {
    co_return co_await journal->names(directory->kind, std::move(after), limit);
  }

  Names names;
  for (unsigned shard = 0; shard < directory->router->shardCount(); ++shard) {
    PERDURE_TRY(Names loaded, co_await askForLoaded(*directory, shard));
    std::erase_if(loaded, [&](const std::string& name) { return name <= after; });
    std::ranges::move(loaded, std::back_inserter(names));
  }
  limit = std::min(limit, names.size());
  std::ranges::partial_sort(names, names.begin() + static_cast<std::ptrdiff_t>(limit));
  names.resize(limit);
  co_return names;
}

}  // namespace perdure::detail
