// A live query that resumes from its offset sees each durable event once, in order, and no other.
#include <algorithm>

#include "simulation/workload.hpp"

namespace perdure::simulated::queries {

using namespace std::chrono_literals;

constexpr std::uint64_t rarity = 5;

struct Posted {
  std::uint64_t token = 0;
  std::vector<std::string> tags() const {
    if (token % rarity == 0) return {"any", "rare"};
    return {"any"};
  }
  PERDURE_RECORD("queries.posted", token);
};
struct Posts {
  using Events = perdure::Events<Posted>;
  std::vector<std::uint64_t> tokens;
  void apply(const Posted& event) { tokens.push_back(event.token); }
  PERDURE_RECORD("queries.posts", tokens);
};

struct Post {
  std::uint64_t token = 0;
  PERDURE_RECORD("queries.post", token);
};
struct ShowPosts {
  using Reply = Posts;
  PERDURE_RECORD("queries.showPosts");
};

class Queries final : public Workload {
 public:
  explicit Queries(Trial& itsTrial) : Workload(itsTrial) {
    trial.persistence.deleteEventsOnSnapshot = false;
  }
  void host(System& system) override;
  Task<Result<void>> serve(System& system) override;
  Task<void> act(System& system) override;
  Task<Result<void>> check(System& system) override;

 private:
  /// The token of each event that was seen, by its number.
  using Seen = std::vector<std::pair<std::uint64_t, std::uint64_t>>;
  /// A read model that is stored elsewhere, together with its offset.
  struct Projection {
    Offset offset;
    std::map<std::uint32_t, Seen> authors;
  };

  /// The tag "" stands for the events of the node's first author, by id.
  Task<Result<void>> follow(System& system, std::string tag);
  void checkAuthor(std::uint32_t author, const Posts& posts);

  std::uint32_t authors_ = 3 + trial.below(4);
  std::map<std::pair<std::size_t, std::string>, Projection> projections_;
  Requests requests_;
};

class Author : public Subject<Queries, Posts, Messages<Post, ShowPosts>> {
 public:
  using Subject::Subject;
  Task<void> handle(Post request) {
    co_await trial_.misbehave();
    persistAsync<Posted>(request.token);
  }
  Task<Posts> handle(ShowPosts) { co_return state(); }
};

void Queries::host(System& system) { trial.host<Author>(system, "author", this); }

Task<Result<void>> Queries::serve(System& system) {
  TaskGroup followers;
  for (const char* tag : {"any", "rare", ""}) followers.spawn(follow(system, tag));
  co_return co_await followers.join();
}

Task<Result<void>> Queries::follow(System& system, std::string tag) {
  const auto node = static_cast<std::uint32_t>(trial.nodeOf(system));
  Projection& projection = projections_[{node, tag}];
  const auto resume = [&] {
    if (!tag.empty()) return system.eventsByTag<Posted>(tag, projection.offset);
    return system.eventsById<Posted>("author", std::to_string(node),
                                     projection.authors[node].size());
  };
  while (true) {
    auto stream = resume();
    do {
      const auto events = co_await stream.next(1 + trial.below(8));
      if (!events) {
        const ErrorCode code = events.error().code;
        trial.expect(
            code != ErrorCode::NotFound && code != ErrorCode::Corrupt && code != ErrorCode::Invalid,
            "a query can go on, but: " + toString(events.error()));
        co_await sleep(10ms);
        break;
      }
      for (const Stored<Posted>& stored : *events) {
        projection.offset = stored.offset;
        projection.authors[numberOf(stored.id)].emplace_back(stored.number,
                                                             std::get<Posted>(stored.event).token);
      }
    } while (!trial.oneIn(8));
  }
}

Task<void> Queries::act(System& system) {
  const auto author = trial.entity<Author>(system, "author", trial.below(authors_));
  const std::uint64_t token = requests_.begin();
  const Result<void> answer = co_await author.ask<Post>(token);
  requests_.answered(token, answer);
}

void Queries::checkAuthor(std::uint32_t author, const Posts& posts) {
  Seen all;
  for (const std::uint64_t token : posts.tokens) all.emplace_back(all.size() + 1, token);
  Seen rare = all;
  std::erase_if(rare, [](const auto& event) { return event.second % rarity != 0; });
  const std::size_t node = author % trial.nodes.size();
  const auto seen = [&](const char* tag) { return projections_[{node, tag}].authors[author]; };
  trial.expect(seen("any") == all, "a query by tag sees each durable event once, in order");
  trial.expect(seen("rare") == rare, "a query by a rare tag sees its events and no others");
  trial.expect(author != node || seen("") == all, "a query by id sees each event once, in order");
}

Task<Result<void>> Queries::check(System& system) {
  std::vector<std::uint64_t> stored;
  for (std::uint32_t number = 0; number < authors_; ++number) {
    const auto author = trial.entity<Author>(system, "author", number);
    PERDURE_TRY(const Posts posts, co_await author.ask<ShowPosts>());
    checkAuthor(number, posts);
    stored.insert(stored.end(), posts.tokens.begin(), posts.tokens.end());
  }
  requests_.check(trial, stored);
  co_return {};
}

const Registered<Queries> registered("queries");

}  // namespace perdure::simulated::queries
