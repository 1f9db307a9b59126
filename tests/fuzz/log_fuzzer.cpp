// Any bytes, as the file of a commit log and as the body of a frame in it. The checksums of that
// frame are made to fit, so that the parser and the applier behind them are reached.
#include "perdure/core/detail/invariant.hpp"
#include "perdure/journal/embedded/blocks/manifest.hpp"
#include "perdure/journal/embedded/blocks/verify.hpp"
#include "perdure/journal/embedded/log/log_writer.hpp"
#include "perdure/journal/embedded/log/mark.hpp"
#include "perdure/journal/embedded/log/recovery.hpp"
#include "perdure/testkit/detail/sim_store.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace perdure::detail;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  if (size > wal::largestFrameBody) return 0;

  SimStore disk;
  const auto store = disk.connect();
  const wal::LogMark mark{.salt = 1, .window = 2, .frame = 1};
  blocks::Editor editor(*store);
  editor.begin();
  blocks::putFormat(editor, {}, std::nullopt);
  blocks::putState(editor, {});
  wal::putLogMark(editor, mark);
  editor.commit();

  wal::LogWriter writer(*store, mark.salt, mark.window);
  writer.build({}, bytes);
  writer.extend();
  writer.write();
  std::string pages(bytes);
  pages.resize(inWholePages(size));
  store->openLog(1, LogFile::Mode::Write)->write(wal::firstFrameOffset, pages);

  const auto read = attempt("", [&] { return blocks::verifyStore(*wal::withLog(store), {}); });
  if (!attempt("", [&] { wal::recoverLog(*store); })) return 0;
  const VerifyReport recovered = blocks::verifyStore(*store, {});
  invariant(read && read->records == recovered.records &&
                read->problems.size() == recovered.problems.size(),
            "a reader sees what recovery stores");
  return 0;
}
