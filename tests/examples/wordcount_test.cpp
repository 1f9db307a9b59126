#include <sys/stat.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <map>
#include <random>
#include <sstream>

#include "support/catch.hpp"
#include "support/postgres_server.hpp"
#include "support/process.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test {
namespace {

using Command = std::vector<std::string>;

class Workspace {
 public:
  explicit Workspace(const std::string& text) { write(text); }
  void write(const std::string& text) const { std::ofstream(file, std::ios::binary) << text; }

  Command command() const { return {WORDCOUNT, "--progress", "--journal", journal, file}; }
  Process::Outcome run() const { return runProgram(command()); }

  TempDir directory;
  std::string file = directory / "text";
  std::string journal = directory / "journal";
};

std::string countedInMemory(const std::string& text) {
  std::map<std::string, int> counts;
  std::istringstream stream(text);
  for (std::string word; stream >> word;) ++counts[word.substr(0, 255)];
  std::string lines;
  for (const auto& [word, count] : counts) lines += std::to_string(count) + ' ' + word + '\n';
  return lines;
}

/// A few words are common and many are rare.
std::string randomText(std::size_t size) {
  std::mt19937 random(size);
  std::string text;
  while (text.size() < size) {
    const std::size_t rarity = 1 + random() % 300;
    text += "w" + std::to_string(random() % rarity) + " \n"[random() % 2];
  }
  return text;
}

/// Progress goes to standard error, and Process reads lines from standard output.
Command mergingOutputs(Command command) {
  command.insert(command.begin(), {"/bin/sh", "-c", R"(exec "$@" 2>&1)", "sh"});
  return command;
}

/// False if it ended first.
bool awaitProgress(Process& process, int percent) {
  while (const auto line = process.readLine()) {
    if (!line->ends_with("% read")) UNSCOPED_INFO(*line);
    if (line->ends_with("% read") && std::stoi(*line) >= percent) return true;
  }
  return false;
}

bool refuses(const Process::Outcome& outcome, std::string_view words) {
  UNSCOPED_INFO(outcome.errors);
  return outcome.status == 1 && outcome.output.empty() &&
         outcome.errors.find(words) != std::string::npos;
}

TEST_CASE("wordcount is exact however often it is killed") {
  const std::string text = randomText(600'000);
  Workspace work(text);
  Command launcher;
  SECTION("as it comes") {}
  SECTION("on epoll") { launcher = {"/usr/bin/env", "PERDURE_IO=epoll"}; }
  SECTION("where io_uring is forbidden") { launcher = {WITHOUT_IO_URING}; }
#ifdef PERDURE_POSTGRES_BIN
  SECTION("on PostgreSQL") { work.journal = PostgresServer::shared().address("wordcount"); }
#endif
  Command command = work.command();
  command.insert(command.begin(), launcher.begin(), launcher.end());

  int kills = 0;
  for (const int percent : {0, 10, 30, 50, 70, 90, 100}) {
    Process process(mergingOutputs(command));
    REQUIRE(awaitProgress(process, percent));
    process.signal(percent == 50 ? SIGTERM : SIGKILL);
    const auto outcome = process.wait();
    kills += outcome.status == 128 + SIGKILL ? 1 : 0;
    // A run that was stopped must not pass for one that has printed all.
    CHECK((outcome.status != 0 || outcome.output.ends_with(countedInMemory(text))));
  }
  CHECK(kills >= 3);
  for (int run = 0; run < 2; ++run) {
    const auto outcome = runProgram(command);
    CAPTURE(outcome.errors);
    CHECK(outcome.status == 0);
    CHECK(outcome.output == countedInMemory(text));
  }
}

TEST_CASE("wordcount takes any bytes, and sorts them as bytes") {
  using namespace std::string_literals;
  const auto [text, counted] = GENERATE(table<std::string, std::string>({
      {"", ""},
      {" \t\n\v\f\r", ""},
      {"b a\r\nb\tB", "1 B\n1 a\n2 b\n"},
      {"\xef\xbb\xbfthe the\n", "1 the\n1 \xef\xbb\xbfthe\n"},
      {"\xff a\0b a a\0b \x80/"s, "1 a\n2 a\0b\n1 \x80/\n1 \xff\n"s},
      {std::string(255, 'x') + " " + std::string(100'000, 'x') + "y z",
       "2 " + std::string(255, 'x') + "\n1 z\n"},
  }));
  const auto outcome = Workspace(text).run();
  CHECK(outcome.status == 0);
  CHECK(outcome.output == counted);
}

TEST_CASE("wordcount counts a word once, wherever it lies across two reads") {
  std::string text;
  for (std::size_t shift = 0; shift < 8; ++shift) {
    text.resize(((shift + 1) << 16) - shift, ' ');
    text += "word a";
  }
  CHECK(Workspace(text).run().output == "8 a\n8 word\n");
}

TEST_CASE("wordcount prints more words than fit on one page") {
  std::string text;
  for (int i = 0; i < 2500; ++i) text += std::to_string(i) + "\n";
  CHECK(Workspace(text).run().output == countedInMemory(text));
}

TEST_CASE("wordcount refuses other content for the same journal, and loses nothing") {
  const Workspace work("one two two");
  REQUIRE(work.run().status == 0);
  work.write(GENERATE(as<std::string>(), "one two too", "one two two three", ""));
  CHECK(refuses(work.run(), "is not the file that this journal counts"));
  work.write("one two two");
  CHECK(work.run().output == "1 one\n2 two\n");
}

TEST_CASE("a run of wordcount is disturbed neither by a second one nor by a change of its file") {
  const std::string text = randomText(600'000);
  const Workspace work(text);
  Process first(mergingOutputs(work.command()));
  REQUIRE(awaitProgress(first, 0));
  first.pause();
  CHECK(refuses(work.run(), work.journal));

  work.write(std::string(text.size() + 1, 'x'));
  first.signal(SIGCONT);
  const auto outcome = first.wait();
  // On a busy machine it may have read all before it was paused.
  CHECK((outcome.status == 0 || outcome.output.find("changed") != std::string::npos));
  work.write(text);
  CHECK(work.run().output == countedInMemory(text));
}

TEST_CASE("wordcount says what it cannot read, before it makes a journal") {
  Workspace work("");
  work.file = work.directory / "other";
  std::string why = "regular file";
  SECTION("missing") { why = "No such file"; }
  SECTION("a directory") { std::filesystem::create_directory(work.file); }
  SECTION("a pipe") { REQUIRE(::mkfifo(work.file.c_str(), 0600) == 0); }
  CHECK(refuses(work.run(), why));
  CHECK_FALSE(std::filesystem::exists(work.journal));
}

TEST_CASE("wordcount fails if its result cannot be written") {
  const Workspace work("word");
  Command command = work.command();
  command.insert(command.begin(), {"/bin/sh", "-c", R"(exec "$@" >/dev/full)", "sh"});
  CHECK(refuses(runProgram(command), "cannot write"));
}

TEST_CASE("the demo agrees with sort and uniq") {
  using namespace std::string_literals;
  const Workspace work(randomText(300'000) + "\r\n\xff\0 "s + std::string(300, 'x'));
  const auto outcome = runProgram({DEMO, BUILD_DIR, work.file});
  CAPTURE(outcome.errors);
  CHECK(outcome.status == 0);
  CHECK(outcome.output.find("counts match") != std::string::npos);
}

}  // namespace
}  // namespace perdure::test
