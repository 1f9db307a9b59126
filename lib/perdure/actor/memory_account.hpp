#pragma once

#include <cstddef>
#include <memory>

#pragma GCC visibility push(default)

namespace perdure {

/// Counts memory of your own, such as a connection's buffers, in the system's budget. Make it, use
/// it and destroy it on one of a system's threads. Elsewhere it counts nothing and always has room.
class MemoryAccount {
 public:
  MemoryAccount();
  MemoryAccount(MemoryAccount&& other) noexcept;
  MemoryAccount& operator=(MemoryAccount&& other) noexcept;
  ~MemoryAccount();

  /// What it holds now. This never fails: ask `hasRoom` before you take more.
  void set(std::size_t bytes);
  /// Whether it holds less than is free, which leaves room for others however much it wants.
  bool hasRoom() const;

 private:
  struct Share;
  std::unique_ptr<Share> share_;
};

}  // namespace perdure

#pragma GCC visibility pop
