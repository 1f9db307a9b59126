// The accounts of the tests that run several processes on one PostgreSQL journal.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "perdure/perdure.hpp"

namespace perdure::test::bank {

struct Transfer {
  std::uint64_t token = 0;
  std::string to;
  std::int64_t cents = 0;
  PERDURE_RECORD("bank.transfer", token, to, cents);
};
/// Both the delivery and, at either end, the event.
struct Entry {
  std::uint64_t token = 0;
  std::int64_t cents = 0;
  PERDURE_RECORD("bank.entry", token, cents);
};
struct Book {
  using Events = perdure::Events<Entry>;
  std::int64_t cents = 0;
  std::vector<std::uint64_t> debits;
  std::vector<std::uint64_t> credits;

  void apply(const Entry& entry) {
    cents += entry.cents;
    (entry.cents < 0 ? debits : credits).push_back(entry.token);
  }
  PERDURE_RECORD("bank.book", cents, debits, credits);
};
struct ShowBook {
  using Reply = Book;
  PERDURE_RECORD("bank.showBook");
};

class Account : public PersistentActor<Book, Messages<Transfer, Entry, ShowBook>> {
 public:
  Task<void> handle(Transfer transfer) {
    co_await persist(Entry{transfer.token, -transfer.cents},
                     deliver(sibling(transfer.to), Entry{transfer.token, transfer.cents}));
  }
  Task<void> handle(Entry credit) { co_await persistAsync(credit); }
  Task<Book> handle(ShowBook) { co_return state(); }
};

inline constexpr std::chrono::milliseconds shortLease(1500);

inline Options memberOptions(std::string journal, std::string name) {
  return {.journal = std::move(journal),
          .name = std::move(name),
          .cluster = {.lease = shortLease},
          .limits = {.maxRestartAfter = std::chrono::milliseconds(200)}};
}

}  // namespace perdure::test::bank
