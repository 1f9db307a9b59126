// What reaches a real broker's ports and descriptors, apart from well-behaved TCP clients.
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "perdure/perdure.hpp"
#include "perdure/testkit/simulation.hpp"
#include "queue/servers.hpp"
#include "support/loop.hpp"
#include "support/other_user.hpp"
#include "support/standard_descriptors.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test {
namespace {

std::vector<std::string> serveCommand(const TempDir& directory, std::vector<std::string> flags) {
  flags.insert(flags.begin(), {PERDURE_COMMAND, "queue", "serve", "--journal", directory / "q"});
  return flags;
}

void awaitReady(Process& broker) {
  for (auto line = broker.readLine(); line != "ready"; line = broker.readLine()) {
    if (!line) FAIL("the broker did not start: " << broker.wait().errors);
  }
}

std::vector<std::string> redirected(const std::string& how, std::vector<std::string> command) {
  command.insert(command.begin(), {"/bin/sh", "-c", "exec \"$@\" " + how, "sh"});
  return command;
}

TEST_CASE("the beanstalk port hangs up on another protocol, and runs nothing that follows") {
  using namespace std::string_literals;
  const TempDir directory;
  const BrokerProcess broker(directory / "journal");
  TcpClient client(broker.beanstalk());
  REQUIRE(client.ask("put 0 0 60 16\r\nGET / HTTP/1.1\r\n") == "INSERTED 1");
  for (const std::string& start :
       {"POST / HTTP/1.1"s, "POST /" + std::string(300, 'x') + " HTTP/1.1", "OPTIONS * HTTP/1.1"s,
        "GET http://localhost/ HTTP/1.0"s, "Host: localhost"s, "\x16\x03\x01"s, "\0\x03"s}) {
    CAPTURE(start);
    TcpClient browser(broker.beanstalk());
    browser.write(start + "\r\nContent-Length: 16\r\n\r\ndelete 1\r\nquit\r\n");
    browser.closeOutput();
    CHECK(browser.readToEnd().empty());
  }
  TcpClient waiting(broker.beanstalk());
  waiting.write("GET / HTTP/1.1\r\n");
  CHECK(waiting.readToEnd().empty());
  CHECK(client.ask("peek 1") == "FOUND 1 16\r\nGET / HTTP/1.1\r\n");
  CHECK(client.ask("use HTTP/1.1") == "USING HTTP/1.1");
}

TEST_CASE("the strings in beanstalk's statistics are strings to a YAML parser") {
  const TempDir directory;
  const BrokerProcess broker(directory / "journal");
  TcpClient client(broker.beanstalk());
  client.ask("use 1.50");
  client.ask("put 0 0 60 0\r\n");
  std::string documents;
  for (const char* command : {"stats", "stats-tube 1.50", "stats-job 1"}) {
    const std::string reply = client.ask(command);
    documents += reply.substr(reply.find("---"));
  }
  const auto parsed =
      runProgram({PERDURE_RUBY, "-ryaml", "-e",
                  "all, tube, job = YAML.load_stream(STDIN.read); "
                  "puts all['os'], all['hostname'], all['platform'], tube['name'], job['tube']"},
                 documents);
  utsname machine{};
  uname(&machine);
  CHECK(parsed.output == fmt::format("{}\n{}\n{}\n1.50\n1.50\n", std::string(machine.version),
                                     std::string(machine.nodename), std::string(machine.machine)));
}

TEST_CASE("the kernel probes an idle beanstalk connection") {
  const TempDir directory;
  const BrokerProcess broker(directory / "journal");
  TcpClient worker(broker.beanstalk());
  worker.ask("list-tubes");
  const int port = std::stoi(broker.beanstalk().substr(broker.beanstalk().find(':') + 1));
  // The columns: the local port, the peer, the state, the queues, and the timer. 02 is keepalive.
  const auto probed = [local = fmt::format(":{:04X} ", port)] {
    std::ifstream table("/proc/net/tcp");
    for (std::string line; std::getline(table, line);) {
      if (line.find(local) < line.find(" 01 00000000:00000000 02:") &&
          line.find(" 01 00000000:00000000 02:") != std::string::npos) {
        return true;
      }
    }
    return false;
  };
  const auto deadline = std::chrono::steady_clock::now() + Process::patience;
  while (!probed() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  CHECK(std::chrono::steady_clock::now() < deadline);
}

TEST_CASE("every port of a broker may be a unix socket, also after a kill") {
  namespace fs = std::filesystem;
  const TempDir directory;
  const std::string own = "unix:" + directory / "own";
  const std::string beanstalk = "unix:" + directory / "beanstalk";
  const std::string metrics = "unix:" + directory / "metrics";
  auto command =
      serveCommand(directory, {"--listen", own, "--beanstalk", beanstalk, "--metrics", metrics});
  {
    Process killed(command);
    awaitReady(killed);
    CHECK(
        runProgram({PERDURE_COMMAND, "queue", "send", "--broker", own, "-q", "t"}, "hi\n").status ==
        0);
    for (const char* name : {"own", "beanstalk", "metrics"}) {
      CHECK(fs::status(directory / name).permissions() == fs::perms(0600));
    }
  }
  command.insert(command.end(), {"--socket-mode", "660"});
  Process broker(command);
  awaitReady(broker);
  CHECK(TcpClient(beanstalk).ask("peek 1") == "FOUND 1 2\r\nhi");
  TcpClient scraper(metrics);
  scraper.write("GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n");
  CHECK(scraper.readLine() == "HTTP/1.1 200 OK");
  CHECK(fs::status(directory / "own").permissions() == fs::perms(0600));
  CHECK(fs::status(directory / "beanstalk").permissions() == fs::perms(0660));
  CHECK(fs::status(directory / "metrics").permissions() == fs::perms(0660));

  broker.signal(SIGTERM);
  CHECK(broker.wait().status == 0);
  for (const char* name : {"own", "beanstalk", "metrics"}) CHECK(!fs::exists(directory / name));
  command.back() = "8";
  CHECK(runProgram(command).status == 2);
}

TEST_CASE("a simulated node may listen on unix sockets") {
  Simulation simulation(1);
  auto& node =
      simulation.addNode("a", {.listen = "unix:/run/a"}, [](System&) -> Task<Result<void>> {
        PERDURE_TRY(auto first, co_await listen("unix:/run/first"));
        PERDURE_TRY(auto second, co_await listen("unix:/run/second"));
        PERDURE_TRY(auto caller, co_await connect(second.address()));
        PERDURE_TRY(auto accepted, co_await second.accept());
        PERDURE_CHECK(accepted.peerUser());
        PERDURE_CHECK(co_await connect("unix:/run/third"));
        co_return {};
      });
  simulation.advance(std::chrono::seconds(5));
  CHECK(failsWith(node.appResult().value(), ErrorCode::Unavailable, "third: Connection refused"));
}

TEST_CASE("another user's client is told why it is refused, and how to be trusted") {
  if (!canBeOtherUser()) return;
  const TempDir directory;
  REQUIRE(chmod(directory.path().c_str(), 0755) == 0);
  std::filesystem::copy_file(PERDURE_COMMAND, directory / "perdure");  // the build may be private
  REQUIRE(chmod((directory / "perdure").c_str(), 0755) == 0);
  const auto stats = [&](const BrokerProcess& broker) {
    auto command = broker.command({"stats", "--trust-user", "root"});
    command[0] = directory / "perdure";
    return Process(command, {.user = std::pair(otherUser, otherUser)}).wait();
  };
  const auto refused = stats(BrokerProcess(directory / "journal"));
  CHECK(refused.status == 1);
  CHECK(refused.errors.find("--trust-user") != std::string::npos);
  CHECK(stats(BrokerProcess(directory / "journal", {"--trust-user", "54321"})).status == 0);
}

TEST_CASE("the port of a broker that was killed can be listened on at once") {
  for (int round = 0; round < 5; ++round) {
    const TempDir directory;
    Loop loop;
    BrokerProcess broker(directory / "journal");
    TcpClient(broker.beanstalk()).ask("list-tubes");
    broker.process().signal(SIGKILL);
    broker.process().wait();
    CHECK(loop.run(listen(broker.address())).has_value());
  }
}

TEST_CASE("a program's own system keeps its store and sockets off closed standard descriptors") {
  const TempDir directory;
  bool reserved = false;
  {
    const WithoutStandardDescriptors closed;
    const auto system = System::start({.journal = directory / "journal", .listen = "127.0.0.1:0"});
    reserved = system && WithoutStandardDescriptors::reserved();
  }
  CHECK(reserved);
}

TEST_CASE("closed standard descriptors stay useless, and nothing takes their places") {
  const TempDir directory;
  const std::string address = "unix:" + directory / "socket";
  Process broker(redirected("<&- >&- 2>&-", serveCommand(directory, {"--listen", address})));
  awaitListening(broker, address);
  const auto client = [&](const char* verb) {
    return std::vector<std::string>{PERDURE_COMMAND, "queue", verb, "--broker", address};
  };
  auto receive = client("receive");
  receive.insert(receive.end(), {"--count", "1"});

  CHECK(runProgram(redirected("<&-", client("send"))).status == 1);
  CHECK(runProgram(client("send"), "kept\n").status == 0);
  auto briefly = receive;
  briefly.insert(briefly.end(), {"--visibility", "0.2"});
  CHECK(runProgram(redirected(">&-", briefly)).status == 1);
  CHECK(runProgram(receive).output == "kept\n");

  broker.signal(SIGTERM);
  CHECK(broker.wait().status == 0);
  CHECK(std::filesystem::file_size(directory / "q/writer.lock") == 0);
}

}  // namespace
}  // namespace perdure::test
