#include "perdure/admin/detail/verbs.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "perdure/admin/detail/catalog.hpp"
#include "perdure/projection/detail/projector.hpp"
#include "perdure/system/detail/inspection/inspection.hpp"

namespace perdure::admin {
namespace {

constexpr bool harmless = false;
constexpr bool destructive = true;

constexpr auto allEffects = std::to_array<Effect>({
    {Subject::Delivery, Verb::Retry, harmless,
     "Sends the delivery again now. It still takes effect only once."},
    {Subject::Delivery, Verb::Resend, destructive,
     "Sends the held delivery again. Whatever its destination has done of it already may be done a "
     "second time, and so may its sender's compensation if it is rejected again."},
    {Subject::Delivery, Verb::Abandon, destructive,
     "Forgets the delivery, which is never sent again, though it may have been handled or still "
     "be. Its sender goes on as if it had succeeded, and whoever waits for the message waits on."},
    {Subject::Delivery, Verb::Compensate, destructive,
     "Treats the delivery as rejected, so that its sender undoes its own part. Nothing is undone "
     "at the destination. If that is on a peer or is not persistent, check first that it has not "
     "handled the delivery."},
    {Subject::Timer, Verb::Retry, harmless, "Gives the timer's message to its actor again now."},
    {Subject::Timer, Verb::Abandon, destructive,
     "Drops the timer, so that it does not fire again. A handler that is running for it goes on, "
     "unless you restart the actor."},
    {Subject::Actor, Verb::Restart, harmless,
     "Starts the actor anew from what it has stored. The requests that it is handling fail, and "
     "its deliveries and timers go on."},
    {Subject::Actor, Verb::Snapshot, harmless,
     "Saves the actor's state, so that it loads without a long replay."},
    {Subject::Actor, Verb::Purge, destructive,
     "Deletes the actor's events, snapshots, timers, index entries and idempotency keys for good, "
     "and leaves it with the empty state. A request that a client repeats then takes effect again. "
     "Its unsettled deliveries go on."},
    {Subject::Run, Verb::Retry, harmless,
     "Tries the run's failing steps again now, and resumes it if it is paused."},
    {Subject::Run, Verb::Resume, harmless, "Lets the paused run go on from where it stopped."},
    {Subject::Run, Verb::Signal, harmless, "Sends the run this signal."},
    {Subject::Run, Verb::Cancel, destructive,
     "Stops the run and its children, and runs their compensations, newest first. It cannot be "
     "resumed."},
    {Subject::Run, Verb::Kill, destructive,
     "Ends the run and its children at once, with no compensation. What its steps have done stays "
     "done."},
    {Subject::Run, Verb::Fork, destructive,
     "Starts a new run with the outcomes that this one had before that step, even those that it "
     "has since undone. From there on, the new run does each step itself, also those that this one "
     "has done."},
    {Subject::Run, Verb::Purge, destructive,
     "Deletes the history of the run, which must have ended, for good. Its id can be used again."},
    {Subject::Schedule, Verb::Pause, harmless,
     "Pauses the schedule. The firings that come due until it is resumed never happen."},
    {Subject::Schedule, Verb::Resume, harmless, "Lets the schedule fire again, from now on."},
    {Subject::Schedule, Verb::Trigger, harmless, "Fires the schedule once more, now."},
    {Subject::Projection, Verb::Retry, harmless,
     "Tries the event that holds the projection up again now."},
    {Subject::Projection, Verb::Pause, harmless,
     "Pauses the projection. It misses nothing, but falls behind and holds back deletion."},
    {Subject::Projection, Verb::Resume, harmless, "Lets the projection go on."},
    {Subject::Projection, Verb::Skip, destructive,
     "Passes over the event that holds the projection up. Its results lack that event until it is "
     "rebuilt."},
    {Subject::Projection, Verb::Rebuild, destructive,
     "Builds the projection again from the first event of its tag. The present results stay in use "
     "until the new ones have caught up, and are then replaced."},
    {Subject::Projection, Verb::CancelRebuild, harmless,
     "Drops the rebuild that is under way. The present results stay."},
    {Subject::DeadLetter, Verb::Requeue, harmless,
     "Puts the message back in its queue, with a new count of attempts."},
    {Subject::DeadLetter, Verb::Discard, destructive, "Deletes the message for good."},
    {Subject::Peer, Verb::Accept, destructive,
     "Sends deliveries to the peer's present store. Those that its former store had confirmed are "
     "not sent again, so make up for any that it has lost first."},
    {Subject::Store, Verb::Backup, harmless,
     "Copies the store into a new directory on this node, while the program goes on."},
});

}  // namespace

std::span<const Effect> effects() { return allEffects; }

Result<Effect> effectOf(Subject subject, Verb verb) {
  std::vector<std::string_view> others;
  for (const Effect& effect : allEffects) {
    if (effect.subject != subject) continue;
    if (effect.verb == verb) return effect;
    others.push_back(toString(effect.verb));
  }
  return fail(ErrorCode::Invalid, fmt::format("there is no '{} {}'; there is {}", toString(verb),
                                              toString(subject), fmt::join(others, ", ")));
}

std::string_view toString(Subject subject) {
  constexpr auto names =
      std::to_array<std::string_view>({"delivery", "timer", "actor", "run", "schedule",
                                       "projection", "dead-letter", "peer", "store"});
  return names.at(static_cast<std::size_t>(subject));
}

std::string_view toString(Verb verb) {
  constexpr auto names = std::to_array<std::string_view>(
      {"retry",   "abandon", "resend",  "compensate", "accept",  "restart",        "snapshot",
       "purge",   "signal",  "cancel",  "kill",       "resume",  "fork",           "pause",
       "trigger", "requeue", "discard", "skip",       "rebuild", "cancel-rebuild", "backup"});
  return names.at(static_cast<std::size_t>(verb));
}

std::vector<Verb> verbsFor(DeliveryState state) {
  if (state == DeliveryState::Rejected) return {Verb::Retry, Verb::Abandon};
  if (state == DeliveryState::Waiting || state == DeliveryState::Sent) {
    return {Verb::Retry, Verb::Compensate, Verb::Abandon};
  }
  return {Verb::Resend, Verb::Compensate, Verb::Abandon};
}

std::vector<Verb> verbsFor(System& system, const Stuck& stuck) {
  const Item& item = stuck.item;
  const bool isTried = stuck.trouble == Trouble::Retrying || stuck.trouble == Trouble::Overdue;
  switch (item.subject) {
    case Subject::Delivery:
      return verbsFor(isTried ? DeliveryState::Sent : DeliveryState::PartlyDone);
    case Subject::Timer:
      if (familyOf(system, item.kind, item.id) != Family::Users) return {Verb::Retry};
      return {Verb::Retry, Verb::Abandon};
    case Subject::Actor:
      if (stuck.trouble == Trouble::Overdue) return {};
      return {Verb::Restart};
    case Subject::Run:
      if (familyOf(system, item.kind, item.id) != Family::Workflow) return {};
      return {isTried ? Verb::Retry : Verb::Resume, Verb::Cancel, Verb::Kill};
    case Subject::Projection:
      if (!hostedKindOf(system, {}, projection::detail::actorNameOf(item.id))) return {};
      if (item.part.empty()) return {Verb::Retry, Verb::Pause};
      return {Verb::Retry, Verb::Skip, Verb::Pause};
    case Subject::DeadLetter:
      return {Verb::Requeue, Verb::Discard};
    case Subject::Peer:
      return {Verb::Accept};
    default:
      return {};
  }
}

}  // namespace perdure::admin
