#include "perdure/runtime/detail/thread_workers.hpp"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <map>
#include <mutex>
#include <system_error>
#include <utility>
#include <vector>

namespace perdure::detail {
namespace {

/// A new thread inherits the mask. Faults stay open, so that crash reporters see them.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int open : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGPROF}) {
      sigdelset(&blocked, open);
    }
    pthread_sigmask(SIG_BLOCK, &blocked, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

class ThreadWorkers final : public Workers {
 public:
  ThreadWorkers(std::string_view name, unsigned limit) : name_(name), limit_(std::max(limit, 1U)) {}

  ~ThreadWorkers() override {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    posted_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  void post(std::function<void()> job) override {
    const std::lock_guard lock(mutex_);
    if (waiting() >= idle_ && threads_.size() < limit_ && !stopping_) addThread();
    jobs_.push_back(std::move(job));
    if (waiting() <= idle_) posted_.notify_one();
  }

  void postAfter(Duration delay, std::function<void()> job) override {
    const std::lock_guard lock(mutex_);
    if (threads_.empty() && !stopping_) addThread();
    delayed_.emplace(Clock::now() + delay, std::move(job));
    posted_.notify_all();
  }

 private:
  using Clock = std::chrono::steady_clock;

  /// Returns once there is a job, or none will come.
  void waitForJob(std::unique_lock<std::mutex>& lock) {
    while (!stopping_) {
      while (!delayed_.empty() && delayed_.begin()->first <= Clock::now()) {
        jobs_.push_back(std::move(delayed_.extract(delayed_.begin()).mapped()));
      }
      if (waiting() != 0) return;
      if (delayed_.empty()) {
        posted_.wait(lock);
      } else {
        posted_.wait_until(lock, Clock::time_point(delayed_.begin()->first));
      }
    }
  }

  std::size_t waiting() const { return std::ssize(jobs_) - taken_; }

  void addThread() {
    threads_.reserve(limit_);
    try {
      threads_.push_back(startThread(name_, [this] { work(); }));
      ++idle_;
    } catch (const std::system_error&) {
      if (threads_.empty()) throw;  // otherwise the job waits for a thread that exists
    }
  }

  void work() {
    std::unique_lock lock(mutex_);
    while (true) {
      waitForJob(lock);
      if (waiting() == 0) return;
      std::function<void()> job = std::move(jobs_[taken_++]);
      if (2 * taken_ >= std::ssize(jobs_))
        jobs_.erase(jobs_.begin(), jobs_.begin() + std::exchange(taken_, 0));
      --idle_;
      lock.unlock();
      job();
      job = nullptr;
      lock.lock();
      ++idle_;
    }
  }

  std::string name_;
  std::size_t limit_;
  std::mutex mutex_;
  std::condition_variable posted_;
  // Not a deque, which would allocate as it goes.
  std::vector<std::function<void()>> jobs_;
  std::ptrdiff_t taken_ = 0;
  std::multimap<Clock::time_point, std::function<void()>> delayed_;
  std::vector<std::thread> threads_;
  std::size_t idle_ = 0;
  bool stopping_ = false;
};

}  // namespace

std::thread startThread(std::string_view name, std::function<void()> body) {
  constexpr std::size_t longestName = 15;
  const SignalsBlocked blocked;
  return std::thread([name = std::string(name.substr(0, longestName)), body = std::move(body)] {
    pthread_setname_np(pthread_self(), name.c_str());
    body();
  });
}

std::unique_ptr<Workers> makeThreadWorkers(std::string_view name, unsigned threads) {
  return std::make_unique<ThreadWorkers>(name, threads);
}

}  // namespace perdure::detail
