#include "perdure/runtime/detail/thread_workers.hpp"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <system_error>
#include <utility>
#include <vector>

#include "perdure/core/detail/fifo.hpp"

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
    if (jobs_.size() >= idle_ && threads_.size() < limit_ && !stopping_) addThread();
    jobs_.push(std::move(job));
    if (jobs_.size() <= idle_) posted_.notify_one();
  }

  void postAfter(Duration delay, std::function<void()> job) override {
    const std::lock_guard lock(mutex_);
    if (threads_.empty() && !stopping_) addThread();
    const Clock::time_point due = Clock::now() + delay;
    delayed_.insert(std::ranges::lower_bound(delayed_, due, std::greater(), &Delayed::due),
                    {due, std::move(job)});
    posted_.notify_all();
  }

 private:
  using Clock = std::chrono::steady_clock;
  struct Delayed {
    Clock::time_point due;
    std::function<void()> job;
  };

  /// Returns once there is a job, or none will come.
  void waitForJob(std::unique_lock<std::mutex>& lock) {
    while (!stopping_) {
      for (; !delayed_.empty() && delayed_.back().due <= Clock::now(); delayed_.pop_back()) {
        jobs_.push(std::move(delayed_.back().job));
      }
      if (!jobs_.empty()) return;
      if (delayed_.empty()) {
        posted_.wait(lock);
      } else {
        posted_.wait_until(lock, Clock::time_point(delayed_.back().due));
      }
    }
  }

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
      if (jobs_.empty()) return;
      std::function<void()> job = jobs_.pop();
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
  Fifo<std::function<void()>> jobs_;
  /// The soonest last.
  std::vector<Delayed> delayed_;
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
