// The subcommands that list and drop registered readers.
#include <algorithm>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "cli/journal/actions.hpp"
#include "cli/journal/json_lines.hpp"
#include "cli/journal/stores.hpp"
#include "cli/journal/viewer.hpp"
#include "perdure/core/detail/logger.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/journal/open/open_journal.hpp"
#include "perdure/persistence/detail/reader_registry.hpp"
#include "perdure/runtime/detail/driver.hpp"
#include "perdure/runtime/detail/native_platform.hpp"
#include "perdure/runtime/detail/scheduler.hpp"

namespace perdure::cli {
namespace {

using namespace detail;

class ReaderLister final : public Viewer {
 public:
  using Viewer::Viewer;

  Result<void> print() const {
    for (const Registration& reader : readers_) {
      const auto& [sequence, name] = reader.topic;
      Json line{{"reader", textToJson(reader.name)}};
      line.update(sequence == Sequence::Tag ? Json{{"tag", textToJson(name)}}
                                            : actorToJson(ActorKey(name)));
      line["position"] = reader.position;
      line["last"] = last_.at({sequence, name});
      line["saved"] = timeToJson(reader.saved);
      PERDURE_DO(printLine(line));
    }
    return {};
  }

 private:
  bool wantsBookmarks() const override { return true; }
  bool wantsTags() const override { return true; }

  Result<void> bookmark(std::string_view place, std::string_view value) override {
    PERDURE_GET(std::optional<Registration> reader, registrationIn(place, value));
    if (!reader) return {};
    last_[{reader->topic.sequence, reader->topic.name}] = 0;
    readers_.push_back(std::move(*reader));
    return {};
  }
  Result<void> beginActor(const Head& head) override {
    noteLast(Sequence::Actor, key().bytes(), head.last.events);
    return {};
  }
  Result<void> tag(std::string_view name, std::uint64_t lastPosition) override {
    noteLast(Sequence::Tag, name, lastPosition);
    return {};
  }

  void noteLast(Sequence sequence, std::string_view name, std::uint64_t last) {
    const auto found = last_.find({sequence, std::string(name)});
    if (found != last_.end()) found->second = last;
  }

  std::vector<Registration> readers_;
  /// The last position of each topic that has a reader.
  std::map<std::pair<Sequence, std::string>, std::uint64_t> last_;
};

Task<void> dropAndKeepCount(Journal& journal, std::string name,
                            std::optional<Result<std::size_t>>& count) {
  Result<std::size_t> dropped = co_await dropRegistrations(journal, std::move(name));
  count = std::move(dropped);
}

/// Opening for writing would create a journal that is not there, so it is first opened to read.
Result<BlockJournalOptions> optionsToWrite(const std::string& address) {
  PERDURE_GET(const auto source, openSource(address));
  PERDURE_GET(const std::uint64_t used, source->usedBytes());
  BlockJournalOptions options;
  options.maxBytes = std::max(options.maxBytes, used);
  // Who may open the files is for the program that owns them to say.
  options.access = JournalAccess::Shared;
  return options;
}

}  // namespace

Result<void> listReaders(const JournalArguments& arguments) {
  ReaderLister lister(arguments);
  PERDURE_DO(lister.run());
  return lister.print();
}

Result<void> dropReader(const JournalArguments& arguments) {
  PERDURE_GET(const BlockJournalOptions options, optionsToWrite(arguments.address));
  const std::unique_ptr<Platform> platform = makeNativePlatform(IoBackend::Automatic, nullptr);
  Logger logger(nullptr, LogLevel::Warning, [&] { return platform->monotonic(); });
  PERDURE_GET(auto driver, platform->makeDriver());
  Scheduler scheduler(*platform, std::move(driver));
  PERDURE_GET(const auto journal, openJournal(arguments.address, options, *platform, logger));
  std::optional<Result<std::size_t>> count;
  scheduler.spawn(dropAndKeepCount(*journal, arguments.reader, count));
  scheduler.runUntil([&] { return count.has_value(); });
  PERDURE_GET(const std::size_t dropped, count.value());
  return printLine({{"dropped", dropped}});
}

}  // namespace perdure::cli
