#include "perdure/admin/detail/access_files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/json/detail/forms.hpp"

namespace perdure::admin {
namespace {

using detail::UniqueFd;
namespace fs = std::filesystem;

constexpr std::string_view urlFileName = "admin.url";
constexpr std::size_t shortestToken = 16;
constexpr std::size_t longestLine = 1024;

tl::unexpected<Error> cannot(std::string_view verb, const fs::path& file) {
  const std::error_code why(errno, std::generic_category());
  return fail(
      why == std::errc::no_such_file_or_directory ? ErrorCode::NotFound : ErrorCode::Invalid,
      fmt::format("cannot {} {}: {}", verb, file.string(), why.message()));
}

Result<UniqueFd> openToRead(const fs::path& file) {
  UniqueFd fd(::open(file.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd) return cannot("read", file);
  return fd;
}

/// Without what an editor puts around a line.
Result<std::string> readLine(const UniqueFd& fd, const fs::path& file) {
  constexpr std::string_view byteOrderMark = "\xEF\xBB\xBF";
  constexpr std::string_view space = " \t\r\n";
  std::string text(longestLine + 1, '\0');
  const ssize_t size = ::read(fd.get(), text.data(), text.size());
  if (size < 0) return cannot("read", file);
  text.resize(static_cast<std::size_t>(size));
  if (text.starts_with(byteOrderMark)) text.erase(0, byteOrderMark.size());
  text.erase(text.find_last_not_of(space) + 1);
  return text.erase(0, text.find_first_not_of(space));
}

Result<std::string> tokenIn(const UniqueFd& fd, const fs::path& file) {
  PERDURE_GET(std::string token, readLine(fd, file));
  const auto isPlain = [](char each) {
    return std::isalnum(static_cast<unsigned char>(each)) != 0 ||
           std::string_view("-._~+/=").find(each) != std::string_view::npos;
  };
  if (token.size() >= shortestToken && token.size() <= longestLine &&
      std::ranges::all_of(token, isPlain)) {
    return token;
  }
  return fail(ErrorCode::Invalid,
              fmt::format("{} holds no token, which is one line of {} to {} letters, digits and "
                          "-._~+/=; if it is deleted, the program makes a new one when it starts",
                          file.string(), shortestToken, longestLine));
}

/// The file appears whole, and for its owner alone. It is locked while the descriptor is open.
Result<UniqueFd> writeLine(const fs::path& file, std::string_view line, unsigned renameFlags) {
  constexpr std::string_view suffix = ".tmp";
  std::string temporary = fmt::format("{}.XXXXXX{}", file.string(), suffix);
  UniqueFd fd(::mkostemps(temporary.data(), suffix.size(), O_CLOEXEC));
  if (!fd) return cannot("create", file);
  const std::string text = fmt::format("{}\n", line);
  if (::write(fd.get(), text.data(), text.size()) == std::ssize(text) && ::fsync(fd.get()) == 0 &&
      ::flock(fd.get(), LOCK_EX) == 0 &&
      ::renameat2(AT_FDCWD, temporary.c_str(), AT_FDCWD, file.c_str(), renameFlags) == 0) {
    return fd;
  }
  auto failure = cannot("write", file);
  ::unlink(temporary.c_str());
  return failure;
}

}  // namespace

fs::path tokenFile(const fs::path& directory, Role role) {
  return directory / (role == Role::Operator ? "admin.token" : "admin-read.token");
}

Result<std::string> readToken(const fs::path& file) {
  PERDURE_GET(const UniqueFd fd, openToRead(file));
  return tokenIn(fd, file);
}

Result<std::string> ensureToken(const fs::path& directory, Role role,
                                const std::function<void(const std::string&)>& warn) {
  const fs::path file = tokenFile(directory, role);
  if (::mkdir(directory.c_str(), 0700) != 0 && errno != EEXIST) return cannot("create", directory);
  if (::access(file.c_str(), F_OK) != 0) {
    // Nodes may share the directory, and then the first one's token counts.
    const Result<UniqueFd> made = writeLine(file, drawSecret(), RENAME_NOREPLACE);
    if (!made && ::access(file.c_str(), F_OK) != 0) return fail(made.error());
  }
  PERDURE_GET(const UniqueFd fd, openToRead(file));
  struct stat status{};
  if (::fstat(fd.get(), &status) != 0) return cannot("read", file);
  if (status.st_uid != ::geteuid() && status.st_uid != 0 && ::geteuid() != 0) {
    return fail(ErrorCode::Invalid,
                file.string() + " belongs to another user, who knows its token");
  }
  if ((status.st_mode & 077) != 0) {
    if (::fchmod(fd.get(), status.st_mode & 0700) != 0) return cannot("keep others out of", file);
    warn(fmt::format("others could read {}, and now cannot; for a new token, delete it and restart",
                     file.string()));
  }
  return tokenIn(fd, file);
}

std::string drawSecret() {
  std::array<char, 32> bytes{};
  detail::invariant(::getentropy(bytes.data(), bytes.size()) == 0, "the kernel gives random bits");
  return detail::toHex({bytes.data(), bytes.size()});
}

Result<UniqueFd> publishUrl(const fs::path& directory, std::string_view url) {
  return writeLine(directory / urlFileName, url, 0);
}

Result<std::string> findUrl(const fs::path& directory) {
  const fs::path file = directory / urlFileName;
  PERDURE_GET(const UniqueFd fd, openToRead(file));
  if (::flock(fd.get(), LOCK_SH | LOCK_NB) != 0) return readLine(fd, file);
  return fail(ErrorCode::Unavailable,
              fmt::format("the program of {} is not running, or serves no console; `perdure "
                          "console JOURNAL` shows a store without its program",
                          directory.string()));
}

}  // namespace perdure::admin
