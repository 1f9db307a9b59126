// The Driver on io_uring.
//
// `start` and `cancel` only fill an entry of the submission queue, and the next `poll` or `wait`
// submits all the entries of a tick with one system call. An entry's user data tells what its
// completion is for: an Operation, the driver itself for the eventfd that wakes it, or null for a
// cancellation. The outcome of a cancellation is ignored, since its operation completes either way.
#include <fmt/format.h>
#include <liburing.h>
#include <poll.h>

#include <array>
#include <cerrno>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/runtime/detail/native_driver.hpp"

namespace perdure::detail {
namespace {

// Best first. A kernel refuses flags that it does not know.
constexpr unsigned cooperative = IORING_SETUP_COOP_TASKRUN | IORING_SETUP_TASKRUN_FLAG;  // 5.19
constexpr std::array<unsigned, 3> optionalFlags{
    cooperative | IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN,  // 6.1
    cooperative, 0};
// The last is not used, but came in Linux 5.13 with multishot poll, which has no flag.
constexpr unsigned neededFeatures =
    IORING_FEAT_NODROP | IORING_FEAT_FAST_POLL | IORING_FEAT_EXT_ARG | IORING_FEAT_RSRC_TAGS;
// IORING_FEAT_NO_IOWAIT and IORING_ENTER_NO_IOWAIT of Linux 6.15, which older headers lack.
constexpr unsigned featureNoIowait = 1U << 17U;
constexpr unsigned enterNoIowait = 1U << 7U;
// Many more operations can be pending than are submitted at once. A longer completion queue takes
// more locked memory, and a full one makes the kernel keep the rest on a slower list (`echo`).
constexpr unsigned completionsPerEntry = 8;
// The entries to ask for if the limit on locked memory refuses the usual ring.
constexpr unsigned smallRing = 8;

int setUp(io_uring& ring, unsigned entries) {
  int result = -EINVAL;
  for (const unsigned flags : optionalFlags) {
    io_uring_params parameters{};
    parameters.flags = flags | IORING_SETUP_CQSIZE;
    parameters.cq_entries = entries * completionsPerEntry;
    result = io_uring_queue_init_params(entries, &ring, &parameters);
    if (result != -EINVAL) break;
  }
  if (result == 0 && (ring.features & neededFeatures) != neededFeatures) {
    io_uring_queue_exit(&ring);
    return -EINVAL;
  }
  return result;
}

std::string_view remedy(int error) {
  switch (error) {
    case EPERM:
    case EACCES:
    case ENOSYS:
      return "allow the io_uring system calls in the seccomp profile (Docker's default blocks "
             "them) and set the sysctl kernel.io_uring_disabled to 0";
    case ENOMEM:
      return "raise the locked-memory limit (ulimit -l)";
    case EMFILE:
    case ENFILE:
      return "raise the limit on open files (ulimit -n)";
    default:
      return "use Linux 5.13 or later";
  }
}

class UringDriver final : public NativeDriver {
 public:
  static Result<std::unique_ptr<Driver>> make(unsigned entries) {
    PERDURE_GET(auto wakeFd, makeWakeFd());
    io_uring ring{};
    int result = setUp(ring, entries);
    if (result == -ENOMEM && entries > smallRing) result = setUp(ring, smallRing);
    if (result < 0) {
      return fail(ErrorCode::Unavailable,
                  fmt::format("the kernel refused an io_uring ({}); to get one, {}",
                              describeErrno(-result), remedy(-result)));
    }
    return std::make_unique<UringDriver>(std::move(wakeFd), ring);
  }

  UringDriver(UniqueFd wakeFd, const io_uring& ring)
      : NativeDriver(std::move(wakeFd)), ring_(ring) {}

  ~UringDriver() override {
    while (Operation* operation = pending_.front()) cancelNow(*operation);
    io_uring_queue_exit(&ring_);
  }

  // liburing enters the kernel only if entries are queued or the ring's flags ask for it.
  void poll() override {
    if (pending_.empty()) return;
    check(io_uring_submit(&ring_));
    reap();
  }

  void wait(std::optional<Duration> limit) override {
    if (!std::exchange(watchingWakeFd_, true)) {
      io_uring_sqe& entry = nextEntry();
      io_uring_prep_poll_multishot(&entry, wakeFd(), POLLIN);
      io_uring_sqe_set_data(&entry, this);
      limit = Duration::zero();  // making room for the entry may have completed something
    }
    if (woken_ || limit == Duration::zero()) {
      check(io_uring_submit(&ring_));
    } else {
      submitAndWait(limit);
    }
    reap();
    woken_ = false;
  }

  bool writesFiles() const override { return true; }

  void start(Operation& operation) override {
    if (connectsUnixSocket(operation)) return connectWithoutWaiting(operation);
    io_uring_sqe& entry = nextEntry();
    prepare(entry, operation);
    io_uring_sqe_set_data(&entry, &operation);
    operation.pending = true;
    pending_.pushBack(operation);
  }

  // Entries are taken in order, so this cannot hit a later operation at the same address.
  void cancel(Operation& operation) override {
    io_uring_sqe& entry = nextEntry();
    io_uring_prep_cancel(&entry, &operation, 0);
    io_uring_sqe_set_data(&entry, nullptr);
  }

  void cancelNow(Operation& operation) override {
    cancel(operation);
    while (operation.pending) {
      submitAndWait(std::nullopt);
      reap();
    }
  }

 private:
  static void prepare(io_uring_sqe& entry, const Operation& operation) {
    const int fd = fdOf(operation);
    switch (operation.kind) {
      case Operation::Kind::Receive:
        return io_uring_prep_recv(&entry, fd, operation.into, operation.size, 0);
      case Operation::Kind::Send:
        return io_uring_prep_send(&entry, fd, operation.from, operation.size, MSG_NOSIGNAL);
      case Operation::Kind::Accept:
        return io_uring_prep_accept(&entry, fd, nullptr, nullptr, SOCK_CLOEXEC);
      case Operation::Kind::Connect: {
        SocketAddress& address = NativeSocket::of(operation).address;
        return io_uring_prep_connect(&entry, fd, address.get(), address.size);
      }
      case Operation::Kind::Readable:
        return io_uring_prep_poll_add(&entry, fd, POLLIN);
      case Operation::Kind::WriteFile:
        return io_uring_prep_write(&entry, fd, operation.from, operation.size, operation.offset);
    }
  }

  // Any other failure leaves the kernel holding buffers that nobody can take back.
  static void check(int result) {
    if (result >= 0 || result == -ETIME || result == -EINTR || result == -EBUSY ||
        result == -EAGAIN || result == -ENOMEM) {
      return;
    }
    invariant(result != -EEXIST, "a scheduler's I/O was used or closed on another thread");
    brokenInvariant(("io_uring_enter failed: " + describeErrno(-result)).c_str());
  }

  // The kernel counts a wait on a ring as iowait, as if for a disk, unless a flag says otherwise.
  // liburing 2.3 cannot pass that flag, so this publishes the queued entries and enters by itself.
  void submitAndWait(std::optional<Duration> limit) {
    ring_.sq.sqe_head = ring_.sq.sqe_tail;
    io_uring_smp_store_release(ring_.sq.ktail, ring_.sq.sqe_tail);
    __kernel_timespec timeout{};
    io_uring_getevents_arg argument{};
    if (limit) {
      const auto seconds = std::chrono::floor<std::chrono::seconds>(*limit);
      timeout = {seconds.count(), (*limit - seconds).count()};
      argument.ts = reinterpret_cast<std::uintptr_t>(&timeout);
    }
    unsigned flags = IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG;
    if ((ring_.features & featureNoIowait) != 0) flags |= enterNoIowait;
    check(io_uring_enter2(static_cast<unsigned>(ring_.ring_fd), io_uring_sq_ready(&ring_), 1, flags,
                          reinterpret_cast<sigset_t*>(&argument), sizeof argument));
  }

  io_uring_sqe& nextEntry() {
    io_uring_sqe* entry = io_uring_get_sqe(&ring_);
    for (; entry == nullptr; entry = io_uring_get_sqe(&ring_)) {
      check(io_uring_submit(&ring_));
      reap();
    }
    return *entry;
  }

  void reap() {
    unsigned head = 0;
    unsigned seen = 0;
    io_uring_cqe* completion = nullptr;
    io_uring_for_each_cqe(&ring_, head, completion) {
      ++seen;
      void* owner = io_uring_cqe_get_data(completion);
      if (owner == this) {
        woken_ = true;
        watchingWakeFd_ = (completion->flags & IORING_CQE_F_MORE) != 0;
      } else if (owner != nullptr) {
        Operation& operation = *static_cast<Operation*>(owner);
        invariant(operation.pending, "the ring completes an operation once for each start");
        finish(operation, completion->res);
      }
    }
    io_uring_cq_advance(&ring_, seen);
  }

  io_uring ring_;
  List<Operation, Operation> pending_;
  bool watchingWakeFd_ = false;
  bool woken_ = false;
};

}  // namespace

Result<std::unique_ptr<Driver>> makeUringDriver(unsigned entries) {
  return UringDriver::make(entries);
}

}  // namespace perdure::detail
