#include "perdure/journal/embedded/lmdb/log_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>

#include "perdure/journal/embedded/lmdb/files.hpp"
#include "perdure/journal/embedded/lmdb/placement.hpp"

namespace perdure::detail::lmdb {
namespace {

class NativeLogFile final : public LogFile {
 public:
  NativeLogFile(const std::filesystem::path& path, int flags, mode_t mode)
      : name_(path.filename()), file_(path, flags, mode), placement_(file_, path) {
    // Direct I/O lets a ring start the write itself, where a buffered one needs a kernel thread. A
    // file system without it refuses the flag, and O_DSYNC alone makes the same writes durable.
    ::fcntl(descriptor(), F_SETFL, O_DIRECT);
  }

  std::size_t read(std::uint64_t offset, std::span<char> into) override {
    const ssize_t count =
        ::pread(descriptor(), into.data(), into.size(), static_cast<off_t>(offset));
    if (count < 0) throwFailure("read " + name_, errno);
    return static_cast<std::size_t>(count);
  }

  void sync() override {
    // A medium that nobody can write has nothing to sync.
    if (::fdatasync(descriptor()) != 0 && errno != EROFS && errno != EINVAL) {
      throwFailure("sync " + name_, errno);
    }
  }

  std::uint64_t size() override { return file_.size(); }

  void write(std::uint64_t offset, std::string_view pages) override {
    // After a short write, the next one gives the cause.
    while (!pages.empty()) {
      const ssize_t count =
          ::pwrite(descriptor(), pages.data(), pages.size(), static_cast<off_t>(offset));
      if (count < 0) failToWrite(errno);
      offset += static_cast<std::uint64_t>(count);
      pages.remove_prefix(static_cast<std::size_t>(count));
    }
  }

  void lengthen(std::uint64_t size) override {
    const auto end = static_cast<off_t>(file_.size());
    if (static_cast<off_t>(size) > end) {
      const int code = ::posix_fallocate(descriptor(), end, static_cast<off_t>(size) - end);
      if (code != 0) failToWrite(code);
    }
    file_.sync();
  }

  void clear() override {
    if (::ftruncate(descriptor(), 0) != 0) throwFailure("empty " + name_, errno);
    file_.sync();
  }

  // Unlike the loss of the data file, this can be made good: what the log held is in memory too.
  void checkInPlace() const override {
    if (attempt(name_, [this] { placement_.check(); })) return;
    throw StoreFailure(ErrorCode::Unavailable,
                       fmt::format("its file {} was removed, moved or cut short", name_),
                       StoreFailure::Effect::Unknown);
  }

  int descriptor() const override { return file_.descriptor(); }

 private:
  /// A lack of room says nothing against the disk. Any other error does.
  [[noreturn]] void failToWrite(int code) const {
    try {
      throwFailure("write to " + name_, code);
    } catch (const StoreFailure& failure) {
      using Effect = StoreFailure::Effect;
      const ErrorCode kind = failure.error().code;
      throw StoreFailure(kind, failure.what(),
                         kind == ErrorCode::Full ? Effect::Unknown : Effect::Fatal);
    }
  }

  std::string name_;
  File file_;
  Placement placement_;
};

}  // namespace

std::unique_ptr<LogFile> openLogFile(const std::filesystem::path& directory, unsigned index,
                                     LogFile::Mode mode, JournalAccess access) {
  const std::filesystem::path path = directory / logFileName(index);
  if (mode == LogFile::Mode::Read) {
    return fileExists(path) ? std::make_unique<NativeLogFile>(path, O_RDONLY, 0) : nullptr;
  }
  auto file = std::make_unique<NativeLogFile>(path, O_RDWR | O_CREAT | O_DSYNC, fileMode(access));
  syncDirectory(directory);
  return file;
}

}  // namespace perdure::detail::lmdb
