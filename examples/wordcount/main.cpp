// Counts the words of a file. Kill it at any moment and start it again: it carries on, and the
// result is exact.
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <chrono>
#include <iostream>

#include "actors.hpp"

namespace wordcount {
namespace {

using perdure::ErrorCode;
using perdure::fail;

/// On a terminal it rewrites one line; elsewhere it writes a line for each step, if asked to.
class Progress {
 public:
  explicit Progress(bool always) : terminal_(::isatty(STDERR_FILENO) != 0), always_(always) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() {
    if (terminal_) std::cerr << "\r\033[K";
  }

  void show(std::uint64_t position, std::uint64_t size) {
    const std::uint64_t percent = size == 0 ? 100 : 100 * position / size;
    if (std::exchange(shown_, percent) == percent || !(terminal_ || always_)) return;
    std::cerr << (std::to_string(percent) + "% read" + (terminal_ ? "\r" : "\n"));
  }

 private:
  bool terminal_;
  bool always_;
  std::optional<std::uint64_t> shown_;
};

Task<Result<void>> readAll(perdure::ActorRef<Reader> reader, std::uint64_t size,
                           bool showProgress) {
  Progress progress(showProgress);
  std::uint64_t position = 0;
  do {
    PERDURE_TRY(position, co_await reader.ask<ReadOn>());
    progress.show(position, size);
  } while (position < size);
  co_return {};
}

/// A page at a time, since the words need not fit in memory. `ids` sorts them as bytes.
Task<Result<void>> printAll(perdure::Entities<Counter> counters) {
  for (std::string last;;) {
    PERDURE_TRY(const auto words, co_await counters.ids(last));
    if (words.empty()) co_return {};
    last = words.back();

    std::vector<Task<Result<std::uint64_t>>> questions;
    questions.reserve(words.size());
    for (const std::string& word : words) questions.push_back(counters[word].ask<GetCount>());
    const auto counts = co_await perdure::whenAll(std::move(questions));

    std::string lines;
    for (std::size_t i = 0; i < words.size(); ++i) {
      PERDURE_TRY(const auto count, counts[i]);
      lines += std::to_string(count) + ' ' + words[i] + '\n';
    }
    const bool written =
        co_await perdure::offload([&] { return !(std::cout << lines << std::flush).fail(); });
    if (!written) co_return fail(ErrorCode::Unavailable, "cannot write to standard output");
  }
}

Task<Result<void>> countWords(perdure::System& system, const TextFile* file, bool showProgress) {
  const auto counters = system.host<Counter>("counter");
  const auto reader = system.spawn<Reader>("reader", file, counters);
  // A backlog may take long to settle on a slow disk, and there is nothing to do but wait.
  const auto patience = perdure::Duration::max();
  PERDURE_CHECK(co_await readAll(reader.withTimeout(patience), file->size(), showProgress));
  PERDURE_CHECK(co_await printAll(counters));
  co_return {};
}

}  // namespace
}  // namespace wordcount

int main(int argc, char** argv) try {
  std::string journal;
  std::string path;
  bool showProgress = false;
  CLI::App arguments(
      "Prints \"COUNT WORD\" for each word of FILE, sorted as bytes. A word is a run of bytes\n"
      "between ASCII white space, cut at 255 bytes. If killed, it carries on where it was.",
      "wordcount");
  arguments.add_option("--journal", journal, "A directory, or a postgresql:// address")
      ->required()
      ->type_name("DIR");
  arguments.add_flag("--progress", showProgress, "Show progress even when not on a terminal");
  arguments.add_option("FILE", path, "The text to count")->required()->type_name("");
  CLI11_PARSE(arguments, argc, argv);

  const auto file = wordcount::TextFile::open(path);
  if (!file) {
    std::cerr << "wordcount: " << file.error().message << '\n';
    return 1;
  }
  const auto app = [&](perdure::System& system) {
    return wordcount::countWords(system, file->get(), showProgress);
  };
  // Loaded counters are all the memory that grows with the number of different words.
  return perdure::run({.journal = journal, .limits = {.loadedEntities = 100'000}}, app) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "wordcount: " << error.what() << '\n';
  return 1;
}
