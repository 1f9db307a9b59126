#include "journal/disk_spy.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

#include "journal/rig.hpp"
#include "perdure/journal/embedded/log_file.hpp"

namespace perdure::test {
namespace {

constexpr std::size_t sectorSize = 512;

std::atomic<DiskSpy*> activeSpy = nullptr;

void overwrite(std::string& image, std::uint64_t offset, std::string_view bytes) {
  image.resize(std::max<std::size_t>(image.size(), offset + bytes.size()));
  image.replace(offset, bytes.size(), bytes);
}

}  // namespace

DiskSpy::DiskSpy(const std::string& path) : start_(readFile(path)) {
  struct stat status{};
  REQUIRE(::stat(path.c_str(), &status) == 0);
  identity_ = {status.st_dev, status.st_ino};
  activeSpy = this;
}

DiskSpy::~DiskSpy() { activeSpy = nullptr; }

void DiskSpy::onCall(std::function<Fault(Call)> decide) {
  const std::scoped_lock lock(mutex_);
  decide_ = std::move(decide);
}

std::size_t DiskSpy::steps() const {
  const std::scoped_lock lock(mutex_);
  return steps_.size();
}

std::string DiskSpy::imageAfter(std::size_t steps, detail::Random& random) const {
  const std::scoped_lock lock(mutex_);
  std::size_t synced = 0;
  for (std::size_t i = 0; i < steps; ++i) synced = steps_[i].call == Call::Sync ? i : synced;
  const std::uint64_t quartersKept = random.below(5);
  std::string image = start_;
  for (std::size_t i = 0; i < std::min(steps + 1, steps_.size()); ++i) {
    const auto& [call, offset, bytes] = steps_[i];
    if (i < synced || (call == Call::SyncedWrite && i < steps)) {
      overwrite(image, offset, bytes);
      continue;
    }
    for (std::size_t done = 0; done < bytes.size();) {
      const auto sector = bytes.substr(done, sectorSize - (offset + done) % sectorSize);
      if (random.below(4) < quartersKept) overwrite(image, offset + done, sector);
      done += sector.size();
    }
  }
  return image;
}

std::optional<long> DiskSpy::intercept(int descriptor, Step step) {
  DiskSpy* spy = activeSpy;
  struct stat status{};
  if (spy == nullptr || ::fstat(descriptor, &status) != 0 ||
      spy->identity_ != decltype(identity_)(status.st_dev, status.st_ino)) {
    return std::nullopt;
  }
  if (step.call == Call::Write && (::fcntl(descriptor, F_GETFL) & O_DSYNC) != 0) {
    step.call = Call::SyncedWrite;
  }
  std::unique_lock lock(spy->mutex_);
  const auto decide = spy->decide_;
  lock.unlock();
  const Fault fault = decide ? decide(step.call) : 0;
  if (fault > 0) {
    errno = fault;
    return -1;
  }
  if (fault == shortWrite) step.bytes.resize(step.bytes.size() / 2);
  detail::PageBuffer buffer;  // for a file with direct I/O
  char* const aligned = buffer.take(step.bytes.size()).data();
  step.bytes.copy(aligned, step.bytes.size());
  const long result = step.call == Call::Sync ? ::syscall(SYS_fdatasync, descriptor)
                                              : ::syscall(SYS_pwrite64, descriptor, aligned,
                                                          step.bytes.size(), step.offset);
  lock.lock();
  spy->steps_.push_back(std::move(step));
  return result;
}

}  // namespace perdure::test

using perdure::test::DiskSpy;

// LMDB calls one name or the other, depending on how it was compiled.
extern "C" ssize_t spiedPwrite(int, const void*, size_t, off_t) asm("pwrite");
extern "C" ssize_t spiedPwrite64(int, const void*, size_t, off_t) asm("pwrite64");

extern "C" ssize_t spiedPwrite64(int descriptor, const void* bytes, size_t size, off_t offset) {
  return spiedPwrite(descriptor, bytes, size, offset);
}

extern "C" ssize_t spiedPwrite(int descriptor, const void* bytes, size_t size, off_t offset) {
  const auto result =
      DiskSpy::intercept(descriptor, {DiskSpy::Call::Write, static_cast<std::uint64_t>(offset),
                                      std::string(static_cast<const char*>(bytes), size)});
  return result ? *result : ::syscall(SYS_pwrite64, descriptor, bytes, size, offset);
}

extern "C" ssize_t writev(int descriptor, const iovec* parts, int count) {
  DiskSpy::Step step{DiskSpy::Call::Write, 0, {}};
  step.offset = static_cast<std::uint64_t>(::lseek(descriptor, 0, SEEK_CUR));
  for (int i = 0; i < count; ++i) {
    step.bytes.append(static_cast<const char*>(parts[i].iov_base), parts[i].iov_len);
  }
  const auto result = DiskSpy::intercept(descriptor, std::move(step));
  return result ? *result : ::syscall(SYS_writev, descriptor, parts, count);
}

extern "C" int fdatasync(int descriptor) {
  const auto result = DiskSpy::intercept(descriptor, {});
  return static_cast<int>(result ? *result : ::syscall(SYS_fdatasync, descriptor));
}
