#include "runtime/device/transfers.hpp"

#include <algorithm>

#include "gpu/copy.hpp"
#include "runtime/engine.hpp"

namespace rondo {
namespace {

void place_feed(Run& run, Index index, const Tensor& feed) {
  const Job& job = run.plan.jobs[index];
  Tensor& result = run.values[job.results.first];
  Gpu* const home = job.device->gpu();
  if (const std::optional<int> card = feed.card()) {
    if (home == nullptr || home->card() != *card)
      return move_to(home, run, index, run.engine.gpus().on_card(*card).admit(feed));
    result = home->admit(feed);
    return;
  }
  move_to(home, run, index, feed);
}

// A feed that has not come has not been read.
bool is_lent(const LateFeed& feed) {
  const Tensor* const tensor = feed.tensor();
  return tensor != nullptr && Buffer::is_borrowed(*tensor);
}

}  // namespace

void move_to(Gpu* to, Run& run, Index job, const Tensor& tensor) {
  Tensor& result = run.values[run.plan.jobs[job].results.first];
  // CPU devices share an address space, and a shared value is never written.
  if (to == nullptr && !tensor.card()) {
    result = tensor;
    return;
  }
  Arrival arrival = bring(tensor, to, run.plan.jobs[job].device->host_allocator());
  result = std::move(arrival.tensor);
  if (arrival.copy)
    run.segment_of(job).work = std::make_unique<Future<void>>(*std::move(arrival.copy));
}

void take_feed(Run& run, Index job) {
  const Index place = run.plan.jobs[job].detail;
  if (run.request().late_feeds.empty()) return place_feed(run, job, run.request().feeds[place]);
  const LateFeed& feed = run.request().late_feeds[place];
  // The first cause is passed on as it is, however long the chain.
  if (const Status status = feed.source ? feed.source->wait() : Status(); !status.ok())
    return run.fail(status);
  place_feed(run, job, *feed.tensor());
}

void fetch_from_gpu(Run& run, Index job) {
  const Job& fetch = run.plan.jobs[job];
  const Tensor& value = run.values.input(fetch, 0);
  const RunRequest& request = run.request();
  const bool stays = request.keeps_on_gpu && fetch.detail > request.body_host_outputs.value_or(0);
  if (stays &&
      (request.is_eager || request.body_host_outputs || Buffer::claim(value, Holder::host))) {
    run.values[fetch.results.first] = value;
  } else if (Gpu& home = *fetch.device->gpu();
             fetch.detail != 0 && !stays && value.bytes() <= home.all().tuning().inline_bytes) {
    const Tensor& result = run.values[fetch.results.first] =
        fetch.device->host_allocator().allocate(value.type());
    if (value.count() > 0) run.gpu_checks.copy_later(result, home.download(value));
  } else {
    move_to(stays ? &home : nullptr, run, job, value);
  }
}

// Whoever reads an eager value follows its stream. But the host may reuse what it has lent as soon
// as it has any of the results.
void drain(Run& run, Index job) {
  const Job& drain = run.plan.jobs[job];
  Gpu& home = *drain.device->gpu();
  if (drain.detail != 0 && run.request().is_eager && run.gpu_checks.defers() &&
      !run.gpu_checks.has_news() && !run.failed() &&
      std::ranges::none_of(run.request().late_feeds, is_lent)) {
    home.all().completions().check();
    return home.leave_running();
  }
  run.segment_of(job).work = std::make_unique<Future<void>>(home.drained());
}

}  // namespace rondo
