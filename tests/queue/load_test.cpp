// No client keeps the broker's thread, or more than its share of the memory.
#include <algorithm>
#include <array>

#include "perdure/queue/detail/beanstalk/reservations.hpp"
#include "queue/rig.hpp"

namespace perdure::queue {
namespace {

std::string putOf(std::size_t size) {
  return "put 0 0 600 " + std::to_string(size) + "\r\n" + std::string(size, 'x') + "\r\n";
}

/// A beanstalk client that writes some bytes, and collects its replies if it `reads`.
struct Talker {
  Task<Result<void>> talk(std::string address, std::string bytes, bool reads) {
    PERDURE_TRY(socket, co_await connect(address));
    TaskGroup both;
    if (reads) both.spawn(collect());
    (void)co_await socket->write(bytes);
    co_return co_await both.join();
  }
  Task<Result<void>> collect() {
    std::string buffer(4096, '\0');
    for (;;) {
      const auto size = co_await socket->read(buffer);
      if (!size || *size == 0) break;
      replies.append(buffer, 0, *size);
    }
    disconnected = true;
    co_return {};
  }
  /// The id of the first job that it put, or 0.
  std::uint64_t firstId() const {
    const auto at = replies.find("INSERTED ");
    return at == std::string::npos ? 0 : std::stoull(replies.substr(at + 9, 20));
  }

  std::optional<Socket> socket;
  std::string replies;
  bool disconnected = false;
};

struct BeanstalkRig : Rig {
  explicit BeanstalkRig(std::size_t bufferBytes = 1 << 20, std::uint64_t seed = 1)
      : Rig({.beanstalk = {.listen = "0.0.0.0:11300",
                           .insecure = true,
                           .maxJobSize = maxBodySize,
                           .bufferBytes = bufferBytes}},
            seed) {
    must(ask<GetBeanstalkAddress>());
  }

  std::shared_ptr<const Talker> start(std::string bytes, bool reads = true) {
    auto talker = std::make_shared<Talker>();
    simulation.launch(stay(talker, std::move(bytes), reads));
    simulation.advance(100ms);
    return talker;
  }
  /// The socket has to be closed on its own thread.
  static Task<Result<void>> stay(std::shared_ptr<Talker> talker, std::string bytes, bool reads) {
    const std::shared_ptr<void> closer(nullptr, [&](void*) { talker->socket.reset(); });
    PERDURE_CHECK(co_await talker->talk("server:11300", bytes, reads));
    co_await sleep(1h);
    co_return {};
  }
};

TEST_CASE("another connection gets its turn in the middle of a long pipeline") {
  BeanstalkRig rig;
  const auto worker = rig.start("watch wake\r\nignore default\r\nreserve\r\n" + putOf(1));
  // The pipeline gathers at the broker during the first command.
  std::string pipeline = "watch idle\r\nignore default\r\nreserve-with-timeout 3\r\n";
  for (int i = 0; i < 200; ++i) pipeline += "use wake\r\n";
  pipeline += putOf(1) + "use q\r\n";
  for (int i = 0; i < 3000; ++i) pipeline += putOf(1);
  rig.start(pipeline);
  must(rig.simulation.runUntil([&] { return worker->firstId() != 0; }));
  CHECK(worker->firstId() < 1000);
}

TEST_CASE("clients that stall in large jobs hold a bounded sum, and then give way") {
  BeanstalkRig rig(100'000);
  const auto half = putOf(60'000).substr(0, 10'000);
  const std::array stalled{rig.start(half), rig.start(half)};
  const auto large = rig.start(putOf(60'000));
  const auto small = rig.start(putOf(100));
  rig.simulation.advance(20s);
  CHECK(small->firstId() == 1);
  CHECK(large->firstId() == 0);
  CHECK(rig.server.system().metrics().memoryBytes >= 120'000);
  rig.simulation.advance(15s);
  CHECK(large->firstId() == 2);
  CHECK(stalled[0]->disconnected);
}

TEST_CASE("a slow client may take its time over a large job while nobody needs the room") {
  BeanstalkRig rig;
  const auto slow = rig.start(putOf(60'000).substr(0, 10'000));
  rig.simulation.advance(2min);
  CHECK_FALSE(slow->disconnected);
}

TEST_CASE("workers that do not read are given no more jobs than the buffers may hold") {
  BeanstalkRig rig(1'000'000);
  const bool waitFirst = GENERATE(true, false);
  const auto fill = [&] {
    for (int i = 0; i < 4; ++i) rig.send({std::string(600'000, 'x')});
  };
  if (!waitFirst) fill();
  for (int i = 0; i < 4; ++i) rig.start("watch q\r\nreserve\r\n", false);
  if (waitFirst) fill();
  rig.simulation.advance(1s);
  CHECK(rig.stats().inFlight == 2);
  const auto reader = rig.start("watch q\r\nreserve\r\n");
  must(rig.simulation.runUntil([&] { return reader->replies.size() > 600'000; }));
}

TEST_CASE(
    "a connection finds its first deadline past jobs that have expired, been touched or gone") {
  detail::Backlog backlog;
  detail::beanstalk::Reservations held(backlog);
  constexpr std::uint64_t count = 3 * maxBatch;
  const auto endOf = [](std::uint64_t id) { return Timestamp(std::chrono::seconds(id)); };
  backlog.apply(detail::Sent{"q", 1, {}, std::vector<Message>(count)});
  for (std::uint64_t id = count; id > 0; --id) {
    backlog.apply(detail::Leased{{id}, endOf(id), true});
    held.note(id);
  }
  // A look at every job in each of these rounds would take minutes.
  bool right = true;
  for (std::uint64_t id = 1; id <= count; ++id) {
    right = right && held.firstDeadline() == endOf(id);
    if (id % 3 == 0) {
      backlog.apply(detail::Extended{{id}, endOf(count + id)});
      held.note(id);
    } else if (id % 3 == 1) {
      backlog.apply(detail::Returned{{id}, detail::Cause::Expired});
    } else {
      backlog.apply(detail::Deleted{{id}});
    }
  }
  CHECK(right);
  std::size_t released = 0;
  while (!held.empty()) released += held.takeSome().size();
  CHECK(released == maxBatch);
}

TEST_CASE("a restart frees any number of reserved jobs") {
  BeanstalkRig rig;
  for (int i = 0; i < 2; ++i) rig.send(Bodies(2500));
  std::string reserves = "watch q\r\n";
  for (int i = 0; i < 5000; ++i) reserves += "reserve\r\n";
  const auto worker = rig.start(reserves);
  must(rig.simulation.runUntil(
      [&] { return worker->replies.ends_with("RESERVED 5000 0\r\n\r\n"); }));
  rig.server.restart();
  CHECK(rig.stats().ready == 5000);
}

TEST_CASE("a deletion wakes the senders of other queues when it gives the broker room") {
  Rig rig(GENERATE(true, false) ? BrokerOptions{.capacity = 1} : BrokerOptions{.maxQueues = 1});
  rig.send({"first"});
  auto waiting = rig.simulation.launch(rig.broker.withTimeout(1h).ask<AwaitRoom>("other", 1min));
  rig.simulation.advance(1s);
  CHECK_FALSE(waiting.ready());
  rig.remove(rig.receive());
  rig.simulation.advance(1s);
  CHECK(waiting.ready());
}

}  // namespace
}  // namespace perdure::queue
