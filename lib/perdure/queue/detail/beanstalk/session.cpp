#include "perdure/queue/detail/beanstalk/session.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "perdure/queue/detail/beanstalk/statistics.hpp"

namespace perdure::queue::detail::beanstalk {
namespace {

using std::chrono::seconds;

constexpr std::string_view notFound = "NOT_FOUND\r\n";
constexpr std::string_view outOfMemory = "OUT_OF_MEMORY\r\n";
constexpr seconds safetyMargin{1};
constexpr std::size_t jobReportSize = 512;

}  // namespace

Session::Session(ServerState& server)
    : server_(server),
      engine_(server.engine),
      replies_(server.buffers),
      used_(server.tubes.find(defaultTube)),
      watched_{used_},
      held_(engine_.backlog()) {
  ++used_->users;
  ++used_->watchers;
  ++server_.connections;
  ++server_.totalConnections;
}

Session::~Session() {
  setWaiting(false);
  --server_.connections;
  server_.producers -= producer_ ? 1 : 0;
  server_.workers -= worker_ ? 1 : 0;
  for (auto* tube : watched_) {
    --tube->watchers;
    server_.tubes.review(*tube);
  }
  --used_->users;
  server_.tubes.review(*used_);
}

Session::Next Session::execute(Command command) {
  count(command.verb);
  if (!command.refusal.empty()) {
    replies_.add(command.refusal);
    return Next::Nothing;
  }
  // clang-format off
  switch (command.verb) {
    case Verb::Reserve:
    case Verb::ReserveWithTimeout: return reserveNext() ? Next::Nothing : Next::Wait;
    case Verb::Kick: return beginKick(command.count);
    case Verb::None:
    case Verb::Quit: return Next::Close;
    case Verb::Put: put(std::move(command)); break;
    case Verb::ReserveJob: reserveJob(command.id); break;
    case Verb::Delete: remove(command.id); break;
    case Verb::Release:
    case Verb::Bury:
    case Verb::Touch: changeHeld(command); break;
    case Verb::KickJob: kickJob(command.id); break;
    case Verb::Peek: peek(command.id); break;
    case Verb::PeekReady: peekFirst(&Queue::ready); break;
    case Verb::PeekDelayed: peekFirst(&Queue::delayed); break;
    case Verb::PeekBuried: peekFirst(&Queue::dead); break;
    case Verb::Use: use(command.text); break;
    case Verb::Watch: watch(command.text); break;
    case Verb::Ignore: ignore(command.text); break;
    case Verb::StatsTube:
    case Verb::PauseTube: addressTube(command); break;
    case Verb::StatsJob: reportJob(command.id); break;
    case Verb::Stats: replies_.add(serverStatistics(server_)); break;
    case Verb::ListTubes: replies_.add(tubeList(server_.tubes.all())); break;
    case Verb::ListTubeUsed: use(used_->name); break;
    case Verb::ListTubesWatched: replies_.add(tubeList(watched_)); break;
  }
  // clang-format on
  return Next::Nothing;
}

void Session::count(Verb verb) {
  ++server_.commands[static_cast<std::size_t>(verb)];
  if (verb == Verb::Reserve || verb == Verb::ReserveWithTimeout) becomeWorker();
}

void Session::becomeWorker() {
  if (!std::exchange(worker_, true)) ++server_.workers;
}

void Session::put(Command command) {
  if (!std::exchange(producer_, true)) ++server_.producers;
  Sent event{.queue = used_->name, .timeToRun = std::max(command.timeToRun, 1U)};
  event.messages.push_back(
      {std::move(command.text), {}, command.priority, seconds(command.seconds)});
  const auto accepted = engine_.send(std::move(event));
  if (!accepted) return replies_.add(engine_.draining() ? "DRAINING\r\n" : outOfMemory);
  ++used_->puts;
  replies_.add(fmt::format("INSERTED {}\r\n", accepted->firstId));
}

bool Session::reserveNext() {
  std::optional<IndexEntry> best;
  for (const auto* tube : watched_) {
    const auto* queue = engine_.backlog().queue(tube->name);
    if (!queue || queue->ready.empty() || tube->pauseSeconds > 0) continue;
    if (!best || queue->ready.front() < *best) best = queue->ready.front();
  }
  if (best) lease(*engine_.backlog().job(best->id));
  return best.has_value();
}

void Session::reserveJob(std::uint64_t id) {
  const auto* job = engine_.backlog().job(id);
  // A job with a key is never handed out ahead of its turn.
  if (!job || job->state == JobState::Leased ||
      (job->keyHash != 0 && job->state != JobState::Ready)) {
    return replies_.add(notFound);
  }
  becomeWorker();
  lease(*job);
}

void Session::lease(const QueuedJob& job) {
  const auto id = job.id;
  const std::size_t size = job.size;
  replyWithJob("RESERVED", engine_.lease({id}, timeToRun(engine_, job), true), size);
  held_.note(id);
}

void Session::remove(std::uint64_t id) {
  const auto* job = engine_.backlog().job(id);
  if (!job || (job->state == JobState::Leased && !held_.holds(id))) return replies_.add(notFound);
  auto& tube = *server_.tubes.find(engine_.backlog().queueOf(*job).name);
  held_.erase(id);
  engine_.remove({id});
  ++tube.deletes;
  server_.tubes.review(tube);
  replies_.add("DELETED\r\n");
}

void Session::changeHeld(const Command& command) {
  const auto id = command.id;
  if (!held_.holds(id)) return replies_.add(notFound);
  if (command.verb == Verb::Touch) {
    engine_.extend({id}, timeToRun(engine_, *engine_.backlog().job(id)));
    held_.note(id);
    return replies_.add("TOUCHED\r\n");
  }
  held_.erase(id);
  if (command.verb == Verb::Bury) {
    engine_.bury({id}, Cause::Buried, command.priority);
    return replies_.add("BURIED\r\n");
  }
  engine_.giveBack({id}, Cause::Released, command.priority, seconds(command.seconds));
  replies_.add("RELEASED\r\n");
}

Session::Next Session::beginKick(std::uint32_t bound) {
  const auto* queue = engine_.backlog().queue(used_->name);
  kick_.from = queue && !queue->dead.empty() ? &Queue::dead : &Queue::delayed;
  kick_.bound = queue ? std::min<std::uint64_t>(bound, (queue->*kick_.from).size()) : 0;
  kick_.done = 0;
  return Next::Kick;
}

bool Session::kickSome() {
  Ids ids;
  if (const auto* queue = engine_.backlog().queue(used_->name)) {
    (queue->*kick_.from).forEachFrom({}, [&](IndexEntry entry) {
      if (kick_.done == kick_.bound || ids.size() == maxBatch) return false;
      ids.push_back(entry.id);
      ++kick_.done;
      return true;
    });
  }
  const bool more = !ids.empty() && kick_.done < kick_.bound;
  engine_.giveBack(std::move(ids), Cause::Requeued);
  if (!more) replies_.add(fmt::format("KICKED {}\r\n", kick_.done));
  return more;
}

void Session::kickJob(std::uint64_t id) {
  const auto* job = engine_.backlog().job(id);
  if (!job || (job->state != JobState::Dead && job->state != JobState::Delayed))
    return replies_.add(notFound);
  engine_.giveBack({id}, Cause::Requeued);
  replies_.add("KICKED\r\n");
}

void Session::peek(std::uint64_t id) {
  const auto* job = engine_.backlog().job(id);
  if (!job) return replies_.add(notFound);
  replyWithJob("FOUND", engine_.contents().collect({id}), job->size);
}

void Session::peekFirst(Index Queue::* index) {
  const auto* queue = engine_.backlog().queue(used_->name);
  if (!queue || (queue->*index).empty()) return replies_.add(notFound);
  peek((queue->*index).front().id);
}

void Session::reportJob(std::uint64_t id) {
  const auto* job = engine_.backlog().job(id);
  if (!job) return replies_.add(notFound);
  replies_.add(engine_.contents().collect({id}), job->size + jobReportSize,
               [report = JobReport(engine_, *job)](const Content& content) {
                 return report.render(content.sentAt);
               });
}

void Session::use(const std::string& name) {
  auto* tube = server_.tubes.open(name);
  if (!tube) return replies_.add(outOfMemory);
  ++tube->users;
  --used_->users;
  server_.tubes.review(*std::exchange(used_, tube));
  replies_.add(fmt::format("USING {}\r\n", tube->name));
}

void Session::watch(const std::string& name) {
  if (std::find(watched_.begin(), watched_.end(), server_.tubes.find(name)) == watched_.end()) {
    auto* tube = watched_.size() < maxWatched ? server_.tubes.open(name) : nullptr;
    if (!tube) return replies_.add(outOfMemory);
    ++tube->watchers;
    watched_.push_back(tube);
  }
  replies_.add(fmt::format("WATCHING {}\r\n", watched_.size()));
}

void Session::ignore(const std::string& name) {
  auto* tube = server_.tubes.find(name);
  const auto place = std::find(watched_.begin(), watched_.end(), tube);
  if (place != watched_.end()) {
    if (watched_.size() == 1) return replies_.add("NOT_IGNORED\r\n");
    *place = watched_.back();
    watched_.pop_back();
    --tube->watchers;
    server_.tubes.review(*tube);
  }
  replies_.add(fmt::format("WATCHING {}\r\n", watched_.size()));
}

void Session::addressTube(const Command& command) {
  auto* tube = server_.tubes.find(command.text);
  if (!tube) return replies_.add(notFound);
  if (command.verb == Verb::StatsTube) return replies_.add(tubeStatistics(server_, *tube));
  ++tube->pauses;
  server_.tubes.pause(*tube, engine_.now(), command.seconds);
  server_.pauses.notify();
  engine_.serveWaiters(tube->name);
  replies_.add("PAUSED\r\n");
}

std::vector<std::string> Session::watchedNames() const {
  std::vector<std::string> names;
  names.reserve(watched_.size());
  for (const auto* tube : watched_) names.push_back(tube->name);
  return names;
}

void Session::setWaiting(bool waiting) {
  if (std::exchange(waiting_, waiting) == waiting) return;
  const auto step = [waiting](std::uint64_t& count) { count = waiting ? count + 1 : count - 1; };
  step(server_.waiting);
  for (auto* tube : watched_) step(tube->waiting);
}

std::optional<Duration> Session::untilDeadlineSoon() {
  const auto first = held_.firstDeadline();
  if (!first) return std::nullopt;
  return *first - safetyMargin - engine_.now();
}

bool Session::releaseSome() {
  engine_.giveBack(held_.takeSome(), Cause::Disconnected);
  return !held_.empty();
}

void Session::replyWithJob(std::string_view word, ContentBatch batch, std::size_t size) {
  replies_.add(std::move(batch), size, [word](const Content& content) {
    return fmt::format("{} {} {}\r\n{}\r\n", word, content.id, content.body.size(), content.body);
  });
}

}  // namespace perdure::queue::detail::beanstalk
