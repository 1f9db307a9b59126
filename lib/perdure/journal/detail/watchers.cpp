#include "perdure/journal/detail/watchers.hpp"

#include <mutex>
#include <utility>

#include "perdure/runtime/detail/scheduler.hpp"
#include "perdure/runtime/detail/wait_list.hpp"

namespace perdure::detail {

/// Carries one notification to the watcher's scheduler.
class Watchers::Signal final : public Job {
 public:
  /// Under the registry's mutex, once.
  static void send(std::shared_ptr<Signal> signal) {
    Signal& job = *signal;
    const std::shared_ptr<Port> port = std::move(job.port_);
    job.whilePosted_ = std::move(signal);
    port->post(job);
  }
  /// Under the registry's mutex.
  bool sent() const { return port_ == nullptr; }

  bool arrived() const { return arrived_; }
  WaitList& arrival() { return arrival_; }

 private:
  void run() override {
    arrived_ = true;
    arrival_.wakeAll();
    drop();
  }
  void drop() override { const auto last = std::move(whilePosted_); }

  std::shared_ptr<Port> port_ = Scheduler::here().port();
  std::shared_ptr<Signal> whilePosted_;
  WaitList arrival_;
  bool arrived_ = false;
};

struct Watchers::Registry {
  Signals& of(Topic topic) { return topic == Topic::Actor ? actors : tags; }

  static void send(Signals& signals, Signals::iterator from, Signals::iterator to) {
    for (auto each = from; each != to; ++each) Signal::send(std::move(each->second));
    signals.erase(from, to);
  }

  std::mutex mutex;
  Signals actors;
  Signals tags;
};

Watchers::Watch::Watch(Watchers& watchers, Topic topic, std::string name)
    : registry_(watchers.registry_), topic_(topic), signal_(std::make_shared<Signal>()) {
  const std::scoped_lock lock(registry_->mutex);
  place_ = registry_->of(topic).emplace(std::move(name), signal_);
}

Watchers::Watch::~Watch() {
  const std::scoped_lock lock(registry_->mutex);
  if (!signal_->sent()) registry_->of(topic_).erase(place_);
}

Task<Result<void>> Watchers::Watch::wait() {
  if (signal_->arrived()) co_return {};
  const bool woken = co_await signal_->arrival().wait("new events in the journal");
  if (!woken) co_return fail(ErrorCode::Cancelled, "the wait for new events was cancelled");
  co_return {};
}

Watchers::Watchers() : registry_(std::make_shared<Registry>()) {}

bool Watchers::any(Topic topic) const {
  const std::scoped_lock lock(registry_->mutex);
  return !registry_->of(topic).empty();
}

void Watchers::notify(Topic topic, std::string_view name) {
  const std::scoped_lock lock(registry_->mutex);
  Signals& signals = registry_->of(topic);
  const auto [from, to] = signals.equal_range(name);
  Registry::send(signals, from, to);
}

void Watchers::notifyAll() {
  const std::scoped_lock lock(registry_->mutex);
  for (Signals* signals : {&registry_->actors, &registry_->tags}) {
    Registry::send(*signals, signals->begin(), signals->end());
  }
}

}  // namespace perdure::detail
