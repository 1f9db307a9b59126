#include "queue/servers.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <stdexcept>
#include <system_error>
#include <thread>
#include <utility>

#include "perdure/runtime/detail/socket_address.hpp"

namespace perdure::test {
namespace {

[[noreturn]] void throwErrno(const std::string& what) {
  throw std::system_error(errno, std::generic_category(), what);
}

sockaddr_in loopbackPort(int port) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(static_cast<std::uint16_t>(port));
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  return address;
}

}  // namespace

TcpClient::TcpClient(const std::string& address)
    : fd_(socket(address.starts_with("unix:") ? AF_UNIX : AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  if (fd_ < 0) throwErrno("socket");
  const timeval patience{60, 0};
  const int on = 1;
  setsockopt(fd_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  setsockopt(fd_, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  setsockopt(fd_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  detail::SocketAddress target(detail::parseAddress(address).value().value());
  if (::connect(fd_, target.get(), target.size) == 0) return;
  close(fd_);
  throwErrno("connecting to " + address);
}

TcpClient::~TcpClient() { close(fd_); }

void TcpClient::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const auto size = send(fd_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (size < 0) throwErrno("send");
    bytes.remove_prefix(static_cast<std::size_t>(size));
  }
}

void TcpClient::closeOutput() const { shutdown(fd_, SHUT_WR); }

bool TcpClient::fill() {
  buffer_.erase(0, std::exchange(taken_, 0));
  std::array<char, 65536> bytes;  // NOLINT(*-member-init): recv fills it
  const auto size = recv(fd_, bytes.data(), bytes.size(), 0);
  if (size < 0) throwErrno("recv");
  buffer_.append(bytes.data(), static_cast<std::size_t>(size));
  return size > 0;
}

std::string_view TcpClient::read(std::size_t size) {
  while (buffer_.size() - taken_ < size) {
    if (!fill()) throw std::runtime_error("the server closed the connection");
  }
  return std::string_view(buffer_).substr(std::exchange(taken_, taken_ + size), size);
}

std::string_view TcpClient::readLine() {
  for (;;) {
    const auto end = buffer_.find("\r\n", taken_);
    if (end != std::string::npos) {
      const auto size = end - taken_;
      return read(size + 2).substr(0, size);
    }
    if (!fill()) throw std::runtime_error("the server closed the connection");
  }
}

std::string TcpClient::readToEnd() {
  while (fill()) {
  }
  return std::string(read(buffer_.size() - taken_));
}

std::string TcpClient::readReply() {
  std::string reply(readLine());
  if (reply.starts_with("OK ") || reply.starts_with("FOUND ") || reply.starts_with("RESERVED ")) {
    const auto size = std::stoul(reply.substr(reply.rfind(' ')));
    reply.append("\r\n").append(read(size + 2).substr(0, size));
  }
  return reply;
}

std::string TcpClient::ask(std::string_view command) {
  write(std::string(command) + "\r\n");
  return readReply();
}

std::string unusedAddress() {
  const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  auto address = loopbackPort(0);
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  const bool bound = bind(fd, generic, size) == 0 && getsockname(fd, generic, &size) == 0;
  close(fd);
  if (!bound) throwErrno("bind");
  return "127.0.0.1:" + std::to_string(ntohs(address.sin_port));
}

void awaitListening(const Process& server, const std::string& address) {
  for (;;) {
    try {
      const TcpClient probe(address);
      return;
    } catch (const std::system_error&) {
      if (!server.running()) throw;
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  }
}

BrokerProcess::BrokerProcess(const std::string& journal, std::vector<std::string> flags,
                             std::vector<std::string> launcher)
    : arguments_(std::move(launcher)) {
  arguments_.insert(arguments_.end(), {PERDURE_COMMAND, "queue", "serve", "--journal", journal,
                                       "--beanstalk", "127.0.0.1:0", "--metrics", "127.0.0.1:0"});
  arguments_.insert(arguments_.end(), flags.begin(), flags.end());
  start("127.0.0.1:0");
}

void BrokerProcess::start(const std::string& address) {
  auto arguments = arguments_;
  arguments.insert(arguments.end(), {"--listen", address});
  process_.emplace(arguments);
  for (auto line = process_->readLine(); line != "ready"; line = process_->readLine()) {
    if (!line) throw std::runtime_error("the broker did not start: " + process_->wait().errors);
    addresses_[line->substr(0, line->find(' '))] = line->substr(line->rfind(' ') + 1);
  }
}

std::vector<std::string> BrokerProcess::command(std::vector<std::string> arguments) const {
  arguments.insert(arguments.begin(), {PERDURE_COMMAND, "queue"});
  arguments.insert(arguments.end(), {"--broker", address()});
  return arguments;
}

int BrokerProcess::restart(int signal) {
  process_->signal(signal);
  const int status = process_->wait().status;
  start(address());
  return status;
}

}  // namespace perdure::test
