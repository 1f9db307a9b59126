// Runs a program's hosting on a system that can do nothing, and then reads a store with its kinds.
//
// That system has no journal and no network. Its one scheduler is never ticked, so no task runs,
// and its one shard is closed from the start, so no actor is constructed. The two exist because
// hosting may expect a scheduler's thread, and because a decoded reference takes its system from
// the thread's shard.
#include "perdure/system/check.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "perdure/actor/detail/shard.hpp"
#include "perdure/core/detail/logger.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/journal/open/open_journal.hpp"
#include "perdure/runtime/detail/driver.hpp"
#include "perdure/runtime/detail/native_platform.hpp"
#include "perdure/system/detail/check/actor_checker.hpp"
#include "perdure/system/detail/node.hpp"

namespace perdure {
namespace detail {
namespace {

class CheckingSink final : public ArchiveSink {
 public:
  explicit CheckingSink(CheckContext& context) : context_(context) {}

  Result<void> peerStore(std::string_view peer, std::string_view store) override {
    context_.pins.emplace(peer, store);
    return {};
  }
  Result<void> type(const Schema& type) override {
    context_.addType(type);
    return {};
  }
  Result<void> actor(ActorKey key, const Head& head) override {
    PERDURE_DO(finish());
    actor_.emplace(context_, key, head);
    ++context_.report.actors;
    return {};
  }
  Result<void> snapshot(const SnapshotPart& part) override {
    return advanced(actor_->addSnapshot(part));
  }
  Result<void> records(Stream stream, const Chunk& chunk) override {
    return advanced(actor_->addRecords(stream, chunk));
  }
  Result<void> finish() override { return actor_ ? advanced(actor_->finish()) : Result<void>(); }

  Result<void> begin(const Lineage&) override { return {}; }
  Result<void> branchPoint(const BranchPoint&) override { return {}; }
  Result<void> bookmark(std::string_view, std::string_view) override { return {}; }
  Result<void> indexed(const IndexUpdate&) override { return {}; }
  Result<void> tag(std::string_view, std::uint64_t) override { return {}; }
  Result<void> tagged(std::uint64_t, ActorKey, std::uint64_t) override { return {}; }
  Result<void> purged(PositionRange) override { return {}; }

 private:
  Result<void> advanced(const Result<void>& outcome) const {
    context_.showProgress();
    if (outcome) return {};
    return fail(outcome.error().code,
                fmt::format("{}: {}", toString(actor_->key()), outcome.error().message));
  }

  CheckContext& context_;
  std::optional<ActorChecker> actor_;
};

/// Gives a node its one shard, closed, and makes that the thread's.
class ClosedShard {
 public:
  ClosedShard(Node& node, Scheduler& scheduler) : node_(node), entered_(scheduler) {
    node.attach(0, scheduler);
    Shard::here()->close();
  }
  ClosedShard(const ClosedShard&) = delete;
  ClosedShard& operator=(const ClosedShard&) = delete;
  ~ClosedShard() { node_.detach(0); }

 private:
  Node& node_;
  Scheduler::Entered entered_;
};

Result<void> callHosting(const Hosting& hosting, System& system) {
  try {
    hosting(system);
    return {};
  } catch (...) {
    return fail(ErrorCode::Invalid, "the hosting threw: " + describe(std::current_exception()));
  }
}

}  // namespace

void addStateCheck(System& system, std::string_view kind, const StateType* type, StateCheck check) {
  if (CheckContext* context = Node::of(system).checking) {
    context->addedChecks.push_back({std::string(kind), type, std::move(check)});
  }
}

void addBodyCheck(System& system, std::string_view kind, const ValueType& type,
                  MessageCheck check) {
  if (CheckContext* context = Node::of(system).checking) {
    context->messageChecks.emplace(std::pair(std::string(kind), &type), std::move(check));
  }
}

}  // namespace detail

Result<CheckReport> checkStore(const Options& options, const Hosting& hosting,
                               const CheckOptions& checkOptions) {
  PERDURE_DO(detail::checkOptions(options));
  if (detail::current.scheduler != nullptr) {
    return fail(ErrorCode::Invalid, "checkStore would block this scheduler's thread");
  }
  if (options.journal.empty()) {
    return fail(ErrorCode::Invalid, "there is nothing to check, since Options::journal is empty");
  }
  PERDURE_GET(const auto source, detail::openJournalSource(options.journal));

  // A kind that is refused says so only in the log, and the real program would lack it too.
  std::optional<std::string> refusal;
  const LogSink noteRefusal = [&](LogLevel, std::string_view line) {
    if (!refusal) refusal = line;
  };
  const auto platform = detail::makeNativePlatform(IoBackend::Epoll, [](std::string_view) {});
  PERDURE_GET(auto driver, platform->makeDriver());
  detail::Node node(
      {.name = options.name, .limits = options.limits}, *platform,
      std::make_unique<detail::Logger>(noteRefusal, LogLevel::Error, [] { return Duration(); }),
      nullptr);
  detail::Scheduler scheduler(*platform, std::move(driver));
  const detail::ClosedShard shard(node, scheduler);
  detail::CheckContext context(*node.router(), checkOptions);

  node.checking = &context;
  const Result<void> hosted = detail::callHosting(hosting, node.system());
  node.checking = nullptr;
  PERDURE_DO(hosted);
  if (refusal) return fail(ErrorCode::Invalid, *refusal);

  detail::Selection selection;
  selection.tags = selection.bookmarks = selection.indexes = false;
  selection.snapshotsFirst = true;
  detail::CheckingSink sink(context);
  PERDURE_DO(source->scan(selection, sink));
  return std::move(context.report);
}

std::string_view ActorCheck::id() const { return checker_.key().name(); }

void ActorCheck::report(StoreProblem problem) { checker_.report(std::move(problem)); }

void ActorCheck::checkParcel(const Parcel& parcel) {
  Result<detail::BodyPtr> message = parcel.unpack();
  if (!message) {
    return report({.part = StoreProblem::Part::Delivery, .reason = message.error().message});
  }
  checker_.checkDelivery(detail::RefAccess::target(parcel.destination_)->address(),
                         std::move(*message));
}

}  // namespace perdure
