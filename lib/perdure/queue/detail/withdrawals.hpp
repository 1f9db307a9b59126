// What the broker remembers so that a Receive can be withdrawn.
//
// An asker that gives up cannot tell how far its Receive has got, and the answer is thrown away if
// it is on its way: through the broker's commit, or through the network. So looking at
// `Responder::abandoned` before answering is not enough. Its messages would stay hidden, each with
// an attempt spent. The asker therefore names its Receive, and sends a Withdraw with that id. The
// Receive may then be answered, waiting, or still to come by a slower way.
//
// None of this is stored. After a restart, a lost answer's messages wait for their timeout.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "perdure/queue/detail/backlog.hpp"
#include "perdure/queue/detail/notifier.hpp"
#include "perdure/queue/messages.hpp"

namespace perdure::queue::detail {

class Withdrawals {
 public:
  /// While it exists, a withdrawal of the Receive `id` notifies `notifier`.
  class Watch {
   public:
    Watch(Withdrawals& withdrawals, std::uint64_t id, Notifier& notifier)
        : withdrawals_(withdrawals), id_(id) {
      if (id_ != 0) withdrawals_.waiting_[id_] = &notifier;
    }
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch() { withdrawals_.waiting_.erase(id_); }

   private:
    Withdrawals& withdrawals_;
    std::uint64_t id_;
  };

  void recordAnswer(std::uint64_t id, const std::vector<Received>& messages,
                    const Backlog& backlog);
  /// Gives the receipts with which the Receive `id` was answered, if it was. They may be stale.
  std::vector<Receipt> withdraw(std::uint64_t id);
  bool isWithdrawn(std::uint64_t id) const { return withdrawn_.contains(id); }

 private:
  /// A withdrawn id is needed only until its Receive has arrived or has noticed.
  static constexpr std::size_t rememberedIds = 4096;
  static constexpr std::size_t sweptPerAnswer = 3;

  std::map<std::uint64_t, std::vector<Receipt>> answers_;
  /// The last answer that was checked for whether its leases have ended.
  std::uint64_t sweptUpTo_ = 0;
  std::unordered_map<std::uint64_t, Notifier*> waiting_;
  std::unordered_set<std::uint64_t> withdrawn_;
  /// The same ids, oldest first.
  std::deque<std::uint64_t> withdrawnInOrder_;
};

}  // namespace perdure::queue::detail
