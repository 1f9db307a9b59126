// A snapshot holds every message, and is encoded while the broker pauses. Neighbours have most of
// their fields in common, so a row is a mask of the fields that differ and then the differences.
#include <array>
#include <protozero/exception.hpp>
#include <protozero/varint.hpp>

#include "perdure/queue/detail/backlog.hpp"

namespace perdure::queue::detail {
namespace {

template <std::size_t Width>
using Row = std::array<std::uint64_t, Width>;

/// The first field is an id, which is expected to rise by one.
template <std::size_t Width>
class RowWriter {
 public:
  explicit RowWriter(std::vector<std::byte>& out) : out_(out) {}

  void write(const Row<Width>& row) {
    ++previous_[0];
    std::uint64_t mask = 0;
    for (std::size_t i = 0; i < Width; ++i) mask |= std::uint64_t{row[i] != previous_[i]} << i;
    put(mask);
    for (std::size_t i = 0; mask != 0; ++i, mask >>= 1U) {
      if (mask & 1U) put(protozero::encode_zigzag64(std::int64_t(row[i] - previous_[i])));
    }
    previous_ = row;
  }

 private:
  void put(std::uint64_t value) {
    std::array<char, protozero::max_varint_length> bytes{};
    const int size = protozero::add_varint_to_buffer(bytes.data(), value);
    for (int i = 0; i < size; ++i) out_.push_back(static_cast<std::byte>(bytes[i]));
  }

  std::vector<std::byte>& out_;
  Row<Width> previous_{};
};

/// Stops with false at the first row that is cut off, out of order or refused by `take`.
template <std::size_t Width, class Take>
bool readRows(const std::vector<std::byte>& bytes, Take take) {
  const auto* next = reinterpret_cast<const char*>(bytes.data());
  const auto* const end = next + bytes.size();
  Row<Width> row{};
  try {
    while (next != end) {
      const auto previousId = row[0]++;
      auto mask = protozero::decode_varint(&next, end);
      for (std::size_t i = 0; i < Width && mask != 0; ++i, mask >>= 1U) {
        if (mask & 1U) row[i] += protozero::decode_zigzag64(protozero::decode_varint(&next, end));
      }
      if (mask != 0 || row[0] <= previousId || !take(row)) return false;
    }
  } catch (const protozero::exception&) {
    return false;
  }
  return true;
}

constexpr std::size_t jobWidth = 8;
constexpr std::size_t jobHistoryWidth = 10;

std::uint32_t low(std::uint64_t field) { return static_cast<std::uint32_t>(field); }

Row<jobWidth> rowOf(const QueuedJob& j) {
  return {j.id,    j.event,    j.keyHash,  j.size, std::uint64_t(j.state),
          j.queue, j.priority, j.timeToRun};
}

QueuedJob jobFrom(const Row<jobWidth>& r) {
  return QueuedJob{r[0], r[1], r[2], low(r[3]), JobState(r[4]), low(r[5]), low(r[6]), low(r[7])};
}

Row<jobHistoryWidth> rowOf(const JobHistory& c) {
  return {c.id,       c.mark,     c.leases,  c.attempts, c.delaySeconds,
          c.timeouts, c.releases, c.burials, c.requeues, c.tied ? 1U : 0U};
}

JobHistory jobHistoryFrom(const Row<jobHistoryWidth>& r) {
  return {r[0],      r[1],      low(r[2]), low(r[3]), low(r[4]),
          low(r[5]), low(r[6]), low(r[7]), low(r[8]), r[9] != 0};
}

template <std::size_t Width, class T>
std::vector<std::byte> pack(const SortedChunks<T>& values) {
  std::vector<std::byte> bytes;
  RowWriter<Width> writer(bytes);
  values.forEachFrom(0, [&](const T& value) {
    writer.write(rowOf(value));
    return true;
  });
  return bytes;
}

}  // namespace

BacklogImage Backlog::image() const {
  auditAll();
  BacklogImage image{.nextId = nextId_,
                     .deaths = deaths_,
                     .history = history_,
                     .producers = producers_,
                     .jobs = pack<jobWidth>(jobs_),
                     .careers = pack<jobHistoryWidth>(jobHistories_),
                     .latest = latest_,
                     .wallAhead = wallAhead_};
  for (const auto& queue : queues_) image.queues.push_back(queue.name);
  return image;
}

Result<Backlog> Backlog::fromImage(BacklogImage image) {
  Backlog backlog;
  backlog.nextId_ = image.nextId;
  backlog.deaths_ = image.deaths;
  backlog.latest_ = image.latest;
  backlog.wallAhead_ = image.wallAhead;
  backlog.history_ = std::move(image.history);
  backlog.loadedAt_ = backlog.history_.end();
  for (const HistorySegment& segment : backlog.history_.eras) backlog.liveBytes_ += segment.live;
  backlog.producers_ = std::move(image.producers);
  for (const auto& name : image.queues) {
    const auto slot = static_cast<std::uint32_t>(backlog.queues_.size());
    backlog.queues_.emplace_back().name = name;
    if (name.empty()) {
      backlog.freeSlots_.push_back(slot);
    } else {
      backlog.names_[name] = slot;
    }
  }
  const auto takeJobHistory = [&](const Row<jobHistoryWidth>& row) {
    backlog.jobHistories_.insert(jobHistoryFrom(row));
    return true;
  };
  const auto takeJob = [&](const Row<jobWidth>& row) {
    const auto read = jobFrom(row);
    const auto& eras = backlog.history_.eras;
    if (read.id >= image.nextId || read.state > JobState::Dead ||
        read.queue >= image.queues.size() || eras.empty() || read.event > eras.back().lastEvent) {
      return false;
    }
    auto& job = backlog.jobs_.insert(read);
    backlog.add(job);
    backlog.enter(job, job.state);
    return true;
  };
  if (!readRows<jobHistoryWidth>(image.careers, takeJobHistory) ||
      !readRows<jobWidth>(image.jobs, takeJob)) {
    return fail(ErrorCode::Corrupt, "the table of messages in a queue's snapshot is malformed");
  }
  return backlog;
}

}  // namespace perdure::queue::detail
