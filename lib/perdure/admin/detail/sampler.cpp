#include "perdure/admin/detail/sampler.hpp"

#include <algorithm>

#include "perdure/admin/detail/catalog.hpp"
#include "perdure/runtime/clock.hpp"
#include "perdure/runtime/sleep.hpp"
#include "perdure/system/detail/inspection/inspection.hpp"

namespace perdure::admin {
namespace {

constexpr Duration sampleEvery = std::chrono::seconds(2);
constexpr std::size_t keptSamples = std::chrono::hours(1) / sampleEvery;

}  // namespace

Task<void> Sampler::run(System& system) {
  for (auto last = monotonicNow();;) {
    Result<ClusterView> cluster = co_await viewCluster(system);
    const auto now = monotonicNow();
    if (cluster) add(wallClock(), now - std::exchange(last, now), std::move(*cluster));
    co_await sleep(sampleEvery);
  }
}

void Sampler::add(Timestamp time, Duration elapsed, ClusterView cluster) {
  const std::optional<ClusterView> before = std::exchange(last_, cluster);
  if (!before) return;
  const double seconds = std::chrono::duration<double>(elapsed).count();
  Sample sample{time};
  Duration commitTime{};
  for (const NodeView& node : cluster.nodes) {
    const NodeMetrics& now = node.metrics;
    sample.memoryBytes += now.memoryBytes;
    sample.storeBytes = std::max(sample.storeBytes, now.storeBytes);
    sample.loadedActors += now.loadedActors;
    sample.queuedMessages += now.queuedMessages;
    sample.unsettledDeliveries += now.unsettledDeliveries;
    const auto was = std::ranges::find(before->nodes, node.name, &NodeView::name);
    if (was == before->nodes.end() || was->started != node.started || !node.problem.empty()) {
      continue;
    }
    const auto rate = [&](std::uint64_t NodeMetrics::* count) {
      return static_cast<double>(now.*count - was->metrics.*count) / seconds;
    };
    sample.messageRate += rate(&NodeMetrics::handledMessages);
    sample.recordRate += rate(&NodeMetrics::committedRecords);
    sample.commitRate += rate(&NodeMetrics::commits);
    sample.shedRate += rate(&NodeMetrics::shedMessages);
    sample.restartRate += rate(&NodeMetrics::restarts);
    commitTime += now.commitTime - was->metrics.commitTime;
  }
  if (sample.commitRate > 0) {
    sample.commitMilliseconds = std::chrono::duration<double, std::milli>(commitTime).count() /
                                (sample.commitRate * seconds);
  }
  // After the clock has been set back, so that the samples stay in order.
  while (!samples_.empty() && samples_.back().time >= time) samples_.pop_back();
  if (samples_.size() == keptSamples) samples_.pop_front();
  samples_.push_back(sample);
}

std::vector<Sample> Sampler::after(Timestamp time) const {
  return {std::ranges::upper_bound(samples_, time, {}, &Sample::time), samples_.end()};
}

std::optional<Sample> Sampler::latest() const {
  return samples_.empty() ? std::nullopt : std::optional(samples_.back());
}

}  // namespace perdure::admin
