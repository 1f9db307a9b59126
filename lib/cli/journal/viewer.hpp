#pragma once

#include <string>
#include <unordered_map>

#include "cli/journal/actions.hpp"
#include "cli/journal/json_lines.hpp"
#include "perdure/journal/archive/archive.hpp"

namespace perdure::cli {

/// The base of the subcommands that print a journal. It scans the actors that the arguments select,
/// and a subclass overrides the calls for the parts that it prints.
class Viewer : public detail::ArchiveSink {
 public:
  explicit Viewer(const JournalArguments& arguments) : arguments_(arguments) {}

  Result<void> scan(detail::ArchiveSource& source);
  /// Scans the journal once. Fails if it lacks the actor named, or a value could not be decoded.
  Result<void> run();

  Result<void> begin(const detail::Lineage&) override { return {}; }
  Result<void> branchPoint(const detail::BranchPoint&) final { return {}; }
  Result<void> peerStore(std::string_view, std::string_view) final { return {}; }
  Result<void> bookmark(std::string_view, std::string_view) override { return {}; }
  Result<void> type(const detail::Schema& type) final;
  Result<void> actor(detail::ActorKey key, const detail::Head& head) final;
  Result<void> records(detail::Stream, const detail::Chunk&) override { return {}; }
  Result<void> snapshot(const detail::SnapshotPart&) override { return {}; }
  Result<void> indexed(const detail::IndexUpdate&) final { return {}; }
  Result<void> tag(std::string_view, std::uint64_t) override { return {}; }
  Result<void> tagged(std::uint64_t, detail::ActorKey, std::uint64_t) final { return {}; }
  Result<void> purged(detail::PositionRange) final { return {}; }
  Result<void> finish() final { return endActor(); }

 protected:
  virtual bool wantsTags() const { return false; }
  virtual bool wantsBookmarks() const { return false; }
  virtual detail::Selection::Parts wanted(detail::ActorKey, const detail::Head& head) {
    return {head.last, false};
  }
  virtual Result<void> beginActor(const detail::Head&) { return {}; }
  /// Also called where no actor has begun.
  virtual Result<void> endActor() { return {}; }

  const JournalArguments& arguments() const { return arguments_; }
  detail::ActorKey key() const { return detail::ActorKey(key_); }
  std::string typeName(std::uint64_t fingerprint) const;
  /// Adds the type, and the value under `field`; or why it cannot be decoded, and its bytes.
  void addValue(Json& line, const char* field, std::uint64_t fingerprint, std::string_view bytes);

 private:
  bool selects(detail::ActorKey key) const;
  std::string keyPrefix() const;

  const JournalArguments& arguments_;
  std::unordered_map<std::uint64_t, const detail::Schema*> types_;
  std::string key_;
  std::uint64_t undecoded_ = 0;
};

}  // namespace perdure::cli
