#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "perdure/runtime/socket.hpp"
#include "perdure/transport/tls_options.hpp"

namespace perdure::detail {

/// A socket, with or without TLS. One task may read while another writes.
class ByteStream {
 public:
  explicit ByteStream(Socket socket) : socket_(std::move(socket)) {}
  virtual ~ByteStream() = default;

  /// Before a dialler's `open`: the handshake then names this host or IP address to the server,
  /// and fails unless its certificate covers it.
  virtual void expectHost(const std::string& /*host*/) {}
  /// The TLS handshake, if there is one. Await it before the first read or write.
  virtual Task<Result<void>> open() = 0;
  /// False until `open` has succeeded.
  virtual bool isOpen() const = 0;
  /// 0 once the peer has closed.
  virtual Task<Result<std::size_t>> read(std::span<char> into) = 0;
  virtual Task<Result<void>> write(std::string_view bytes) = 0;
  /// Whether the peer may call itself by this name, host or IP address.
  virtual Result<void> checkPeerIs(const std::string& name) const = 0;
  /// Ends reads and writes, also those in progress.
  void shutdown() { socket_.shutdown(); }
  Socket& socket() { return socket_; }

 private:
  Socket socket_;
};

enum class Side : bool { Dialler, Acceptor };

class StreamFactory {
 public:
  virtual ~StreamFactory() = default;
  virtual std::unique_ptr<ByteStream> wrap(Socket socket, Side side) = 0;
};

std::unique_ptr<StreamFactory> plainStreams();

/// Reads the files, and so blocks. A `name` that is not empty must be in the certificate. The
/// factory reads them again when they have changed; if they are no good then, it calls `warn` and
/// keeps what it has.
Result<std::unique_ptr<StreamFactory>> tlsStreams(const TlsOptions& options,
                                                  const std::string& name,
                                                  std::function<void(std::string_view)> warn = {});

/// The same as browsers and web servers use it, from TLS 1.2. An acceptor needs a certificate and
/// its key, and asks diallers for theirs only if it has an authority. A dialler needs no file: it
/// trusts the machine's authorities unless it has its own.
Result<std::unique_ptr<StreamFactory>> webTlsStreams(
    const TlsOptions& options, Side side, std::function<void(std::string_view)> warn = {});

}  // namespace perdure::detail
