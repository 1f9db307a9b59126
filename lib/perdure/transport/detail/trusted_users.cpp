#include "perdure/transport/detail/trusted_users.hpp"

#include <fmt/format.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "perdure/core/detail/propagate.hpp"
#include "perdure/core/detail/text.hpp"
#include "perdure/runtime/detail/endpoint.hpp"

namespace perdure::detail {
namespace {

Result<uid_t> lookUpUser(const std::string& user) {
  uid_t number = 0;
  const char* end = user.data() + user.size();
  const auto [parsedTo, error] = std::from_chars(user.data(), end, number);
  if (error == std::errc() && parsedTo == end) return number;

  passwd entry{};
  passwd* found = nullptr;
  std::string buffer(std::size_t{64} << 10U, '\0');
  if (user.find('\0') == std::string::npos &&
      getpwnam_r(user.c_str(), &entry, buffer.data(), buffer.size(), &found) == 0 &&
      found != nullptr) {
    return entry.pw_uid;
  }
  return fail(ErrorCode::Invalid,
              fmt::format("cannot trust \"{}\": this machine has no such user", printable(user)));
}

bool leadsToThisMachine(const std::string& numericAddress) {
  const auto endpoint = parseAddress(numericAddress).value_or(std::nullopt);
  return endpoint && (endpoint->loopback() || endpoint->wildcard());
}

}  // namespace

Result<TrustedUsers> TrustedUsers::named(const std::vector<std::string>& users) {
  TrustedUsers trusted;
  for (const std::string& user : users) {
    PERDURE_GET(const uid_t number, lookUpUser(user));
    trusted.others_.push_back(number);
  }
  return trusted;
}

Result<void> TrustedUsers::checkPeerOf(const Socket& socket, Side side) const {
  // A caller's address proves nothing: it can reach loopback from any address of this machine.
  if (side == Side::Dialler && !leadsToThisMachine(socket.peerAddress())) return {};
  const std::string_view ours = side == Side::Dialler ? "caller" : "listener";
  const std::string_view theirs = side == Side::Dialler ? "listener" : "caller";
  const Result<uid_t> user = socket.peerUser();
  if (!user && user.error().code == ErrorCode::Stopped) {
    return fail(ErrorCode::Stopped, "the peer hung up");
  }
  if (!user && user.error().code != ErrorCode::NotFound) return fail(user.error());
  if (!user) {
    return fail(ErrorCode::Invalid,
                fmt::format("the {}'s user is unknown, because {}; use a unix socket or TLS, or "
                            "give the {} the option `insecure`",
                            theirs, user.error().message, ours));
  }
  if (*user == geteuid() || std::ranges::find(others_, *user) != others_.end()) return {};
  return fail(ErrorCode::Invalid,
              fmt::format("the {0} runs as user {1}, and the {2} as user {3}; to allow that, add "
                          "{1} to the {2}'s `network.trustedUsers` (--trust-user)",
                          theirs, *user, ours, geteuid()));
}

}  // namespace perdure::detail
