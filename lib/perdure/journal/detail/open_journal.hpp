// From the address of a journal to the store behind it.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "perdure/journal/detail/block_journal.hpp"

namespace perdure::detail {

/// Whether it starts with postgresql:// or postgres://. Any other address is a directory.
bool isPostgresAddress(std::string_view address);

/// Refuses a mistyped URI, which as the name of a directory would put its password on show.
Result<void> checkDirectoryAddress(std::string_view address);

/// Opens the journal at `address`, creating it if there is none. It blocks, so call it off any
/// scheduler. `options` apply to a directory only. `platform` and `logger` outlive the journal.
/// An address may hold a password: errors never show it, and callers must not log it.
Result<std::unique_ptr<Journal>> openJournal(std::string address, BlockLogOptions options,
                                             Platform& platform, Logger& logger);

}  // namespace perdure::detail
