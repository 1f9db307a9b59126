#include "perdure/runtime/detail/port.hpp"

#include "perdure/core/detail/invariant.hpp"
#include "perdure/core/detail/probe.hpp"
#include "perdure/runtime/detail/pool.hpp"

namespace perdure::detail {
namespace {

class FunctionJob final : public Job, public Pooled {
 public:
  explicit FunctionJob(std::function<void()> work) : work_(std::move(work)) {}
  void run() override {
    const std::unique_ptr<FunctionJob> self(this);
    work_();
  }
  void drop() override { delete this; }

 private:
  std::function<void()> work_;
};

void dropAll(List<Job>& jobs) {
  while (Job* job = jobs.popFront()) job->drop();
}

}  // namespace

void Port::post(Job& job) {
  invariant(!job.linked(), "a job leaves its list before it is posted");
  push(&job, &job);
}

void Port::post(std::function<void()> work) { post(*new FunctionJob(std::move(work))); }

void Port::post(List<Job>& jobs) {
  ListHook<>* oldest = jobs.popFront();
  if (oldest == nullptr) return;
  ListHook<>* newest = oldest;
  while (Job* job = jobs.popFront()) {
    job->next_ = newest;
    newest = job;
  }
  push(newest, oldest);
}

void Port::push(ListHook<>* newest, ListHook<>* oldest) {
  ListHook<>* before = newest_.load(std::memory_order_acquire);
  do {
    if (before == &closed_) {
      probe<"runtime: a job is posted to a scheduler that has closed">();
      oldest->next_ = nullptr;
      List<Job> jobs;
      collect(newest, jobs);
      return dropAll(jobs);
    }
    oldest->next_ = before;
  } while (!newest_.compare_exchange_weak(before, newest));
  if (sleeping_.load() && sleeping_.exchange(false)) wake_();
}

bool Port::maySleep() {
  sleeping_.store(true);
  return !hasJobs();
}

bool Port::hasJobs() const {
  const ListHook<>* newest = newest_.load();
  return newest != nullptr && newest != &closed_;
}

void Port::collect(ListHook<>* newest, List<Job>& into) {
  List<Job> ordered;
  while (newest != nullptr) {
    ListHook<>* older = newest->next_;
    ordered.pushFront(static_cast<Job&>(*newest));
    newest = older;
  }
  into.splice(ordered);
}

void Port::takeAll(List<Job>& into) {
  if (hasJobs()) collect(newest_.exchange(nullptr, std::memory_order_acquire), into);
}

void Port::close() {
  ListHook<>* newest = newest_.exchange(&closed_);
  if (newest == &closed_) return;
  List<Job> jobs;
  collect(newest, jobs);
  dropAll(jobs);
}

}  // namespace perdure::detail
