#include "core/trigger.hpp"

#include <map>

#include "core/hash.hpp"
#include "core/waiter.hpp"

namespace rondo {
namespace {

// Relaxed: whoever uses a runtime has come after its start.
std::atomic<bool> spans_processes = false;

// By source: the site of the latest callback that this thread has made from it.
using Sites = std::map<std::pair<const char*, std::uint32_t>, std::uint64_t>;

// Null once the thread's locals are being destroyed.
Sites* latest_sites() noexcept {
  thread_local bool has_ended = false;
  struct Owner {
    Sites sites;
    ~Owner() { has_ended = true; }
  };
  thread_local Owner owner;
  return has_ended ? nullptr : &owner.sites;
}

}  // namespace

bool detail::has_other_processes() noexcept {
  return spans_processes.load(std::memory_order_relaxed);
}

detail::Trigger detail::trigger_from_here(const char* code, std::uint32_t line) noexcept {
  if (!detail::has_other_processes()) return {};
  const Locals& here = locals();
  Sites* const sites = here.waits_refused || here.parker != nullptr ? nullptr : latest_sites();
  if (sites == nullptr) return here.trigger;
  const auto [latest, is_new] = sites->try_emplace({code, line});
  latest->second = mix(is_new ? hash_text(code) : latest->second, line);
  return {.site = mix(here.trigger.site, latest->second)};
}

std::uint64_t detail::coroutine_site(const char* code, std::uint32_t line) noexcept {
  if (!has_other_processes()) return 0;
  Locals& here = locals();
  if (!here.waits_refused) return trigger_from_here(code, line).site;
  auto& [latest, count] = here.latest_coroutine;
  count = std::exchange(latest, code) == code ? count + 1 : 0;
  return mix(mix(here.trigger.site, line), count);
}

void count_callbacks_afresh() noexcept {
  spans_processes.store(true, std::memory_order_relaxed);
  if (Locals& here = locals(); here.waits_refused) {
    if (here.trigger.site != 0) here.trigger.site = 1;
  } else if (Sites* const sites = latest_sites()) {
    sites->clear();
  }
}

void note_throw_in_callback() noexcept {
  // With a site of 0 it is a thread of the pool, whose locals outlast what it is running.
  if (std::uint64_t& site = locals().trigger.site; site != 0) site = mix(site, 1);
}

std::uint64_t running_callback() noexcept {
  const Locals& here = locals();
  if (!here.waits_refused) return 0;
  return mix(here.trigger.run, here.trigger.site) | 1;
}

}  // namespace rondo
