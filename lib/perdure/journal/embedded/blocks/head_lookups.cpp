#include "perdure/journal/embedded/blocks/head_lookups.hpp"

#include <algorithm>

#include "perdure/journal/embedded/blocks/queries.hpp"
#include "perdure/runtime/detail/pool.hpp"

namespace perdure::detail::blocks {
namespace {

/// How many lookups share a transaction, and one hold of the shared mutex. More takes fewer
/// transactions, and keeps the writer waiting for longer (`scale`).
constexpr std::size_t lookupsAtOnce = 512;

}  // namespace

std::shared_ptr<PendingResult<Head>> HeadLookups::submit(std::string key, Workers& readers) {
  auto pending = std::allocate_shared<PendingResult<Head>>(PoolAllocator<PendingResult<Head>>());
  bool first = false;
  {
    const std::scoped_lock lock(mutex_);
    first = waiting_.empty();
    waiting_.push_back({std::move(key), pending});
  }
  if (first) readers.post([this] { work(); });
  return pending;
}

void HeadLookups::work() {
  std::vector<Lookup> lookups;
  {
    const std::scoped_lock lock(mutex_);
    lookups.swap(waiting_);
  }
  std::vector<Result<Head>> results = lookUp(lookups);
  for (std::size_t i = 0; i < lookups.size();) {
    const std::shared_ptr<Port> port = lookups[i].pending->port();
    List<Job> jobs;
    for (; i < lookups.size() && lookups[i].pending->port() == port; ++i) {
      jobs.pushBack(
          PendingResult<Head>::fill(std::move(lookups[i].pending), std::move(results[i])));
    }
    port->post(jobs);
  }
}

std::vector<Result<Head>> HeadLookups::lookUp(const std::vector<Lookup>& lookups) {
  std::vector<Result<Head>> results;
  results.reserve(lookups.size());
  std::vector<std::string_view> keys;
  keys.reserve(lookups.size());
  for (const Lookup& lookup : lookups) keys.emplace_back(lookup.key);
  // A failure is for the first key without a result. The rest go on in a new transaction.
  while (results.size() < keys.size()) {
    const auto rest = std::span(keys).subspan(results.size());
    const auto slice = rest.first(std::min(rest.size(), lookupsAtOnce));
    try {
      HeadsView heads(shared_, slice);
      for (std::size_t i = 0; i < slice.size(); ++i) {
        results.emplace_back(heads.published(i, epoch_));
      }
      heads.cacheFound();
    } catch (const StoreFailure& failure) {
      results.emplace_back(fail(errorIn(shared_.store->name(), failure)));
    }
  }
  return results;
}

}  // namespace perdure::detail::blocks
