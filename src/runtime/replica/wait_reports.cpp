#include "runtime/replica/wait_reports.hpp"

#include <algorithm>
#include <utility>

#include "core/hash.hpp"

namespace rondo {
namespace {

enum class NoticeKind : std::uint8_t { report, retraction, verdict };

}  // namespace

std::optional<std::string> WaitReports::update(Blockage own, const Relayed& relayed) {
  std::string notice;
  WireWriter writer(notice);
  if (own.members.empty()) {
    own_blockage_.clear();
    if (reports_.erase(process_) == 0) return std::nullopt;
    writer.put(NoticeKind::retraction);
    return notice;
  }
  std::string blockage;
  WireWriter blockage_writer(blockage);
  blockage_writer.put(relayed.unvoted.size());
  for (const std::uint64_t name : relayed.unvoted) blockage_writer.put(name);
  own.write(blockage_writer);
  if (blockage != own_blockage_) ++own_number_;
  own_blockage_ = std::move(blockage);

  Report& report = reports_[process_];
  report.number = own_number_;
  std::map<std::size_t, std::uint64_t> numbers;
  for (const auto& [process, each] : reports_) numbers[process] = each.number;
  for (const auto& [process, name] : relayed.awaited) {
    const auto theirs = reports_.find(process);
    if (process != process_ && theirs != reports_.end() &&
        !std::ranges::binary_search(theirs->second.unvoted, name)) {
      numbers.erase(process);
    }
  }
  if (numbers == report.numbers_seen) return std::nullopt;
  report.numbers_seen = std::move(numbers);
  report.blockage = std::move(own);
  writer.put(NoticeKind::report);
  writer.put(report.numbers_seen.size());
  for (const auto& [process, number] : report.numbers_seen) {
    writer.put(process);
    writer.put(number);
  }
  return notice + own_blockage_;
}

std::optional<Deadlock> WaitReports::hear(std::size_t from, std::string_view notice) {
  WireReader reader(notice);
  const auto kind = reader.take<NoticeKind>();
  if (kind == NoticeKind::verdict) {
    if (!verdicts_.insert(hash_text(notice)).second) return std::nullopt;
    return Deadlock::read(reader);
  }
  forget(from);
  if (kind == NoticeKind::retraction) return std::nullopt;
  Report& report = reports_[from];
  for (auto count = reader.take<std::size_t>(); count > 0; --count) {
    const auto process = reader.take<std::size_t>();
    report.numbers_seen[process] = reader.take<std::uint64_t>();
  }
  report.number = report.numbers_seen[from];
  report.unvoted.resize(reader.take<std::size_t>());
  for (std::uint64_t& name : report.unvoted) name = reader.take<std::uint64_t>();
  report.blockage = Blockage::read(reader);
  return std::nullopt;
}

bool WaitReports::are_in_step(const std::vector<std::size_t>& processes) const {
  return std::ranges::all_of(processes, [&](std::size_t receiver) {
    const auto& seen = reports_.at(receiver).numbers_seen;
    return std::ranges::all_of(processes, [&](std::size_t sender) {
      const auto number = seen.find(sender);
      return number != seen.end() && number->second == reports_.at(sender).number;
    });
  });
}

std::optional<std::string> WaitReports::judge(Instant now, Duration settling) {
  const std::string earlier = std::exchange(suspicion_, {});
  if (!is_blocked()) return std::nullopt;
  std::map<std::size_t, const Blockage*> blockages;
  for (const auto& [process, report] : reports_) blockages[process] = &report.blockage;
  const Deadlock deadlock = find_deadlock(blockages);
  if (!std::ranges::binary_search(deadlock.processes, process_) || !are_in_step(deadlock.processes))
    return std::nullopt;
  WireWriter writer(suspicion_);
  writer.put(NoticeKind::verdict);
  deadlock.write(writer);
  if (suspicion_ != earlier) suspected_since_ = now;
  if (now - suspected_since_ < settling) return std::nullopt;
  return std::exchange(suspicion_, {});
}

}  // namespace rondo
