#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>
#include <system_error>

#include "peers/peers.hpp"

namespace perdure::bench {

Baseline syncedWrite(const Job& job, const std::string& event) {
  Baseline baseline{.name = "a bare synced write"};
  baseline.measure = [=](const std::string& directory) {
    constexpr std::size_t page = 4096;
    const std::size_t block = (event.size() + page - 1) / page * page;
    const std::size_t size = job.events * block;
    const std::unique_ptr<char, void (*)(void*)> bytes(
        static_cast<char*>(std::aligned_alloc(page, size)), std::free);
    std::fill_n(bytes.get(), size, '\0');
    const int file = ::open((directory + "/log").c_str(), O_WRONLY | O_CREAT | O_DSYNC, 0600);
    ::fcntl(file, F_SETFL, O_DIRECT);  // where the file system has it
    const auto write = [&](std::size_t offset, std::size_t count) {
      if (::pwrite(file, bytes.get(), count, static_cast<off_t>(offset)) < std::ssize(event)) {
        throw std::system_error(errno, std::system_category(), "a synced write");
      }
    };
    // Written beforehand, so that no timed write has to sync the file's size.
    write(0, size);
    event.copy(bytes.get(), event.size());
    Sample sample = timeCommits({.events = job.events}, [&](std::size_t index, std::size_t) {
      write(index * block, block);
    });
    ::close(file);
    return sample;
  };
  return baseline;
}

}  // namespace perdure::bench
