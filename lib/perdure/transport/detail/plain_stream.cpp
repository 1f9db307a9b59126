#include "perdure/transport/detail/stream.hpp"

namespace perdure::detail {
namespace {

class PlainStream final : public ByteStream {
 public:
  using ByteStream::ByteStream;

  Task<Result<void>> open() override { co_return {}; }
  bool isOpen() const override { return true; }
  Task<Result<std::size_t>> read(std::span<char> into) override { return socket().read(into); }
  Task<Result<void>> write(std::string_view bytes) override { return socket().write(bytes); }
  Result<void> checkPeerIs(const std::string&) const override { return {}; }
};

class PlainStreams final : public StreamFactory {
  std::unique_ptr<ByteStream> wrap(Socket socket, Side) override {
    return std::make_unique<PlainStream>(std::move(socket));
  }
};

}  // namespace

std::unique_ptr<StreamFactory> plainStreams() { return std::make_unique<PlainStreams>(); }

}  // namespace perdure::detail
