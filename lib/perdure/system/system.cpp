#include "perdure/system/system.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "perdure/core/detail/logger.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/persistence/detail/decisions.hpp"
#include "perdure/persistence/detail/durable_shard.hpp"
#include "perdure/persistence/detail/event_cursor.hpp"
#include "perdure/runtime/detail/catch_up.hpp"
#include "perdure/system/detail/held_deliveries.hpp"
#include "perdure/system/detail/node.hpp"
#include "perdure/system/detail/node_runner.hpp"

namespace perdure {

using detail::Target;
using detail::TargetPtr;

System::System(detail::Node& node, std::unique_ptr<detail::NodeRunner> runner)
    : node_(node), runner_(std::move(runner)) {}

System::~System() = default;

Result<std::unique_ptr<System>> System::start(Options options) {
  return detail::NodeRunner::start(std::move(options)).map(detail::NodeRunner::systemOf);
}

Result<void> System::checkMayBlock() const {
  if (detail::current.scheduler != nullptr) {
    return fail(ErrorCode::Invalid,
                "blockOn and shutdown would block this scheduler's thread: co_await the task, or "
                "call requestStop");
  }
  if (node_.runner == nullptr) {
    return fail(ErrorCode::Invalid,
                "a simulated system has no thread: call this on the Simulation");
  }
  if (node_.runner->isInOffloadedWork()) {
    return fail(ErrorCode::Invalid,
                "blockOn and shutdown could deadlock in offloaded work, which a scheduler may be "
                "waiting for: co_await the task after offload, or call launch or requestStop");
  }
  return {};
}

void System::post(Task<void> task) { node_.launch(std::move(task)); }

Result<void> System::shutdown(Duration grace) {
  PERDURE_DO(checkMayBlock());
  return node_.runner->shutdown(grace);
}

Task<void> System::stopRequested() { return node_.stopRequested(); }
void System::requestStop() { node_.requestStop(); }
std::string System::address() const { return node_.network().address(); }

std::string System::adminAddress() const { return node_.adminAddress(); }

Result<void> System::setPeer(std::string name, std::string address) {
  return node_.network().setPeer(std::move(name), std::move(address));
}

Task<Result<void>> System::acceptPeerStore(std::string name) {
  return node_.network().acceptPeerStore(std::move(name));
}

Task<Result<std::vector<Unconfirmed>>> System::heldDeliveries(std::size_t limit) {
  return detail::listHeldDeliveries(node_, limit);
}

Task<Result<void>> System::decide(const Unconfirmed& held, Decision decision) {
  return detail::Decisions::decide(held, decision);
}

Task<Result<void>> System::eraseDeleted() {
  if (detail::isAhead()) co_await detail::catchUp();
  PERDURE_TRY(const std::shared_ptr<detail::Journal> journal, node_.requireJournal());
  co_return co_await journal->eraseDeleted();
}

Metrics System::metrics() const { return node_.metrics(); }

void System::log(LogLevel level, std::string_view text) const { node_.logger().log(level, text); }

TargetPtr System::spawnKind(std::string_view name, detail::Kind kind) {
  TargetPtr target = Target::make(node_.router(), {}, {}, name);
  const Result<void> added = target->defect() != nullptr
                                 ? fail(*target->defect())
                                 : node_.router()->addSpawned(target->key(), std::move(kind));
  if (!added) {
    node_.logger().error("cannot spawn an actor: " + added.error().message);
    return Target::defective(added.error());
  }
  node_.spawned(target);
  return target;
}

detail::EntityDirectoryPtr System::hostKind(std::string_view name, detail::Kind kind) {
  const bool persistent = kind.state != nullptr;
  auto directory = directoryOf(name);
  const Result<void> added = detail::checkKindName(name).and_then(
      [&] { return node_.router()->addKind(name, std::move(kind)); });
  if (added) {
    node_.hosted(directory->kind, persistent);
  } else {
    node_.logger().error("cannot host entities: " + added.error().message);
    directory->defect = added.error();
  }
  return directory;
}

std::shared_ptr<detail::EntityDirectory> System::directoryOf(std::string_view kind) {
  auto directory = std::make_shared<detail::EntityDirectory>();
  directory->router = node_.router();
  directory->journal = node_.journal();
  if (const std::size_t slash = kind.find('/'); slash != std::string_view::npos) {
    if (kind.substr(0, slash) != node_.router()->name()) directory->peer = kind.substr(0, slash);
    kind.remove_prefix(slash + 1);
  }
  directory->kind = kind;
  if (auto valid = detail::checkKindName(kind); !valid) directory->defect = valid.error();
  return directory;
}

TargetPtr System::remoteTarget(std::string_view peerAndName) {
  const std::size_t slash = peerAndName.find('/');
  if (slash == std::string_view::npos) {
    return Target::defective(
        {ErrorCode::Invalid, fmt::format("\"{}\" is not of the form peer/name", peerAndName)});
  }
  return Target::make(node_.router(), peerAndName.substr(0, slash), {},
                      peerAndName.substr(slash + 1));
}

void System::exposeTarget(const TargetPtr& target, MessageNames messages) {
  if (detail::defectOf(target) != nullptr || target->isRemote()) {
    return node_.logger().error("cannot expose a reference that is empty, refused or a peer's");
  }
  node_.network().exposeActor(target->key(), messages);
}

void System::exposeDirectory(const detail::EntityDirectoryPtr& directory, MessageNames messages) {
  if (directory == nullptr || directory->defect || !directory->peer.empty()) {
    return node_.logger().error("cannot expose entities that are empty, refused or a peer's");
  }
  node_.network().exposeKind(directory->kind, messages);
}

std::shared_ptr<detail::EventCursor> System::cursorByTag(std::string_view tag,
                                                         const Offset& after) {
  return withUpgradesIn(node_.router(),
                        detail::EventCursor::byTag(node_.requireJournal(), tag, after));
}

std::shared_ptr<detail::EventCursor> System::cursorById(std::string_view kind, std::string_view id,
                                                        const Offset& after) {
  return withUpgradesIn(node_.router(),
                        detail::EventCursor::byId(node_.requireJournal(),
                                                  Target::make(nullptr, {}, kind, id), after));
}

std::shared_ptr<detail::EventCursor> System::cursorById(std::string_view kind, std::string_view id,
                                                        std::uint64_t after) {
  return withUpgradesIn(node_.router(),
                        detail::EventCursor::byId(node_.requireJournal(),
                                                  Target::make(nullptr, {}, kind, id), after));
}

}  // namespace perdure
