#include "cluster/membership/job_record.hpp"

#include "cluster/job/numbered_keys.hpp"
#include "cluster/launch.hpp"
#include "cluster/wire.hpp"
#include "core/fail.hpp"
#include "core/time.hpp"

namespace rondo {
namespace {

std::string listing_key(std::size_t number) { return fmt::format("rondo/jobs/{}", number); }

std::string bytes_of_view(const JobView& view) {
  std::string bytes;
  WireWriter writer(bytes);
  writer.put_list(view.members);
  writer.put(view.newcomers);
  writer.put(view.founders);
  writer.put_list(view.admitted);
  writer.put(view.losses.size());
  for (const LostProcess& loss : view.losses) {
    writer.put(loss.id);
    writer.put_text(loss.account);
  }
  if (!view.ending) return bytes;
  writer.put_status(view.ending->status);
  writer.put(view.ending->has_started);
  return bytes;
}

JobView view_from(std::uint64_t number, std::string_view bytes) {
  WireReader reader(bytes);
  JobView view{number, reader.take_list<ProcessId>(), reader.take<std::size_t>(),
               reader.take<std::size_t>(), reader.take_list<ProcessId>()};
  for (auto left = reader.take<std::size_t>(); left > 0; --left)
    view.losses.push_back({reader.take<ProcessId>(), std::string(reader.take_text())});
  if (!reader.rest().empty()) view.ending = {reader.take_status(), reader.take<bool>()};
  return view;
}

}  // namespace

std::optional<JobRecord> JobRecord::find(const std::shared_ptr<Store>& store) {
  const std::size_t count = count_keys(*store, listing_key);
  if (count == 0) return std::nullopt;
  const std::string listing = store->get(listing_key(count - 1), Duration::zero()).value_or("");
  const std::size_t space = std::min(listing.find(' '), listing.size());
  if (listing.substr(space) != ' ' + build_name()) {
    fail(Code::failed_precondition, "the job is Rondo{}, but this is Rondo {}; use the same build",
         listing.substr(space), build_name());
  }
  return JobRecord(store, listing.substr(0, space));
}

void JobRecord::publish(const JobView& first) const {
  propose(first);
  const std::string listing = name_ + ' ' + build_name();
  for (std::size_t number = count_keys(*store_, listing_key);; ++number) {
    store_->set(listing_key(number), listing);
    if (peek(listing_key(number)) == listing) return;
  }
}

std::string JobRecord::share_options(const std::string& own) const {
  const std::string key = fmt::format("rondo/{}/options", name_);
  store_->set(key, own);
  return peek(key).value_or(own);
}

std::string JobRecord::prefix_of(std::uint64_t view) const {
  return fmt::format("rondo/{}/view/{}/", name_, view);
}

std::string JobRecord::key_of(ProcessId id, const char* what) const {
  return fmt::format("rondo/{}/process/{}/{}", name_, id, what);
}

std::optional<std::string> JobRecord::peek(const std::string& key) const {
  return store_->get(key, Duration::zero());
}

std::optional<JobView> JobRecord::view(std::uint64_t number) const {
  const std::optional<std::string> bytes = peek(prefix_of(number) + "members");
  return bytes ? std::optional(view_from(number, *bytes)) : std::nullopt;
}

JobView JobRecord::propose(const JobView& proposal) const {
  store_->set(prefix_of(proposal.number) + "members", bytes_of_view(proposal));
  std::optional<JobView> decided = view(proposal.number);
  if (!decided) fail(Code::unavailable, "the job's store has lost a key that was just set");
  return *std::move(decided);
}

void JobRecord::begin_change(std::uint64_t view) const {
  store_->set(prefix_of(view) + "changes", "y");
}

bool JobRecord::is_changing(std::uint64_t view) const {
  return peek(prefix_of(view) + "changes").has_value();
}

void JobRecord::put_report(std::uint64_t view, ProcessId id,
                           const std::vector<ProcessId>& unheard) const {
  std::string bytes;
  WireWriter(bytes).put_list(unheard);
  store_->set(fmt::format("{}report/{}", prefix_of(view), id), bytes);
}

std::optional<std::vector<ProcessId>> JobRecord::report(std::uint64_t view, ProcessId id) const {
  const std::optional<std::string> bytes = peek(fmt::format("{}report/{}", prefix_of(view), id));
  return bytes ? std::optional(WireReader(*bytes).take_list<ProcessId>()) : std::nullopt;
}

void JobRecord::note_gone(ProcessId id, const std::string& how) const {
  store_->set(key_of(id, "gone"), how);
}

std::optional<std::string> JobRecord::gone(ProcessId id) const { return peek(key_of(id, "gone")); }

ProcessId JobRecord::claim_id(const JobView& view, const std::string& claimant) const {
  for (auto id = static_cast<ProcessId>(view.founders);; ++id) {
    if (!peek(key_of(id, "claim"))) store_->set(key_of(id, "claim"), claimant);
    if (peek(key_of(id, "claim")) == claimant) return id;
  }
}

void JobRecord::note_ready(ProcessId id) const { store_->set(key_of(id, "ready"), "y"); }

bool JobRecord::is_ready(ProcessId id) const { return peek(key_of(id, "ready")).has_value(); }

std::vector<ProcessId> JobRecord::applicants(const JobView& view) const {
  std::vector<ProcessId> found;
  for (auto id = static_cast<ProcessId>(view.founders);; ++id) {
    if (std::ranges::count(view.admitted, id) > 0) continue;
    if (!peek(key_of(id, "claim"))) return found;
    if (!gone(id)) found.push_back(id);
  }
}

}  // namespace rondo
