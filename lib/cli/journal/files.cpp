#include "cli/journal/files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>

namespace perdure::cli {
namespace {

/// Sets errno if it fails.
bool renameToNew(const char* from, const char* to) {
  if (::renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0) return true;
  if (errno != EINVAL) return false;
  // NFS and many FUSE file systems lack that flag, and some of the latter lack hard links too.
  if (::access(to, F_OK) != 0) return std::rename(from, to) == 0;
  errno = EEXIST;
  return false;
}

}  // namespace

tl::unexpected<Error> systemFailure(std::string_view what) {
  return fail(ErrorCode::Unavailable,
              fmt::format("{}: {}", what, std::generic_category().message(errno)));
}

InputFile::~InputFile() {
  if (file_ != nullptr && file_ != stdin) std::fclose(file_);
}

Result<void> InputFile::open(const std::string& path) {
  path_ = path;
  file_ = path == "-" ? stdin : std::fopen(path.c_str(), "rbe");
  if (file_ == nullptr) return systemFailure("could not open " + path);
  return {};
}

std::uint64_t InputFile::size() const {
  struct stat status{};
  return ::fstat(::fileno(file_), &status) == 0 ? static_cast<std::uint64_t>(status.st_size) : 0;
}

Result<std::size_t> InputFile::read(std::span<char> buffer) {
  const std::size_t count = std::fread(buffer.data(), 1, buffer.size(), file_);
  if (std::ferror(file_) != 0) return systemFailure("could not read " + path_);
  return count;
}

OutputFile::~OutputFile() {
  if (file_ != nullptr && file_ != stdout) std::fclose(file_);
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

Result<void> OutputFile::open(const std::string& path, JournalAccess access) {
  path_ = path;
  if (path == "-") {
    if (::isatty(STDOUT_FILENO) != 0) {
      return fail(ErrorCode::Invalid, "an export is not text: redirect the output, or name a file");
    }
    file_ = stdout;
    return {};
  }
  if (::access(path.c_str(), F_OK) == 0) {
    return fail(ErrorCode::Invalid, path + " exists: remove it, or choose another name");
  }
  std::string pattern = path + ".partial-XXXXXX";
  const int fd = ::mkostemp(pattern.data(), O_CLOEXEC);
  if (fd < 0) return systemFailure("could not create " + path);
  temporary_ = std::move(pattern);
  file_ = ::fdopen(fd, "wb");
  if (file_ == nullptr) return systemFailure("could not create " + path);
  if (access == JournalAccess::Private) return {};
  const mode_t mask = ::umask(0);
  ::umask(mask);
  if (::fchmod(fd, 0666 & ~mask) != 0) return systemFailure("could not share " + path);
  return {};
}

Result<void> OutputFile::write(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_) == bytes.size()) return {};
  return systemFailure("could not write " + path_);
}

Result<void> OutputFile::finish() {
  if (std::fflush(file_) != 0) return systemFailure("could not write " + path_);
  if (temporary_.empty()) return {};
  if (::fsync(::fileno(file_)) != 0 || !renameToNew(temporary_.c_str(), path_.c_str())) {
    return systemFailure("could not write " + path_);
  }
  temporary_.clear();
  const std::filesystem::path parent = std::filesystem::absolute(path_).parent_path();
  const int directory = ::open(parent.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  Result<void> synced;
  if (directory < 0 || ::fsync(directory) != 0) {
    synced = systemFailure("could not sync " + parent.string());
  }
  if (directory >= 0) ::close(directory);
  return synced;
}

}  // namespace perdure::cli
