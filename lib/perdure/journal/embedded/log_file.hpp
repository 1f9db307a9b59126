// The seam under the commit log: a file that is written in whole, synced pages. Failures are thrown
// as StoreFailure.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <span>
#include <string>
#include <string_view>

namespace perdure::detail {

/// Every offset, size and buffer of a LogFile is a multiple of this, as direct I/O demands. No disk
/// has larger sectors, so writing one page cannot tear another.
inline constexpr std::size_t logPageSize = 4096;

constexpr std::uint64_t inWholePages(std::uint64_t size) {
  return (size + logPageSize - 1) / logPageSize * logPageSize;
}

/// Memory that is aligned to a page.
class PageBuffer {
 public:
  /// `size` bytes. What the buffer held before is lost.
  std::span<char> take(std::size_t size) {
    if (size > capacity_) {
      bytes_.reset(static_cast<char*>(::operator new(size, std::align_val_t{logPageSize})));
      capacity_ = size;
    }
    return {bytes_.get(), size};
  }

 private:
  struct Free {
    void operator()(char* bytes) const { ::operator delete(bytes, std::align_val_t{logPageSize}); }
  };

  std::unique_ptr<char, Free> bytes_;
  std::size_t capacity_ = 0;
};

/// For one thread at a time.
class LogFile {
 public:
  enum class Mode : std::uint8_t { Read, Write };

  virtual ~LogFile() = default;

  /// Fills `into`, and gives how many bytes that took: fewer if the file ends first.
  virtual std::size_t read(std::uint64_t offset, std::span<char> into) = 0;
  /// Returns once all that was read would survive a power cut.
  virtual void sync() = 0;

  virtual std::uint64_t size() = 0;
  /// Returns once `pages` would survive a power cut. If it fails, any of their sectors may have
  /// been written, or ruined, unless the failure's effect is NotStored.
  virtual void write(std::uint64_t offset, std::string_view pages) = 0;
  /// Makes the file at least this long, durably, with room that it need not write.
  virtual void lengthen(std::uint64_t size) = 0;
  /// Empties the file, durably.
  virtual void clear() = 0;
  /// Throws if the file has been removed or moved, or is shorter than at the last call, so that
  /// no recovery would find its frames.
  virtual void checkInPlace() const {}
  /// With which a ring can make the same synced writes as `write`; or -1.
  virtual int descriptor() const { return -1; }
};

/// A store has two.
inline std::string logFileName(unsigned index) { return "log." + std::to_string(index); }

}  // namespace perdure::detail
