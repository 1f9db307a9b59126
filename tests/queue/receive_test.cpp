// `perdure queue receive` deletes what was consumed and nothing else.
#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "perdure/perdure.hpp"
#include "perdure/queue/queue.hpp"
#include "queue/servers.hpp"
#include "support/catch.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test {
namespace {

using namespace std::chrono_literals;

/// A broker's process, and a client in this one that looks at its queue "default".
struct ServedQueue {
  explicit ServedQueue(std::vector<std::string> flags = {})
      : server(directory / "journal", std::move(flags)),
        system(must(System::start({.peers = {{"server", server.address()}}}))),
        broker(system->remote<queue::Protocol>("server/queue")) {}

  template <class M, class... A>
  ReplyOf<M> ask(A... fields) {
    return must(system->blockOn(broker.ask<M>(fields...)));
  }
  void sendNumbers(int count) {
    std::vector<queue::Message> messages;
    for (int number = 1; number <= count; ++number) messages.push_back({std::to_string(number)});
    ask<queue::Send>("default", messages);
  }
  queue::QueueStats stats() {
    const auto queues = ask<queue::GetStats>().queues;
    return queues.empty() ? queue::QueueStats() : queues.front();
  }
  /// The last `count` of `total` messages are all that is left, and can be had at once, unspent.
  void expectUntouched(std::size_t count, std::uint64_t total) {
    CHECK(stats().inFlight == 0);
    const auto rest = ask<queue::Receive>("default", 4096U);
    REQUIRE(rest.size() == count);
    CHECK(rest.front().receipt.id == total - count + 1);
    CHECK(std::ranges::all_of(rest, [](const auto& message) { return message.attempts == 1; }));
  }
  /// Runs `script`, in which "$@" is `perdure queue receive` with `flags`.
  std::vector<std::string> inShell(const std::string& script, std::vector<std::string> flags = {}) {
    flags.insert(flags.begin(), "receive");
    auto command = server.command(std::move(flags));
    command.insert(command.begin(),
                   {"/bin/sh", "-c", "cd " + directory.path() + "; " + script, "sh"});
    return command;
  }
  std::vector<std::string> receive(std::vector<std::string> flags) {
    return inShell("exec \"$@\"", std::move(flags));
  }

  TempDir directory;
  BrokerProcess server;
  std::unique_ptr<System> system;
  queue::Broker broker;
};

bool mentions(const Process::Outcome& outcome, std::string_view words) {
  UNSCOPED_INFO(outcome.errors);
  return outcome.errors.find(words) != std::string::npos;
}

TEST_CASE("receive deletes only the lines that the reader of its pipe has taken") {
  // `head` reads all that there is, and the shell one byte at a time.
  const std::string reader =
      GENERATE("head -n 2", "{ read a; read b; echo $a; echo $b; sleep 0.2; }");
  ServedQueue served;
  served.sendNumbers(1000);
  const auto outcome = runProgram(served.inShell("\"$@\" --wait 0 | " + reader));
  CHECK(outcome.output == "1\n2\n");
  CHECK(mentions(outcome, "Broken pipe"));
  served.expectUntouched(998, 1000);
}

TEST_CASE("receive keeps a message of which only a part was read") {
  ServedQueue served;
  served.ask<queue::Enqueue>("default", "several bytes");
  CHECK(runProgram(served.inShell("\"$@\" | dd bs=1 count=3")).output == "sev");
  served.expectUntouched(1, 1);
}

TEST_CASE("receive deletes only the lines that the reader of its socket has taken") {
  ServedQueue served;
  served.sendNumbers(10);
  auto command = served.server.command({"receive"});
  command.insert(command.begin(),
                 {PERDURE_RUBY, "-rsocket", "-e",
                  "ours, its = UNIXSocket.pair; child = spawn(*ARGV, out: its); its.close;"
                  "print ours.gets; IO.select([ours]); ours.close; Process.wait(child)"});
  CHECK(runProgram(command).output == "1\n");
  served.expectUntouched(9, 10);
}

TEST_CASE("receive ends when its reader does, even on an empty queue") {
  ServedQueue served;
  CHECK(mentions(runProgram(served.inShell("\"$@\" | true")), "Broken pipe"));
}

TEST_CASE("receive keeps the messages for which its file has no room") {
  ServedQueue served;
  served.sendNumbers(10);
  CHECK(mentions(runProgram(served.inShell("\"$@\" > /dev/full")), "No space left"));
  served.expectUntouched(10, 10);
}

TEST_CASE("an interrupted receive puts back the rest of its batch, with no attempt spent") {
  ServedQueue served;
  served.sendNumbers(200);
  Process receiver(served.receive({}));
  CHECK(receiver.readLine() == "1");
  receiver.signal(SIGINT);
  // Its output is not read meanwhile.
  while (receiver.running()) served.stats();
  CHECK(receiver.wait().status == 0);
  served.expectUntouched(199, 200);
}

TEST_CASE(
    "a receive that is interrupted at full speed prints all that it deletes, and holds none") {
  ServedQueue served;
  served.sendNumbers(4000);
  for (int round = 0; round < 5; ++round) {
    const auto before = served.stats().ready;
    Process receiver(served.inShell("exec \"$@\" >> printed", {"--batch", "2"}));
    while (served.stats().ready == before) {
    }
    receiver.signal(SIGINT);
    CHECK(receiver.wait().status == 0);
  }
  std::ifstream printed(served.directory / "printed");
  std::size_t lines = 0;
  for (std::string line; std::getline(printed, line);) REQUIRE(line == std::to_string(++lines));
  served.expectUntouched(4000 - lines, 4000);
}

TEST_CASE("--exec gives a body to its command as input, byte for byte, and then deletes it") {
  ServedQueue served;
  const std::string body =
      std::string("$(touch made); `touch made`\n'\"\0", 31) + std::string(300'000, 'x');
  served.ask<queue::Enqueue>("default", body, "$(touch made)");
  served.ask<queue::Enqueue>("default", "");
  const auto outcome = runProgram(served.receive(
      {"--wait", "0", "--exec",
       R"(echo "$PERDURE_MESSAGE_ID $PERDURE_MESSAGE_ATTEMPT $PERDURE_MESSAGE_KEY"; cat)"}));
  CHECK(outcome.status == 0);
  CHECK((outcome.output == "1 1 $(touch made)\n" + body + "2 1 \n"));
  CHECK_FALSE(std::filesystem::exists(served.directory / "made"));
  CHECK(served.ask<queue::GetStats>().queues.empty());
}

TEST_CASE("--exec tries a failing message until it is a dead letter, and the others once") {
  ServedQueue served({"--max-attempts", "3"});
  served.sendNumbers(3);
  const std::string failure = GENERATE("exit 3", "kill -9 $$");
  const auto outcome =
      runProgram(served.receive({"--count", "5", "--retry-delay", "0.01", "--exec",
                                 "n=$(cat); [ $n != 2 ] || " + failure + "; echo $n"}));
  CHECK(outcome.status == 0);
  CHECK(outcome.output == "1\n3\n");
  CHECK(mentions(outcome, "attempt 3 at message 2 failed"));
  CHECK(served.stats().dead == 1);
  CHECK(served.stats().ready == 0);
}

TEST_CASE("--exec doubles the delay with each failure") {
  ServedQueue served;
  served.sendNumbers(1);
  TcpClient inspector(served.server.beanstalk());
  for (const char* delay : {"delay: 100\n", "delay: 200\n", "delay: 400\n"}) {
    runProgram(served.receive({"--wait", "0", "--retry-delay", "100", "--exec", "false"}));
    CHECK(inspector.ask("stats-job 1").find(delay) != std::string::npos);
    CHECK(inspector.ask("kick-job 1") == "KICKED");
  }
}

TEST_CASE("--exec keeps a message hidden while its command outlives the visibility timeout") {
  ServedQueue served({"--visibility", "1"});
  served.sendNumbers(1);
  Process receiver(served.receive(
      {"--count", "1", "--exec", "echo begun; until [ -e go ]; do sleep 0.02; done"}));
  CHECK(receiver.readLine() == "begun");
  CHECK(served.ask<queue::Receive>("default", 1U, 1500ms).empty());
  std::ofstream(served.directory / "go").flush();
  CHECK(receiver.wait().errors.empty());
  CHECK(served.ask<queue::GetStats>().queues.empty());
}

TEST_CASE("--exec with a command that cannot run says so, and spends nothing") {
  ServedQueue served;
  served.sendNumbers(3);
  for (const char* command : {"./no-such-worker", "./journal"}) {
    const auto outcome = runProgram(served.receive({"--exec", command}));
    CHECK(outcome.status == 1);
    CHECK(mentions(outcome, "not found or cannot be executed"));
  }
  CHECK(runProgram(served.receive({"--exec", " "})).status == 2);
  served.expectUntouched(3, 3);
}

TEST_CASE(
    "an interrupted --exec stops its command, and deletes the message only if that succeeds") {
  const auto [handler, left] =
      GENERATE(table<std::string, std::size_t>({{"-", 3}, {"'exit 0'", 2}, {"''", 3}}));
  ServedQueue served;
  served.sendNumbers(3);
  Process receiver(served.receive(
      {"--exec", "trap " + handler + " TERM; echo begun; while :; do sleep 0.05; done"}));
  CHECK(receiver.readLine() == "begun");
  receiver.signal(SIGINT);
  // The command shares this output, so it too has ended by then.
  CHECK(receiver.wait().status == 0);
  served.expectUntouched(left, 3);
}

/// It says when it has begun and when it gets SIGTERM, and ends once the file "go" exists.
const std::string patientCommand =
    "trap 'echo stopping' TERM; echo begun; until [ -e go ]; do sleep 0.02; done; exit 1";

TEST_CASE("a signal that is repeated at once is one request to stop") {
  const int signal = GENERATE(SIGTERM, SIGHUP, SIGQUIT);
  CAPTURE(signal);
  ServedQueue served;
  served.sendNumbers(3);
  // The tests may themselves run under nohup, or in the background of a script.
  const auto before = std::signal(signal, SIG_DFL);
  Process receiver(served.receive({"--exec", patientCommand}));
  std::signal(signal, before);
  CHECK(receiver.readLine() == "begun");
  receiver.signal(signal);
  // Two signals that are pending together would count as one.
  std::this_thread::sleep_for(20ms);
  receiver.signal(signal);
  CHECK(receiver.readLine(10s) == "stopping");
  std::ofstream(served.directory / "go").flush();
  CHECK(receiver.wait().status == 0);
  served.expectUntouched(3, 3);
}

TEST_CASE("receive goes on ignoring SIGHUP, as under nohup") {
  ServedQueue served;
  served.sendNumbers(1);
  Process receiver(served.inShell("trap '' HUP; exec \"$@\"", {"--count", "2"}));
  CHECK(receiver.readLine() == "1");
  receiver.signal(SIGHUP);
  served.sendNumbers(1);
  CHECK(receiver.wait().output == "1\n");
}

TEST_CASE("a command and its children end with a receive that is killed or signalled again") {
  const int signal = GENERATE(SIGKILL, SIGTERM);
  ServedQueue served;
  served.sendNumbers(1);
  Process receiver(served.receive({"--exec", "trap '' TERM; sleep 40 & echo begun; wait"}));
  CHECK(receiver.readLine() == "begun");
  while (receiver.running()) {
    receiver.signal(signal);
    std::this_thread::sleep_for(50ms);
  }
  // They share this output, which ends only when they have.
  CHECK(receiver.wait(20s).status == 128 + signal);
}

TEST_CASE("--exec stops when its output is closed, and spends no attempt on that") {
  ServedQueue served;
  served.sendNumbers(3);
  // The second command is still writing when the reader goes.
  const auto outcome = runProgram(served.inShell(
      "\"$@\" | head -n 2", {"--wait", "0", "--exec", "n=$(cat); echo $n; [ $n = 1 ] || yes"}));
  CHECK(outcome.output == "1\n2\n");
  CHECK(mentions(outcome, "Broken pipe"));
  served.expectUntouched(2, 3);
  CHECK(mentions(runProgram(served.inShell("\"$@\" | true", {"--exec", "cat"})), "Broken pipe"));
}

}  // namespace
}  // namespace perdure::test
