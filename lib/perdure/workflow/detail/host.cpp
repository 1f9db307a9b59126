#include "perdure/workflow/detail/host.hpp"

#include <algorithm>
#include <limits>

namespace perdure {

StepResource::StepResource(std::string name, std::size_t limit)
    : name_(std::move(name)), limit_(std::make_shared<workflow_detail::StepLimit>(limit)) {}

namespace workflow_detail {
namespace {

std::size_t usableLimit(std::size_t limit) {
  return std::clamp<std::size_t>(limit, 1, std::numeric_limits<std::int32_t>::max());
}

}  // namespace

StepLimit::StepLimit(std::size_t limit)
    : room_(static_cast<std::int64_t>(usableLimit(limit))), handedOver_(usableLimit(limit)) {}

void StepLimit::Release::operator()(StepLimit* limit) const {
  if (limit->room_.fetch_add(1) >= 0) return;
  invariant(limit->handedOver_.trySend(true).has_value(), "the channel can hold every permit");
}

StepLimit::Permit StepLimit::tryAcquire() {
  for (std::int64_t room = room_.load(); room > 0;) {
    if (room_.compare_exchange_weak(room, room - 1)) return Permit(this);
  }
  return nullptr;
}

Task<StepLimit::Permit> StepLimit::acquire() {
  if (room_.fetch_sub(1) > 0) co_return Permit(this);
  // If a permit is already on its way to a task that leaves, the next that waits will take it.
  const auto leave = [](StepLimit* limit) {
    std::int64_t room = limit->room_.load();
    while (room < 0 && !limit->room_.compare_exchange_weak(room, room + 1)) {
    }
  };
  std::unique_ptr<StepLimit, void (*)(StepLimit*)> waiting(this, leave);
  const Result<bool> handed = co_await handedOver_.receive();
  if (!handed) throw Cancelled();
  co_return Permit(waiting.release());
}

Host::Host(std::string_view kindName, WorkflowOptions chosen, Definition code)
    : kind(kindName),
      options(std::move(chosen)),
      definition(std::move(code)),
      running_(options.maxRunningSteps) {}

StepLimit* Host::limitOf(std::string_view resource) const {
  if (resource.empty()) return nullptr;
  const auto found = std::ranges::find(options.resources, resource, &StepResource::name_);
  return found != options.resources.end() ? found->limit_.get() : nullptr;
}

bool Host::knows(std::string_view resource) const {
  return resource.empty() || limitOf(resource) != nullptr;
}

std::optional<Permits> Host::tryAcquire(std::string_view resource) {
  Permits permits;
  if (StepLimit* limit = limitOf(resource)) {
    permits.resource = limit->tryAcquire();
    if (permits.resource == nullptr) return std::nullopt;
  }
  permits.kind = running_.tryAcquire();
  if (permits.kind == nullptr) return std::nullopt;
  return permits;
}

// The resource comes first, so that the steps which wait for a slow one hold up no others.
Task<Permits> Host::acquire(std::string resource) {
  Permits permits;
  if (StepLimit* limit = limitOf(resource)) permits.resource = co_await limit->acquire();
  permits.kind = co_await running_.acquire();
  co_return permits;
}

std::size_t Host::reside(std::size_t held, std::size_t wanted) {
  if (held == wanted) return held;
  const std::size_t total = resident_.fetch_add(wanted - held) + wanted - held;
  if (wanted < held || total <= options.residentBytes) return wanted;
  resident_.fetch_sub(wanted);
  return 0;
}

std::uint64_t Host::life(std::uint64_t drawn) {
  std::uint64_t known = 0;
  return life_.compare_exchange_strong(known, drawn | 1U) ? drawn | 1U : known;
}

}  // namespace workflow_detail
}  // namespace perdure
