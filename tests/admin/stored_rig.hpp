// A small program that fills a journal with one of each thing that an operator looks at.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "perdure/admin/detail/stored.hpp"
#include "support/catch.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test::store {

using namespace admin;
using Texts = std::vector<std::string>;

/// An event, and a message. "half" is partly done, and "fail" is never handled.
struct Note {
  std::string text;
  Texts tags() const { return {"notes"}; }
  PERDURE_RECORD("store.note", text);
};
struct Notes {
  using Events = perdure::Events<Note>;
  std::uint64_t count = 0;
  void apply(const Note&) { ++count; }
  PERDURE_RECORD("store.notes", count);
};

/// Where a journal is or will be.
class Site {
 public:
  enum class Sort { Directory, Postgres };
  /// Those that this build can test, for GENERATE.
  static std::vector<Sort> sorts();

  explicit Site(Sort sort = Sort::Directory);
  bool isDirectory() const { return schema_.empty(); }
  /// Changes a byte of the stored record that has this text, in place. No program runs.
  void damage(const std::string& text) const;
  /// A digest of all that is stored, but for LMDB's table of readers.
  std::string contents() const;

  TempDir scratch;
  std::string address;

 private:
  std::string schema_;
};

Options quietOptions(const std::string& journal);

/// Hosts clerks, as the kind "clerk" and as the spawned actor "chief". Failures throw.
class Program {
 public:
  explicit Program(const Options& options);
  explicit Program(const std::string& journal) : Program(quietOptions(journal)) {}

  /// These take a clerk's id, and return once the write is durable.
  void write(const std::string& id, const Texts& notes) const;
  void writeWithKey(const std::string& id) const;
  void send(const std::string& id, const Place& to, const Texts& notes) const;
  void remind(const std::string& id, const std::string& key, Timestamp due) const;
  void snapshot(const std::string& id, std::uint64_t deleteUpTo) const;

  /// Adds the workflow "errand" with the runs "done" and "waiting", the schedules "yearly" and
  /// "paused", the projection "tally", and the broker "post" with dead letters in its queue "mail".
  void addLibraryActors() const;

  std::unique_ptr<System> system;
};

std::unique_ptr<System> atRest(const std::string& journal);
void awaitThat(const std::function<bool()>& holds);
Timestamp inYear(int year);
std::string textOf(const AnyValue& note);

}  // namespace perdure::test::store
