// The positions of registered readers, which lie in the journal's bookmarks.
//
// A reader's key is 'r', its topic and its name, so the readers of one topic lie together. A topic
// is its Sequence in one byte, the size of its name in two, big-endian, and that name.
//
// What these functions take by reference outlives their tasks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/persistence/detail/offsets.hpp"
#include "perdure/persistence/registered_reader.hpp"

namespace perdure::detail {

class Router;

inline constexpr std::size_t maxReaderNameSize = 100;

/// What a RegisteredReader refers to.
struct ReaderHandle {
  /// `journal` is an error if there is none. Whatever is wrong is reported by each call.
  static RegisteredReader make(const Result<std::shared_ptr<Journal>>& journal,
                               const std::shared_ptr<Router>& router, std::string_view name,
                               Result<Topic> topic);

  std::weak_ptr<Journal> journal;
  std::weak_ptr<Router> router;
  std::string name;
  Topic topic;
  std::optional<Error> defect;
};

struct Registration {
  Topic topic;
  std::string name;
  /// The last event that it has no more need of.
  std::uint64_t position = 0;
  Offset offset;
  Timestamp saved;
};

/// The start of the keys of bookmarks of one sort that are about `topic`.
std::string bookmarkPrefix(char sort, const Topic& topic);
/// The reverse. It leaves in `key` what follows the topic.
Result<Topic> takeTopic(std::string_view& key);
/// Nothing if the bookmark is of another sort.
Result<std::optional<Registration>> registrationIn(std::string_view key, std::string_view value);

Task<Result<void>> storeRegistration(Journal& journal, const Registration& registration);
Task<Result<void>> eraseRegistration(Journal& journal, const Topic& topic, const std::string& name);
Task<Result<std::optional<Registration>>> findRegistration(Journal& journal, const Topic& topic,
                                                           const std::string& name);
Task<Result<bool>> hasRegistrations(Journal& journal);
/// Drops the readers with that name, whatever they read, and gives their number. NotFound if there
/// is none.
Task<Result<std::size_t>> dropRegistrations(Journal& journal, std::string name);

Task<Result<std::uint64_t>> lastPositionOf(Journal& journal, const Topic& topic);
using TagSet = std::set<std::string, std::less<>>;
Task<Result<TagSet>> tagsWithReaders(Journal& journal);
/// The last position up to which no reader of `topic` needs an event that is stored. It is the
/// largest number if none needs any.
Task<Result<std::uint64_t>> passedByAllReaders(Journal& journal, const Topic& topic);

/// Sorted by what they read.
Task<Result<std::vector<ReaderStatus>>> statusOfReaders(Journal& journal);

}  // namespace perdure::detail
