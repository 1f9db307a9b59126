// The files by which `perdure admin` finds a program's admin server, and may use it. All of this
// blocks.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "perdure/admin/detail/role.hpp"
#include "perdure/core/result.hpp"
#include "perdure/runtime/detail/unique_fd.hpp"

namespace perdure::admin {

/// For a system whose journal is no directory.
inline constexpr std::string_view defaultDirectory = "perdure-admin";

std::filesystem::path tokenFile(const std::filesystem::path& directory, Role role);
/// Invalid unless the file holds one token of at least 16 characters.
Result<std::string> readToken(const std::filesystem::path& file);
/// Makes the directory and the token if there is none. If others could read the file, it takes that
/// right away and calls `warn`.
Result<std::string> ensureToken(const std::filesystem::path& directory, Role role,
                                const std::function<void(const std::string&)>& warn);
/// 256 bits from the kernel, in hexadecimal.
std::string drawSecret();

/// The URL counts for as long as the descriptor is open. Once a program has gone, anyone may listen
/// on its port, and must not be sent its token.
Result<detail::UniqueFd> publishUrl(const std::filesystem::path& directory, std::string_view url);
/// Unavailable if no program serves it now.
Result<std::string> findUrl(const std::filesystem::path& directory);

inline std::string signInLink(const std::string& url, const std::string& token) {
  return url + "/#token=" + token;
}

}  // namespace perdure::admin
