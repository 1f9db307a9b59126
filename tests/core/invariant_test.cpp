#include "perdure/core/detail/invariant.hpp"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <functional>
#include <optional>
#include <string>

#include "perdure/core/detail/probe.hpp"
#include "support/catch.hpp"

namespace perdure::test {
namespace {

/// Runs `work` in a child process. Gives what that wrote to stderr if it aborted.
std::optional<std::string> abortOf(const std::function<void()>& work) {
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  const pid_t child = fork();
  if (child == 0) {
    const rlimit noCore{};
    setrlimit(RLIMIT_CORE, &noCore);
    (void)std::signal(SIGABRT, SIG_DFL);  // or Catch would report it
    dup2(ends[1], STDERR_FILENO);
    work();
    _exit(0);
  }
  close(ends[1]);
  std::string text;
  for (char byte = 0; read(ends[0], &byte, 1) == 1;) text += byte;
  close(ends[0]);
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGABRT) return std::nullopt;
  return text;
}

TEST_CASE("a broken invariant or audit aborts, and names its rule") {
  CHECK_FALSE(abortOf([] { detail::invariant(true, "a rule"); }));
  CHECK(abortOf([] { detail::invariant(false, "a rule"); }) ==
        "perdure: broken invariant: a rule\n");
  CHECK(abortOf([] { detail::audit([] { return false; }, "a costly rule"); }) ==
        "perdure: broken invariant: a costly rule\n");
}

TEST_CASE("an audit is evaluated only while audits are enabled, as they are in tests") {
  int evaluated = 0;
  const auto holds = [&] { return ++evaluated > 0; };
  detail::audit(holds, "a rule");
  CHECK(evaluated == 1);

  detail::auditsEnabled = false;
  detail::audit(holds, "a rule");
  detail::auditsEnabled = true;
  CHECK(evaluated == 1);
}

TEST_CASE("a probe is listed before it is reached, and counts each time that it is") {
  const auto count = [](std::string_view name) { return detail::Probe::counts().at(name); };
  if (count("test: never reached") != 0) detail::probe<"test: never reached">();

  const auto before = count("test: reached");
  detail::probe<"test: reached">();
  detail::probe<"test: reached">();
  CHECK(count("test: reached") == before + 2);
  CHECK(count("test: never reached") == 0);
}

}  // namespace
}  // namespace perdure::test
