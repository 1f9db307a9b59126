// A simulated server, and a client that sends any bytes to it.
#pragma once

#include <fmt/format.h>

#include <array>
#include <functional>

#include "http/bank.hpp"
#include "perdure/testkit/simulation.hpp"
#include "support/catch.hpp"

namespace perdure::test {

using namespace std::chrono_literals;

inline bool has(std::string_view text, std::string_view part) {
  UNSCOPED_INFO(text);
  return text.find(part) != std::string_view::npos;
}

/// A request to the Site, with `headers` as lines that end in CR LF.
inline std::string rawRequest(std::string_view method, std::string_view target,
                              std::string_view headers = {}, std::string_view body = {}) {
  return fmt::format("{} {} HTTP/1.1\r\nHost: shop\r\n{}Content-Length: {}\r\n\r\n{}", method,
                     target, headers, body.size(), body);
}

inline constexpr std::string_view asJson = "Content-Type: application/json\r\n";

/// The bank's routes, and those that `addRoutes` adds, at http://shop.
class Site {
 public:
  using AddRoutes = std::function<void(System&, http::Routes&)>;

  explicit Site(AddRoutes addRoutes = {}, http::ServerOptions options = {}, std::uint64_t seed = 1)
      : simulation(seed), node(simulation.addNode("shop", appOf(std::move(addRoutes), options))) {
    simulation.advance(10ms);
  }

  Result<http::Response> send(http::ClientRequest request) {
    return simulation.blockOn(client.send(std::move(request)));
  }
  http::Response get(const std::string& path) { return must(send({"GET", "http://shop" + path})); }
  static http::ClientRequest posting(const std::string& path, std::string body) {
    return http::ClientRequest("POST", "http://shop" + path)
        .withBody("application/json", std::move(body));
  }
  http::Response post(const std::string& path, std::string body = "{}", std::string_view key = {}) {
    http::ClientRequest request = posting(path, std::move(body));
    return must(send(key.empty() ? std::move(request) : std::move(request).withKey(key)));
  }

  Simulation simulation;
  Simulation::Node& node;
  http::Client client;

 private:
  static App appOf(AddRoutes addRoutes, http::ServerOptions options) {
    options.listen = "0.0.0.0:80";
    options.insecure = true;
    return [addRoutes = std::move(addRoutes), options](System& system) {
      http::Routes routes = bankRoutes(system);
      if (addRoutes) addRoutes(system, routes);
      return http::serve(system, options, std::move(routes));
    };
  }
};

class RawClient {
 public:
  explicit RawClient(Site& site)
      : simulation_(site.simulation), socket_(must(simulation_.blockOn(connect("shop:80")))) {}

  RawClient& write(std::string_view bytes) {
    must(simulation_.blockOn(socket_.write(bytes)));
    return *this;
  }
  /// What comes until the connection ends, or has been silent for `pause`.
  std::string read(Duration pause = 2s) {
    std::string text;
    std::array<char, 4096> buffer{};
    while (true) {
      const auto count = simulation_.blockOn(timeout(pause, socket_.read(buffer)));
      closed = count ? *count == 0 : count.error().code != ErrorCode::TimedOut;
      if (!count || closed) return text;
      text.append(buffer.data(), *count);
    }
  }

  bool closed = false;

 private:
  Simulation& simulation_;
  Socket socket_;
};

inline std::string answerTo(Site& site, std::string_view bytes) {
  return RawClient(site).write(bytes).read();
}

/// Of each response in `text`.
inline std::vector<int> statusesIn(std::string_view text) {
  std::vector<int> statuses;
  constexpr std::string_view start = "HTTP/1.1 ";
  for (auto at = text.find(start); at != std::string_view::npos; at = text.find(start, at + 1)) {
    const char first = text[at + start.size()];
    if (first < '1' || first > '5') continue;
    statuses.push_back(std::stoi(std::string(text.substr(at + start.size(), 3))));
  }
  return statuses;
}

inline std::string lastEventId(std::string_view text) {
  text.remove_prefix(text.rfind("\nid: ") + 5);
  return std::string(text.substr(0, text.find('\n')));
}

inline int statusOf(Site& site, std::string_view bytes) {
  const std::string text = answerTo(site, bytes);
  UNSCOPED_INFO(text);
  return statusesIn(text).size() == 1 ? statusesIn(text)[0] : 0;
}

}  // namespace perdure::test
