#pragma once

#include <string>

#pragma GCC visibility push(default)

namespace perdure {

/// Paths of PEM files. Give all three or none; docs/delivery.md shows how to make them. When a file
/// changes, new connections use it.
struct TlsOptions {
  /// This node's certificate, followed by any intermediate ones.
  std::string certificate{};
  /// Its private key, without a passphrase.
  std::string key{};
  /// The only authorities that are trusted to sign a peer's certificate. Each may be a root or an
  /// intermediate one.
  std::string authority{};
};

}  // namespace perdure

#pragma GCC visibility pop
