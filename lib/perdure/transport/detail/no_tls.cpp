#include "perdure/transport/detail/stream.hpp"

namespace perdure::detail {

Result<std::unique_ptr<StreamFactory>> tlsStreams(const TlsOptions&, const std::string&,
                                                  std::function<void(std::string_view)>) {
  return fail(ErrorCode::Invalid,
              "this build of Perdure has no TLS; install OpenSSL's headers and configure it with "
              "-Dtls=enabled");
}

Result<std::unique_ptr<StreamFactory>> webTlsStreams(const TlsOptions& options, Side,
                                                     std::function<void(std::string_view)>) {
  return tlsStreams(options, {});
}

}  // namespace perdure::detail
