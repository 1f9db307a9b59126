// What the coroutines of a workflow share with the Execution that resumes them.
#pragma once

#include <coroutine>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/persistence/write.hpp"
#include "perdure/runtime/task.hpp"
#include "perdure/workflow/detail/messages.hpp"
#include "perdure/workflow/options.hpp"

#pragma GCC visibility push(default)

namespace perdure::workflow_detail {

class Execution;
class Group;
struct Strand;

inline constexpr std::uint32_t noStep = std::numeric_limits<std::uint32_t>::max();

/// False for a null one.
bool isCancellation(const std::exception_ptr& exception);

/// One thing that the code awaits, or a compensation that it has registered.
class Wait : public Pooled {
 public:
  Wait(StepKind waitKind, std::string_view waitName) : kind(waitKind), name(waitName) {}
  Wait(const Wait&) = delete;
  Wait& operator=(const Wait&) = delete;
  virtual ~Wait();

  /// Of a step: runs its callable, and encodes the value.
  virtual Task<Result<AnyValue>> attempt(const Attempt& attempt);
  /// Of a call: its delivery, or why it can have none.
  virtual Result<Record> delivery() const;
  /// Decodes the stored value for the code.
  virtual Result<void> accept(const AnyValue& value);

  // Its awaiter. Awaiting it throws Cancelled if it is withdrawn.
  bool await_ready() const noexcept { return false; }
  void suspend();
  void await_resume() const;

  // What the code has asked for.
  const StepKind kind;
  const std::string name;
  StepOptions options;
  /// Owns what `options.resource` named.
  std::string resource;
  /// For a sleep or a receive, at most one of these.
  std::optional<Duration> after;
  std::optional<Timestamp> until;
  /// For a call, as in `RunStep::target`.
  std::string target;
  /// For a child: its input, and a run of its kind.
  AnyValue input;
  std::function<ActorRef<RunProtocol>(std::string_view id)> childNamed;
  /// Set if it is bound to fail, and must not be tried.
  std::optional<Error> defect;

  // What the Execution has made of it.
  Strand* strand = nullptr;
  std::string branch;
  std::uint32_t occurrence = 0;
  /// Its number in the history, once it has begun.
  std::uint32_t step = noStep;
  bool cancelled = false;
  bool attempting = false;
  /// The compensation that covers this step.
  Wait* cover = nullptr;
  /// Set for a compensation: the root of its key, and the key of the step that it covers.
  std::optional<Digest> root, coveredKey;
  /// Of a compensation: counts them from 1 as they are registered.
  std::uint64_t ordinal = 0;
  /// It covers a step whose outcome the code never got, and so runs however the code ends.
  bool owed = false;
  /// The `any` that waits for it, since it undoes what a loser did.
  Group* undoesFor = nullptr;

  bool withdrawn = false;
  std::optional<Error> error;
};

using WaitPtr = std::unique_ptr<Wait>;

/// The scope in which a step's name and occurrence identify it.
struct Branch {
  struct Uses {
    std::uint32_t count = 0;
    /// The compensation that covers the next step of this name.
    Wait* cover = nullptr;
  };

  std::string path;
  std::map<std::string, Uses, std::less<>, PoolAllocator<std::pair<const std::string, Uses>>> names;
  std::uint32_t branches = 0;
  std::uint64_t randomNumbers = 0;
};

/// For the coroutine that is being made. If a coroutine has no locals and awaits in the condition
/// of an `if`, a `while` or a `switch`, g++ 12 puts a member before the head of its frame (GCC
/// 106188). The handle from its promise then points into the frame, and resuming that crashes.
inline void* frameOf(std::coroutine_handle<> coroutine) {
#if !defined(__clang__) && __GNUC__ < 13
  if (void* begin = newFrameAround(coroutine.address()).begin) return begin;
#endif
  return coroutine.address();
}

/// The part of every Flow's promise that does not depend on its value.
struct FlowPromiseBase : PooledFrame {
  std::coroutine_handle<> coroutine;
  /// The address of `coroutine`, unless g++ 12 has misplaced that: see `frameOf`.
  void* frame = nullptr;
  std::size_t frameSize = newFrameAround(this).size;
  Strand* strand = nullptr;
  /// Null if it is the first of its strand.
  FlowPromiseBase* caller = nullptr;
  std::exception_ptr exception;
  /// The library's own Flows have no branch of their own, even as an argument of `all` or `any`.
  bool isLibrarys = false;
  /// See fingerprint.hpp.
  const char* function = "";
  std::uint64_t arguments = 0;
  /// `arguments` after the first that counts.
  std::uint64_t firstArgument = 0;

  void resume() const;
  void destroy() const;
  /// Begins this Flow in place of the one that awaits it.
  void enter(FlowPromiseBase& awaiting);
  void leave() noexcept;
};

/// The outcome of a wait that was given straight to `all` or `any`, on its way to the user's code.
struct HeldOutcome {
  std::uint32_t step = 0;
  /// The ordinal of the compensation that covers it, or 0.
  std::uint64_t cover = 0;
  /// Otherwise it has, or may have, taken effect.
  bool isSignal = false;
};

/// What would be at stake if a strand lost in an `any`.
struct Stakes {
  std::vector<HeldOutcome> held;
  /// The ordinals of the compensations that would run. Some may have run already.
  std::vector<std::uint64_t> compensations;
  /// The user's code in it has got a signal or the outcome of an effect.
  bool acted = false;
  /// No compensation has followed its last effect.
  bool keepsEffect = false;
  /// A cancel has ended one of its waits.
  bool cutShort = false;
};

/// One chain of Flows that await each other: the unit of cancellation.
struct Strand {
  Execution* execution = nullptr;
  Branch* branch = nullptr;
  std::unique_ptr<Branch> ownBranch;
  /// The innermost Flow. Null once the strand has ended.
  FlowPromiseBase* flow = nullptr;
  /// The group that it is a member of.
  Group* group = nullptr;
  /// What it is suspended on: at most one of these.
  Wait* wait = nullptr;
  Group* awaited = nullptr;
  bool cancelled = false;
  /// The waits that it has asked for since then.
  std::uint32_t refusals = 0;
  Stakes stakes;
};

/// Runs the Flows of one `all` or `any`, each as a strand, and resumes when all have ended.
class Group {
 public:
  enum class Until : std::uint8_t { All, First };

  Group(Until until, std::vector<FlowPromiseBase*> flows);
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  ~Group();

  bool await_ready() const noexcept { return flows_.empty(); }
  void suspend();
  /// Gives the position of the winner. It rethrows what one of them threw, except for a
  /// Cancelled that would hide another's outcome from the code.
  std::size_t await_resume() const;

  Strand* strand = nullptr;

 private:
  friend class Execution;

  Until until_;
  std::vector<FlowPromiseBase*> flows_;
  std::vector<Strand> members_;
  /// The positions of the members that have ended, in that order.
  std::vector<std::size_t> ended_;
  std::size_t winner_ = 0;
  /// The compensations of its losers that have still to run, oldest first.
  std::vector<std::uint64_t> undoing_;
  std::exception_ptr exception_;
  /// It has cancelled its members.
  bool closing_ = false;
  bool anyCancelled_ = false;
  /// A member that is a bare wait has an outcome, which only the group's awaiter can act on.
  bool anyUnseen_ = false;
};

}  // namespace perdure::workflow_detail

#pragma GCC visibility pop
