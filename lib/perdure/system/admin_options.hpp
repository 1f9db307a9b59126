// Where a system serves its console and its admin API. See docs/console.md.
#pragma once

#include <concepts>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/runtime/task.hpp"
#include "perdure/transport/tls_options.hpp"

#pragma GCC visibility push(default)

namespace perdure {

class System;

namespace detail {

/// Binds the address, and gives the task that serves it until the system is to stop.
using AdminStarter = Task<Result<Task<Result<void>>>> (*)(System&);
/// The module `admin` defines it. Only a program that sets an AdminAddress refers to it, so no
/// other links the console and all that it shows.
Task<Result<Task<Result<void>>>> startAdmin(System& system);

}  // namespace detail

/// "host:port", made from any string. Empty is none.
class AdminAddress {
 public:
  AdminAddress() = default;
  template <std::convertible_to<std::string_view> Text>
  // NOLINTNEXTLINE(google-explicit-constructor)
  AdminAddress(const Text& text) : text_(std::string_view(text)), starter_(detail::startAdmin) {}

  const std::string& text() const { return text_; }
  bool empty() const { return text_.empty(); }
  detail::AdminStarter starter() const { return starter_; }

 private:
  std::string text_;
  detail::AdminStarter starter_ = nullptr;
};

// Every member has an initializer, so that designated ones draw no warning. Append only.
struct AdminOptions {
  /// Empty: off. Port 0 picks a free one. Beyond loopback it needs `tls` or `insecure`.
  AdminAddress listen{};
  /// Where the tokens are kept. By default that is the journal's directory, or "perdure-admin" if
  /// there is none.
  std::string directory{};
  /// Where backups go. By default that is `directory` with ".backups" added.
  std::string backups{};
  /// A certificate and its key. With an authority too, each client must show a certificate.
  TlsOptions tls{};
  bool insecure = false;
  /// The names by which browsers reach it, beside localhost, IP addresses and the one in `listen`.
  std::vector<std::string> hosts{};
};

}  // namespace perdure

#pragma GCC visibility pop
