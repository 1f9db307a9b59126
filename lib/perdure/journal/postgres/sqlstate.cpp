#include "perdure/journal/postgres/sqlstate.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace perdure::detail::pg {
namespace {

struct StateRule {
  /// A whole SQLSTATE, or the two characters of its class.
  std::string_view prefix;
  ErrorCode code;
  std::string_view advice{};
};

constexpr std::string_view sessionModeAdvice =
    ": a pool must keep each session to itself and reset it after use, as PgBouncer does with "
    "pool_mode = session";

// The first that matches counts. Any other class says that the request, the schema or the rights
// are wrong, and stay so until somebody changes them.
constexpr auto stateRules = std::to_array<StateRule>({
    {"08", ErrorCode::Unavailable},  // connection exception
    {readOnlyState, ErrorCode::Unavailable},
    {"25P03", ErrorCode::Unavailable},                 // idle_in_transaction_session_timeout
    {"25P04", ErrorCode::Unavailable},                 // transaction_timeout
    {"26000", ErrorCode::Invalid, sessionModeAdvice},  // a prepared statement is missing
    {"40", ErrorCode::Unavailable},                    // transaction rollback, as in a deadlock
    {"42501", ErrorCode::Invalid,
     ": connect as the role that owns the schema, or grant this one the right"},
    {"42P05", ErrorCode::Invalid, sessionModeAdvice},  // a prepared statement exists already
    {"53100", ErrorCode::Full},                        // disk_full
    {"53", ErrorCode::Unavailable},                    // insufficient resources
    {"54", ErrorCode::Full},                           // program limit exceeded
    {"55006", ErrorCode::Unavailable},                 // object_in_use
    {"55P03", ErrorCode::Unavailable},                 // lock_not_available
    {"57", ErrorCode::Unavailable},                    // operator intervention
    {"58", ErrorCode::Unavailable},                    // system error, as in I/O
    {"72", ErrorCode::Unavailable},                    // snapshot too old
    {"XX001", ErrorCode::Corrupt},                     // data_corrupted
    {"XX002", ErrorCode::Corrupt},                     // index_corrupted
    {"XX", ErrorCode::Unavailable},  // internal error, as in a race with a change of the catalog
});

}  // namespace

Error errorOfState(std::string_view state, std::string_view message) {
  if (state.empty()) return {ErrorCode::Unavailable, std::string(message)};
  const auto* rule = std::ranges::find_if(
      stateRules, [&](const StateRule& each) { return state.starts_with(each.prefix); });
  const StateRule found = rule != stateRules.end() ? *rule : StateRule{state, ErrorCode::Invalid};
  return {found.code, fmt::format("{} (SQLSTATE {}){}", message, state, found.advice)};
}

std::string_view stateInMessage(std::string_view message) {
  // It stands between the severity and the text, as in "FATAL:  3D000: database ...".
  constexpr std::string_view before = ":  ";
  constexpr std::size_t size = 5;
  std::string_view state;
  for (std::size_t at = 0; (at = message.find(before)) != std::string_view::npos;) {
    message.remove_prefix(at + before.size());
    if (message.find_first_not_of("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") == size &&
        message[size] == ':') {
      state = message.substr(0, size);
    }
  }
  return state;
}

}  // namespace perdure::detail::pg
