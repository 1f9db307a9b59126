#include "perdure/core/detail/logger.hpp"

#include <thread>
#include <vector>

#include "perdure/core/detail/text.hpp"
#include "support/catch.hpp"

namespace perdure::test {
namespace {

using detail::Logger;

struct CapturedLog {
  std::vector<std::string> lines;
  Duration now{};
  std::optional<Logger> logger{
      std::in_place, [this](LogLevel, std::string_view line) { lines.emplace_back(line); },
      LogLevel::Info, [this] { return now; }};
};

TEST_CASE_METHOD(CapturedLog, "lines below the least level are left out") {
  logger->debug("no");
  logger->info("yes");
  CHECK(lines == std::vector<std::string>{"yes"});
}

TEST_CASE_METHOD(CapturedLog, "a name can neither start a line nor steer a terminal") {
  logger->info("zo\xc3\xab\n\x1b[2J\\\xff\xe2\x80\xa8");
  CHECK(lines.at(0) == "zo\xc3\xab\\x0a\\x1b[2J\\\\\\xff\\xe2\\x80\\xa8");
}

TEST_CASE_METHOD(CapturedLog, "a long line is cut between characters") {
  const std::string start(Logger::maxLineSize - 1, 'a');
  logger->info(start + "\xc3\xab");
  CHECK(lines.at(0) == start + "...");
}

TEST_CASE_METHOD(CapturedLog, "a flood is cut and counted, and hides no error") {
  for (std::uint32_t i = 0; i < Logger::maxLinesPerSecond + 7; ++i) logger->warning("again");
  CHECK(lines.size() == Logger::maxLinesPerSecond);
  lines.clear();
  logger->error("important");

  SECTION("the count comes with the next line") {
    now += std::chrono::seconds(1);
    logger->warning("later");
    CHECK(lines.at(2) == "later");
  }
  SECTION("or at the end") { logger.reset(); }
  CHECK(lines.at(0) == "important");
  CHECK(lines.at(1).starts_with("dropped 7 log lines"));
}

TEST_CASE("a sink that throws does not fail the caller") {
  Logger logger([](LogLevel, std::string_view) { throw std::runtime_error("disk full"); },
                LogLevel::Info, [] { return Duration(); });
  CHECK_NOTHROW(logger.error("lost"));
}

TEST_CASE_METHOD(CapturedLog, "a sink needs no lock of its own", "[threaded]") {
  {
    std::vector<std::jthread> threads(4);
    for (auto& thread : threads) {
      thread = std::jthread([this] {
        for (int i = 0; i < 20; ++i) logger->info("line");
      });
    }
  }
  CHECK(lines.size() == 80);
}

TEST_CASE("only well-formed UTF-8 counts as text") {
  CHECK(detail::isUtf8("a\xc3\xab\xe2\x82\xac\xf4\x8f\xbf\xbf"));
  // A stray tail, a cut character, an overlong one, a surrogate, and one past U+10FFFF.
  CHECK_FALSE(
      detail::isUtf8(GENERATE("\x80", "\xe2\x82", "\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80")));
}

}  // namespace
}  // namespace perdure::test
