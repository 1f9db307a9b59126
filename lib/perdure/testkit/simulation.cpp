#include "perdure/testkit/simulation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/system/detail/node.hpp"
#include "perdure/testkit/detail/simulation_parts.hpp"

namespace perdure {
namespace {

constexpr std::string_view simulatedListenAddress = "0.0.0.0:7000";

std::optional<std::uint64_t> numberFromEnvironment(const char* variable) {
  const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): only read
  const std::string_view text = value != nullptr ? value : "";
  if (text.empty()) return std::nullopt;
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error == std::errc() && end == text.end()) return number;
  throw std::invalid_argument(
      fmt::format("{} is {:?}: set it to a whole number, or unset it", variable, text));
}

[[noreturn]] void refuseNode(std::string_view name, std::string_view why) {
  throw std::invalid_argument(fmt::format("cannot add the simulated node {:?}: {}", name, why));
}

bool isHostName(std::string_view name) {
  return !name.empty() && name != "localhost" && !detail::parseNumericHost(std::string(name)) &&
         std::ranges::none_of(name, [](char c) { return (c >= 0 && c <= ' ') || c == ':'; }) &&
         name.find_first_of("/[]") == std::string_view::npos;
}

}  // namespace

Simulation::Node& detail::SimulationParts::declareNode(std::string name, Options options, App app) {
  if (!isHostName(name)) refuseNode(name, "that cannot be the name of a host");
  if (peers.contains(name)) refuseNode(name, "the name is taken");
  if (!app) refuseNode(name, "the App is empty");
  options.name = name;
  options.journal = "the disk of " + name;
  options.network.tls = {};
  options.network.insecure = true;
  // Each node has a machine of its own, so no other could reach its unix socket.
  if (options.listen.empty() || isUnixAddress(options.listen))
    options.listen = simulatedListenAddress;
  const auto address = checkOptions(options).and_then([&] { return splitAddress(options.listen); });
  if (!address) refuseNode(name, address.error().message);

  peers[name] = addresses[name] = fmt::format("{}:{}", name, address->port);
  for (SimNode& earlier : nodes) earlier.meet(name);
  SimNode& node = nodes.emplace_back(world, std::move(options), std::move(app), peers);
  return handles.emplace_back(*this, node);
}

void detail::SimulationParts::finishStarting() {
  if (world.clock().stepping()) return;
  // A node that cannot get on, because the test has paused it, is left starting.
  const Duration horizon = world.clock().now() + std::chrono::minutes(1);
  while (std::ranges::any_of(nodes, &SimNode::starting) && world.clock().step(horizon)) {
  }
}

const std::string& Simulation::Node::name() const { return node_.machine().name(); }
const std::string& Simulation::Node::address() const { return parts_.addresses.at(name()); }
bool Simulation::Node::running() const { return node_.running(); }

System& Simulation::Node::system() {
  if (!running()) throw std::logic_error(fmt::format("the node {:?} is down: restart it", name()));
  return node_.node()->system();
}

const std::optional<Result<void>>& Simulation::Node::appResult() const { return node_.appResult(); }

void Simulation::Node::crash() { node_.crash(); }

Result<void> Simulation::Node::shutdown(Duration grace) {
  if (!running()) return fail(ErrorCode::Stopped, fmt::format("the node {:?} is down", name()));
  const std::uint64_t life = node_.life();
  node_.beginShutdown(grace);
  auto ended = parts_.world.runUntil([&] { return !running() || node_.life() != life; });
  if (!ended) return ended;
  return node_.shutdownResult().value_or(
      fail(ErrorCode::Stopped, fmt::format("the node {:?} crashed as it shut down", name())));
}

void Simulation::Node::restart() {
  node_.restart();
  parts_.finishStarting();
  if (const auto& error = node_.startError()) {
    throw std::runtime_error(fmt::format("the node {:?} cannot start: {}", name(), error->message));
  }
}

Simulation::Backup Simulation::Node::backup() const {
  node_.machine().note("is backed up");
  return Backup(node_.backup());
}

void Simulation::Node::restartFrom(const Backup& backup) {
  node_.replaceDisk(backup.image_.get());
  restart();
}

void Simulation::Node::restartEmpty() {
  node_.replaceDisk(nullptr);
  restart();
}

void Simulation::Node::pause() { node_.pause(); }
void Simulation::Node::resume() { node_.resume(); }
void Simulation::Node::holdCommits() { node_.holdCommits(true); }
void Simulation::Node::releaseCommits() { node_.holdCommits(false); }

void Simulation::Node::failNextCommit(CommitFailure failure) {
  node_.planAwaitedCommit(failure == CommitFailure::BeforeLanding
                              ? detail::CommitFate::FailBeforeLanding
                              : detail::CommitFate::FailAfterLanding);
}

void Simulation::Node::setDiskFull(bool full) { node_.setDiskFull(full); }
void Simulation::Node::setDiskDelay(Duration delay) { node_.setDiskDelay(delay, delay); }
void Simulation::Node::jumpClock(Duration by) { node_.jumpClock(by); }

Simulation::Simulation(std::uint64_t seed)
    : parts_(std::make_unique<detail::SimulationParts>(
          numberFromEnvironment("PERDURE_SEED").value_or(seed))) {
  detail::auditsEnabled = true;
  if (const auto lines = numberFromEnvironment("PERDURE_TRACE")) {
    parts_->world.clock().trace().keep(*lines);
  }
}

Simulation::~Simulation() {
  if (std::uncaught_exceptions() > parts_->exceptionsBefore) std::fputs(report().c_str(), stderr);
  parts_->tester.crash();  // its tasks may refer to a node's System
}

Simulation::Node& Simulation::addNode(std::string name, App app) {
  return addNode(std::move(name), {}, std::move(app));
}

Simulation::Node& Simulation::addNode(std::string name, Options options, App app) {
  Node& node = parts_->declareNode(std::move(name), std::move(options), std::move(app));
  node.restart();
  return node;
}

void Simulation::spawn(Task<void> task) { parts_->scheduler.spawn(std::move(task)); }
void Simulation::advance(Duration duration) { parts_->world.advance(duration); }

Result<void> Simulation::runUntil(const std::function<bool()>& done) {
  return parts_->world.runUntil(done);
}

Duration Simulation::elapsed() const { return parts_->world.clock().now(); }

void Simulation::partition(Node& one, Node& other) {
  parts_->world.network().partition(one.node_.machine().id(), other.node_.machine().id());
}

void Simulation::heal() { parts_->world.network().heal(); }
void Simulation::startFaults(Faults faults) { parts_->faults.start(faults); }

void Simulation::stopFaults() {
  note("the faults stop");
  parts_->faults.stop();
  parts_->finishStarting();
}

std::uint64_t Simulation::seed() const { return parts_->seed; }

std::uint64_t Simulation::random(std::uint64_t bound) {
  return parts_->world.clock().random().below(bound);
}

void Simulation::note(std::string text) { parts_->tester.note(std::move(text)); }
std::uint64_t Simulation::traceHash() const { return parts_->world.clock().trace().hash(); }

std::string Simulation::report() const {
  const std::string waits = parts_->world.describeWaits();
  return fmt::format(
      "simulation of seed {0} (PERDURE_SEED={0} replays it); the last steps:\n{1}"
      "at {2}, {3}\n{4}",
      seed(), parts_->world.clock().trace().describe(), detail::inSeconds(elapsed()),
      waits.empty() ? "no task waits" : "these wait:", waits);
}

}  // namespace perdure
