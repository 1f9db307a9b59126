#include "text_file.hpp"

#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace wordcount {
namespace {

using perdure::ErrorCode;
using perdure::fail;
using perdure::Result;

constexpr std::string_view whiteSpace = " \t\n\v\f\r";

auto cannotRead(const std::string& path, const std::string& why) {
  return fail(ErrorCode::Invalid, "cannot read " + path + ": " + why);
}

std::string lastError() { return std::generic_category().message(errno); }

}  // namespace

Result<std::unique_ptr<TextFile>> TextFile::open(const std::string& path) {
  // Without O_NONBLOCK, opening a named pipe would hang before it could be refused.
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return cannotRead(path, lastError());
  std::unique_ptr<TextFile> file(new TextFile(path, descriptor));
  if (::fstat(descriptor, &file->status_) != 0) return cannotRead(path, lastError());
  if (!S_ISREG(file->status_.st_mode)) {
    return cannotRead(path,
                      "it must be a regular file, so that it can be read again after a crash");
  }
  return file->computeDigest().map([&] { return std::move(file); });
}

TextFile::~TextFile() { ::close(descriptor_); }

Result<void> TextFile::computeDigest() {
  constexpr std::size_t step = 1 << 20;
  std::uint64_t hash = 0;
  // One read past the last full step, so that even an empty file is seen to be empty.
  for (std::uint64_t from = 0; from <= size(); from += step) {
    const auto bytes = read(from, step);
    if (!bytes) return fail(bytes.error());
    hash = XXH3_64bits_withSeed(bytes->data(), bytes->size(), hash);
  }
  digest_ = std::to_string(size()) + ":" + std::to_string(hash);
  return {};
}

Result<std::string> TextFile::read(std::uint64_t from, std::size_t count) const {
  std::string bytes(count, '\0');
  const ssize_t got = ::pread(descriptor_, bytes.data(), count, static_cast<off_t>(from));
  struct stat now{};
  if (got < 0 || ::fstat(descriptor_, &now) != 0) return cannotRead(path_, lastError());
  bytes.resize(static_cast<std::size_t>(got));
  if (bytes.size() != std::min<std::uint64_t>(count, size() - from) ||
      now.st_size != status_.st_size || now.st_mtim.tv_sec != status_.st_mtim.tv_sec ||
      now.st_mtim.tv_nsec != status_.st_mtim.tv_nsec) {
    return cannotRead(path_, "it changed while it was being read");
  }
  return bytes;
}

Result<WordCounts> TextFile::wordsBetween(std::uint64_t from, std::uint64_t to) const {
  // Start a byte early, to skip the rest of an earlier word, and end late, to see all of the last.
  const std::uint64_t first = from == 0 ? 0 : from - 1;
  const auto bytes = read(first, to - first + maxWordSize);
  if (!bytes) return fail(bytes.error());

  WordCounts counts;
  std::size_t end = from == 0 ? 0 : bytes->find_first_of(whiteSpace);
  for (;;) {
    const std::size_t start = bytes->find_first_not_of(whiteSpace, end);
    if (start >= to - first) return counts;
    end = bytes->find_first_of(whiteSpace, start);
    ++counts[bytes->substr(start, std::min(end - start, maxWordSize))];
  }
}

}  // namespace wordcount
