#include "perdure/system/detail/cluster/cluster.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <filesystem>
#include <system_error>

#include "perdure/core/detail/logger.hpp"
#include "perdure/persistence/detail/durable_shard.hpp"
#include "perdure/runtime/detail/endpoint.hpp"
#include "perdure/system/detail/node.hpp"

namespace perdure::detail {
namespace {

/// Other nodes would look for a relative path in their own working directories.
std::string withAbsolutePath(const std::string& address, Logger& logger) {
  if (!isUnixAddress(address)) return address;
  std::error_code error;
  const std::string path = std::filesystem::absolute(address.substr(address.find(':') + 1), error);
  if (!error && path.size() <= maxSocketPathSize) return "unix:" + path;
  logger.warning(fmt::format(
      "{} has no absolute path of at most {} bytes, so only nodes with the same working directory "
      "can reach this one: listen on a shorter path",
      address, maxSocketPathSize));
  return address;
}

bool hasMember(const std::vector<LeaseView::Node>& members, std::string_view name) {
  return std::ranges::find(members, name, &LeaseView::Node::name) != members.end();
}

}  // namespace

Cluster::Cluster(Node& node, Journal& journal)
    : node_(node),
      feature_(fmt::format("journal-{:016x}",
                           XXH3_64bits(journal.storeId().data(), journal.storeId().size()))),
      partitions_(journal.leases()->partitionCount()),
      partitionRouters_(node.options().threads) {}

void Cluster::attach(Shard& shard) {
  const auto vacated = [this](std::uint32_t partition) {
    node_.onShard(0, [this, partition](DurableShard&) { leaseManager_->vacated(partition); });
  };
  partitionRouters_[shard.index()] =
      std::make_unique<PartitionRouter>(shard, partitions_, node_.options().cluster, vacated);
}

void Cluster::detach(unsigned index) {
  partitionRouters_[index].reset();
  if (index != 0) return;
  leaseManager_.reset();
  served_ = 0;
}

std::string Cluster::ownAddress() const {
  const Options& options = node_.options();
  if (!options.cluster.advertise.empty()) return options.cluster.advertise;
  const std::string& bound = node_.network().address();
  const bool anyInterface = bound.starts_with("0.0.0.0:") || bound.starts_with("[::]:");
  return anyInterface || options.name.empty() ? "" : bound;
}

Task<Result<void>> Cluster::start() {
  const Options& options = node_.options();
  LeaseManager::Settings settings{options.name, withAbsolutePath(ownAddress(), node_.logger()),
                                  options.cluster.lease, options.threads};
  LeaseManager::Observer& observer = *this;
  leaseManager_ = std::make_unique<LeaseManager>(std::move(settings), node_.journal(), observer,
                                                 node_.logger());
  return leaseManager_->join();
}

bool Cluster::includes(std::string_view peer) const { return hasMember(others_, peer); }

void Cluster::peerChanged() {
  if (leaseManager_ != nullptr) leaseManager_->heartbeatSoon();
  nudgeDeliveries();
}

void Cluster::nudgeDeliveries() {
  node_.nudge([](Address address) { return address.peer().empty(); });
}

void Cluster::mapChanged(PartitionMapPtr partitionMap) {
  served_ = std::ranges::count(partitionMap->partitions, PartitionMap::State::Serving,
                               &PartitionMap::Partition::state);
  for (unsigned index = 0; index < partitionRouters_.size(); ++index) {
    node_.onShard(index, [this, index, partitionMap](DurableShard&) {
      partitionRouters_[index]->applyMap(partitionMap);
    });
  }
}

void Cluster::membersChanged(std::vector<LeaseView::Node> others) {
  Logger& logger = node_.logger();
  const auto reach = [&](const std::string& name, const std::string& address) {
    const Result<void> set = node_.network().setPeer(name, address);
    if (!set && !address.empty()) logger.warning(set.error().message);
  };
  if (others_.empty() && !others.empty() && ownAddress().empty()) {
    logger.warning(
        "other nodes share this journal and have no address for this one: for it to take a share, "
        "set `listen` to one interface, or set `cluster.advertise`");
  }
  for (const LeaseView::Node& member : others_) {
    if (hasMember(others, member.name)) continue;
    logger.info(fmt::format("the node {} has gone", member.name));
    reach(member.name, "");
  }
  for (const LeaseView::Node& member : others) {
    if (!includes(member.name)) logger.info(fmt::format("the node {} has joined", member.name));
    // A node that is shutting down lists no address, but still has requests to answer. So the
    // address that it had is kept.
    if (!member.address.empty()) reach(member.name, member.address);
  }
  others_ = std::move(others);
}

void Cluster::moved(bool gained) {
  // Posted, so that each shard has the new partition map before anything that is sent here.
  node_.onShard(0, [this, gained](DurableShard& shard) {
    if (gained) {
      for (const std::string& name : shard.router()->spawnedNames()) {
        route(*new Envelope(Envelope::Type::Wake, Target::make(shard.router(), {}, {}, name)));
      }
      shard.wakeAnew();
    }
    nudgeDeliveries();
    node_.network().announce();
  });
}

void Cluster::expelled(Error why) { node_.fail(std::move(why)); }

}  // namespace perdure::detail
