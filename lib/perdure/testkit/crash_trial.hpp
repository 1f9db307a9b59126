// Tests a workflow with a crash after every commit. See docs/workflows.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "perdure/testkit/simulation.hpp"
#include "perdure/workflow/workflow.hpp"

#pragma GCC visibility push(default)

namespace perdure {

template <class W>
class TrialWorkflows;

/// One run of a scenario, on one simulated node that crashes at most once and restarts at once.
/// Time in which nothing happens costs nothing.
class CrashTrial {
 public:
  /// The crash comes after the commit of that number, from 1, or before it unless it `lands`.
  explicit CrashTrial(std::uint64_t seed = 1, std::uint64_t commit = 0, bool lands = true);
  CrashTrial(const CrashTrial&) = delete;
  CrashTrial& operator=(const CrashTrial&) = delete;
  ~CrashTrial();

  /// Starts the node. Each of its lives calls `hosting(System&)`, which hosts what the test needs
  /// and returns the Workflows under test. The node stops when the result is destroyed, so declare
  /// that after whatever the workflows use.
  template <class F, class Hosted = std::invoke_result_t<F&, System&>>
  TrialWorkflows<typename Hosted::Class> host(F hosting) {
    auto hosted = std::make_shared<Hosted>();
    startNode([hosted, hosting](System& system) mutable { *hosted = hosting(system); });
    return {*this, hosted};
  }

  /// Awaits the task that `request(System&)` returns, for up to 10 simulated years. If the crash
  /// interrupts it, it is made again. For a request that must not be repeated, use `once`.
  template <class F>
  auto blockOn(F request) {
    return make(request, true);
  }
  /// The same for a request that stores one write and is answered when that is durable. The crash
  /// comes before the write or after the answer, so the request takes effect once.
  template <class F>
  auto once(F request) {
    return make(request, false);
  }
  void advance(Duration duration);

  /// Whether the crash has come yet, and where it comes in this trial.
  bool crashed() const;
  std::string describe() const;
  Simulation& simulation();
  Simulation::Node& node();

 private:
  template <class>
  friend class TrialWorkflows;
  struct Parts;

  void startNode(std::function<void(System&)> hosting);
  void stopNode();
  /// False if the crash has interrupted the request.
  Result<bool> await(const std::function<bool()>& answered, bool repeatable);

  template <class F, class R = typename std::invoke_result_t<F&, System&>::Value>
  R make(F& request, bool repeatable) {
    for (;;) {
      const auto pending =
          simulation().launch([request, system = &node().system()] { return request(*system); });
      const Result<bool> answered = await([&] { return pending.ready(); }, repeatable);
      if (!answered) return fail(answered.error());
      if (*answered) return simulation().wait(pending);
    }
  }

  std::unique_ptr<Parts> parts_;
};

/// A run in a trial. Its calls are those of `Run`, but they block, and the crash is hidden from
/// them.
template <class W>
class TrialRun {
 public:
  TrialRun(CrashTrial& trial, std::shared_ptr<const Workflows<W>> kind, std::string_view id)
      : trial_(&trial), kind_(std::move(kind)), id_(id) {}

  template <class I = detail::Deduce, class... A>
  Result<void> start(const A&... input) const {
    return trial_->blockOn([&](System&) { return run().template start<I>(input...); });
  }
  template <class S = detail::Deduce, class... A>
  Result<void> signal(const A&... signal) const {
    return trial_->once([&](System&) { return run().template signal<S>(signal...); });
  }
  Result<void> cancel() const { return control(&RunRef::cancel); }
  Result<void> kill() const { return control(&RunRef::kill); }
  Result<void> resume() const { return control(&RunRef::resume); }
  Result<void> retryNow() const { return control(&RunRef::retryNow); }
  Result<void> purge() const { return control(&RunRef::purge); }
  Result<void> fork(const std::string& id, const std::string& step) const {
    return trial_->blockOn([&](System&) { return run().fork(id, step); });
  }
  /// It lets time pass until the run ends. TimedOut if it never will, as when it is paused.
  auto result() const {
    return trial_->blockOn([&](System&) { return run().result(); });
  }
  Result<RunStatus> status() const {
    return trial_->blockOn([&](System&) { return run().status(); });
  }

  /// Of the node's present life.
  Run<W> run() const { return (*kind_)[id_]; }

 private:
  Result<void> control(Task<Result<void>> (RunRef::*call)() const) const {
    return trial_->once([&](System&) { return (run().*call)(); });
  }

  CrashTrial* trial_;
  std::shared_ptr<const Workflows<W>> kind_;
  std::string id_;
};

/// The runs of the kind under test.
template <class W>
class [[nodiscard]] TrialWorkflows {
 public:
  TrialWorkflows(CrashTrial& trial, std::shared_ptr<const Workflows<W>> kind)
      : trial_(trial), kind_(std::move(kind)) {}
  TrialWorkflows(const TrialWorkflows&) = delete;
  TrialWorkflows& operator=(const TrialWorkflows&) = delete;
  ~TrialWorkflows() { trial_.stopNode(); }

  TrialRun<W> operator[](std::string_view id) const { return {trial_, kind_, id}; }

 private:
  CrashTrial& trial_;
  std::shared_ptr<const Workflows<W>> kind_;
};

/// Calls `scenario` once with no crash, and then twice for each commit that it makes: the node
/// crashes just after that commit, or just before it, with all the effects that led to it. The
/// scenario makes its own fakes and its own checks. This gives the number of trials.
std::size_t crashAfterEveryCommit(const std::function<void(CrashTrial&)>& scenario,
                                  std::uint64_t seed = 1);

}  // namespace perdure

#pragma GCC visibility pop
