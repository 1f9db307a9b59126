// TLS: mutual 1.3 between nodes, and as the web uses it for HTTP. OpenSSL sees only memory, so all
// I/O stays with the scheduler's driver.
//
// Given the socket, OpenSSL would make its own system calls, which the driver could neither batch
// nor cancel. So each session reads from one memory buffer and writes to another. When OpenSSL
// wants input, `receive` fills the first from the socket; after it has written, `transmit` empties
// the second into the socket.
#include <fmt/format.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <sys/stat.h>

#include <array>
#include <system_error>
#include <tuple>
#include <vector>

#include "perdure/core/detail/propagate.hpp"
#include "perdure/transport/detail/stream.hpp"

namespace perdure::detail {
namespace {

template <auto Free>
struct FreeWith {
  void operator()(auto* object) const { Free(object); }
};
using TlsContext = std::unique_ptr<SSL_CTX, FreeWith<SSL_CTX_free>>;
using TlsSession = std::unique_ptr<SSL, FreeWith<SSL_free>>;

/// Empties the thread's queue of errors. The oldest is the cause.
std::string takeTlsError() {
  const auto code = ERR_get_error();
  ERR_clear_error();
  if (ERR_SYSTEM_ERROR(code)) return std::generic_category().message(ERR_GET_REASON(code));
  if (ERR_GET_LIB(code) == ERR_LIB_SSL && ERR_GET_REASON(code) == SSL_R_WRONG_VERSION_NUMBER) {
    return "one end uses TLS and the other does not; configure both alike";
  }
  const char* reason = ERR_reason_error_string(code);
  return reason != nullptr ? reason : "no reason is known";
}

bool certifies(X509* certificate, const std::string& name) {
  return certificate != nullptr && (X509_check_host(certificate, name.data(), name.size(),
                                                    X509_CHECK_FLAG_NO_WILDCARDS, nullptr) == 1 ||
                                    X509_check_ip_asc(certificate, name.c_str(), 0) == 1);
}

class TlsStream final : public ByteStream {
 public:
  TlsStream(Socket socket, SSL_CTX* context, Side side)
      : ByteStream(std::move(socket)), session_(SSL_new(context)) {
    if (!session_) throw std::bad_alloc();
    SSL_set_bio(session(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    if (!SSL_get_rbio(session()) || !SSL_get_wbio(session())) throw std::bad_alloc();
    side == Side::Dialler ? SSL_set_connect_state(session()) : SSL_set_accept_state(session());
  }

  void expectHost(const std::string& host) override {
    X509_VERIFY_PARAM* checks = SSL_get0_param(session());
    if (X509_VERIFY_PARAM_set1_ip_asc(checks, host.c_str()) == 1) return;
    X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    if (X509_VERIFY_PARAM_set1_host(checks, host.data(), host.size()) != 1) throw std::bad_alloc();
    SSL_set_tlsext_host_name(session(), host.c_str());
  }

  Task<Result<void>> open() override {
    for (;;) {
      ERR_clear_error();
      const int outcome = SSL_do_handshake(session());
      const Result<void> progress = check(outcome);
      const Result<void> sent = co_await transmit();  // after a failure, the alert that says why
      PERDURE_CHECK(progress);
      if (!sent || outcome == 1) co_return sent;
      PERDURE_TRY(const bool more, co_await receive());
      if (!more) co_return fail(ErrorCode::Stopped, "the peer hung up in the TLS handshake");
    }
  }

  bool isOpen() const override { return SSL_is_init_finished(session()) == 1; }

  Task<Result<std::size_t>> read(std::span<char> into) override {
    for (;;) {
      std::size_t total = 0;
      int outcome = 1;
      ERR_clear_error();
      while (outcome == 1 && total < into.size()) {
        std::size_t count = 0;
        outcome = SSL_read_ex(session(), into.data() + total, into.size() - total, &count);
        total += count;
      }
      if (SSL_get_error(session(), outcome) == SSL_ERROR_ZERO_RETURN) co_return total;
      PERDURE_CHECK(check(outcome));
      if (total != 0) co_return total;
      PERDURE_TRY(const bool more, co_await receive());
      if (!more) co_return 0;
    }
  }

  Task<Result<void>> write(std::string_view bytes) override {
    std::size_t count = 0;
    ERR_clear_error();
    PERDURE_CHECK(check(SSL_write_ex(session(), bytes.data(), bytes.size(), &count)));
    co_return co_await transmit();
  }

  Result<void> checkPeerIs(const std::string& name) const override {
    if (certifies(SSL_get0_peer_certificate(session()), name)) return {};
    return fail(ErrorCode::Invalid,
                fmt::format("the certificate shown was not issued to \"{}\"", name));
  }

 private:
  /// The buffer for the socket doubles between these while reads fill it. More saves system calls
  /// (`remote-deliver/tls`), and costs memory for each connection.
  static constexpr std::size_t leastReceived = 4096;
  static constexpr std::size_t mostReceived = std::size_t{128} << 10U;

  SSL* session() const { return session_.get(); }

  Result<void> check(int outcome) const {
    if (outcome == 1 || SSL_get_error(session(), outcome) == SSL_ERROR_WANT_READ) return {};
    std::string reason = takeTlsError();
    if (const auto verdict = SSL_get_verify_result(session()); verdict != X509_V_OK) {
      reason = fmt::format("the peer's certificate is refused: {}",
                           X509_verify_cert_error_string(verdict));
    }
    return fail(ErrorCode::Invalid, "TLS failed: " + reason);
  }

  /// False once the peer has closed.
  Task<Result<bool>> receive() {
    PERDURE_TRY(const std::size_t count, co_await socket().read(received_));
    if (count == 0) co_return false;
    if (BIO_write(SSL_get_rbio(session()), received_.data(), static_cast<int>(count)) <= 0) {
      co_return fail(ErrorCode::Full, "TLS failed: " + takeTlsError());
    }
    if (count == received_.size() && count < mostReceived) received_.resize(2 * count);
    co_return true;
  }

  // Copies, because a read may add to OpenSSL's buffer while the kernel sends from this one.
  Task<Result<void>> transmit() {
    BIO* output = SSL_get_wbio(session());
    sending_.resize(BIO_ctrl_pending(output));
    if (sending_.empty()) co_return {};
    BIO_read(output, sending_.data(), static_cast<int>(sending_.size()));
    co_return co_await socket().write(sending_);
  }

  TlsSession session_;
  std::string received_ = std::string(leastReceived, '\0');
  std::string sending_;
};

Result<void> loaded(int outcome, std::string_view what, const std::string& path) {
  if (outcome == 1) return {};
  return fail(ErrorCode::Invalid,
              fmt::format("cannot use {} as the TLS {}: {}", path, what, takeTlsError()));
}

enum class TlsUse { Peers, WebServer, WebClient };

Result<void> checkFilesGiven(const TlsOptions& options, TlsUse use) {
  const auto& [certificate, key, authority] = options;
  if (use == TlsUse::Peers && (certificate.empty() || key.empty() || authority.empty())) {
    return fail(ErrorCode::Invalid, "TLS needs all of a certificate, a key and an authority");
  }
  if (certificate.empty() != key.empty() || (use == TlsUse::WebServer && key.empty())) {
    return fail(ErrorCode::Invalid, "TLS needs both a certificate and its key");
  }
  return {};
}

Result<TlsContext> loadTlsContext(const TlsOptions& options, const std::string& name, TlsUse use) {
  const auto& [certificate, key, authority] = options;
  PERDURE_DO(checkFilesGiven(options, use));
  ERR_clear_error();
  TlsContext owned(SSL_CTX_new(TLS_method()));
  SSL_CTX* context = owned.get();
  if (context == nullptr) return fail(ErrorCode::Invalid, "cannot set up TLS: " + takeTlsError());
  SSL_CTX_set_min_proto_version(context, use == TlsUse::Peers ? TLS1_3_VERSION : TLS1_2_VERSION);
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  if (use != TlsUse::WebServer || !authority.empty()) {
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  }
  // Otherwise a chain counts only if it ends in a root, and trusting the root trusts all below it.
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
  SSL_CTX_set_num_tickets(context, 0);
  // The default asks for a passphrase on the terminal.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return -1; });

  if (!certificate.empty()) {
    PERDURE_DO(loaded(SSL_CTX_use_certificate_chain_file(context, certificate.c_str()),
                      "certificate", certificate));
    PERDURE_DO(
        loaded(SSL_CTX_use_PrivateKey_file(context, key.c_str(), SSL_FILETYPE_PEM), "key", key));
    PERDURE_DO(loaded(SSL_CTX_check_private_key(context), "key", key));
  }
  if (!authority.empty()) {
    PERDURE_DO(
        loaded(SSL_CTX_load_verify_file(context, authority.c_str()), "authority", authority));
  } else if (use == TlsUse::WebClient) {
    PERDURE_DO(loaded(SSL_CTX_set_default_verify_paths(context), "authority", "the machine's"));
  }
  if (!name.empty() && !certifies(SSL_CTX_get0_certificate(context), name)) {
    return fail(ErrorCode::Invalid,
                fmt::format("the certificate {0} was not issued to \"{1}\"; make one with "
                            "subjectAltName=DNS:{1}",
                            certificate, name));
  }
  return owned;
}

/// Tells the versions of the three files apart: by inode, size and time of change. It is empty if
/// one is missing, or is a pipe, which cannot be read twice.
using TlsFileVersions = std::vector<std::tuple<ino_t, off_t, time_t, long>>;

TlsFileVersions versionsOf(const TlsOptions& options) {
  TlsFileVersions versions;
  for (const std::string* path : {&options.certificate, &options.key, &options.authority}) {
    if (path->empty()) continue;
    struct stat file{};
    if (stat(path->c_str(), &file) != 0 || !S_ISREG(file.st_mode)) return {};
    versions.emplace_back(file.st_ino, file.st_size, file.st_ctim.tv_sec, file.st_ctim.tv_nsec);
  }
  return versions;
}

class TlsStreams final : public StreamFactory {
 public:
  TlsStreams(TlsOptions options, std::string name, TlsUse use,
             std::function<void(std::string_view)> warn)
      : options_(std::move(options)), name_(std::move(name)), use_(use), warn_(std::move(warn)) {}

  /// Sessions keep the context that they began with.
  Result<void> load() {
    TlsFileVersions versions = versionsOf(options_);  // first, so that no change is missed
    PERDURE_GET(context_, loadTlsContext(options_, name_, use_));
    loaded_ = std::move(versions);
    lastReloadError_.clear();
    return {};
  }

  std::unique_ptr<ByteStream> wrap(Socket socket, Side side) override {
    reloadIfChanged();
    return std::make_unique<TlsStream>(std::move(socket), context_.get(), side);
  }

 private:
  // A renewal writes one file after the other, so for a moment they do not fit together.
  void reloadIfChanged() {
    const TlsFileVersions versions = versionsOf(options_);
    if (versions.empty() || versions == loaded_) return;
    const Result<void> reloaded = load();
    if (reloaded || reloaded.error().message == lastReloadError_) return;
    lastReloadError_ = reloaded.error().message;
    if (warn_)
      warn_("the TLS files have changed, but the earlier ones stay in use: " + lastReloadError_);
  }

  TlsOptions options_;
  std::string name_;
  TlsUse use_;
  std::function<void(std::string_view)> warn_;
  TlsContext context_;
  TlsFileVersions loaded_;
  std::string lastReloadError_;
};

}  // namespace

Result<std::unique_ptr<StreamFactory>> tlsStreams(const TlsOptions& options,
                                                  const std::string& name,
                                                  std::function<void(std::string_view)> warn) {
  auto streams = std::make_unique<TlsStreams>(options, name, TlsUse::Peers, std::move(warn));
  PERDURE_DO(streams->load());
  return streams;
}

Result<std::unique_ptr<StreamFactory>> webTlsStreams(const TlsOptions& options, Side side,
                                                     std::function<void(std::string_view)> warn) {
  const TlsUse use = side == Side::Acceptor ? TlsUse::WebServer : TlsUse::WebClient;
  auto streams = std::make_unique<TlsStreams>(options, "", use, std::move(warn));
  PERDURE_DO(streams->load());
  return streams;
}

}  // namespace perdure::detail
