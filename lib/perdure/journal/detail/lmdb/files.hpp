// The files of a journal's directory. Everything here throws StoreFailure.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <utility>

namespace perdure::detail::lmdb {

inline constexpr std::string_view dataFileName = "data.mdb";
/// LMDB's table of readers.
inline constexpr std::string_view readersFileName = "lock.mdb";
inline constexpr std::string_view writerFileName = "writer.lock";
/// A store that is being created, restored or backed up.
inline constexpr std::string_view unfinishedFileName = "unfinished.mdb";

/// `action` completes "cannot ...". `code` is an errno or one of LMDB's.
[[noreturn]] void throwFailure(std::string_view action, int code);

class File {
 public:
  File() = default;
  File(const std::filesystem::path& path, int flags);
  File(File&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  File& operator=(File&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~File();

  int descriptor() const { return descriptor_; }
  std::uint64_t size() const;
  /// The same for every path that leads to this file.
  std::pair<std::uint64_t, std::uint64_t> identity() const;
  /// False if the file ends first.
  bool read(std::uint64_t offset, char* into, std::size_t size) const;
  void sync() const;

 private:
  int descriptor_ = -1;
};

bool fileExists(const std::filesystem::path& path);
/// Creates what is missing of it, durably. True if that was anything.
bool makeDirectory(const std::filesystem::path& directory);
void syncDirectory(const std::filesystem::path& directory);
/// Refuses every other writer, in this process too, while the file is open.
File lockForWriting(const std::filesystem::path& directory);

}  // namespace perdure::detail::lmdb
