#include "core/failure_log.hpp"

#include <pthread.h>

#include <algorithm>
#include <boost/intrusive/list.hpp>
#include <mutex>
#include <optional>
#include <vector>

#include "core/failure.hpp"
#include "core/waiter.hpp"

namespace rondo {
namespace {

using Reading = detail::Failure::Reading;

struct Watch : boost::intrusive::list_base_hook<> {
  Watch(Status failure, std::shared_ptr<FailureLog::Outlet> log) noexcept
      : status(std::move(failure)), outlet(std::move(log)) {}
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  Status status;
  std::shared_ptr<FailureLog::Outlet> outlet;
  /// What a child has inherited is its parent's to log.
  std::size_t forks = fork_count();
};

}  // namespace

struct FailureLog::Outlet {
  Outlet(const Logger& log, const detail::Waiter* owner) : waiter(owner), logger(log) {}

  /// The caller holds `writing`.
  void write(const Status& status) const noexcept try {
    logger->write(LogLevel::warning, "a failure that nobody read: {}: {}", name_of(status.code()),
                  status.message());
  } catch (...) {
    // A message for which there is no memory is ignored.
  }

  const detail::Waiter* const waiter;
  /// Oldest first. The registry's mutex guards it.
  boost::intrusive::list<Watch> watches;
  /// Guards `logger`, and is taken before the registry's mutex.
  std::mutex writing;
  /// Empty once closed.
  std::optional<Logger> logger;
};

namespace {

using Outlet = FailureLog::Outlet;

// The registry is never destroyed, since futures may go while the process exits.
struct OutletRegistry {
  static OutletRegistry& get() {
    static OutletRegistry& registry = *new OutletRegistry;
    return registry;
  }

  OutletRegistry() {
    pthread_atfork([] { get().mutex.lock(); }, [] { get().mutex.unlock(); },
                   [] {
                     get().open.clear();
                     get().mutex.unlock();
                   });
  }

  [[nodiscard]] const std::shared_ptr<Outlet>& outlet_for(const detail::Waiter* waiter) const {
    const auto own = std::ranges::find(open, waiter, &Outlet::waiter);
    if (own != open.end()) return *own;
    return open.empty() ? standard_error : open.back();
  }

  const std::shared_ptr<Outlet> standard_error =
      std::make_shared<Outlet>(Logger({}, LogLevel::warning), nullptr);
  /// No host's code runs under it.
  std::mutex mutex;
  std::vector<std::shared_ptr<Outlet>> open;
};

bool claim_if_unread(detail::Failure& failure) noexcept {
  Reading unread = Reading::unread;
  return failure.reading.compare_exchange_strong(unread, Reading::read);
}

Watch::~Watch() {
  detail::Failure& failure = *detail::Failure::behind(status);
  std::unique_lock writing(outlet->writing, std::defer_lock);
  if (failure.reading == Reading::unread && forks == fork_count()) writing.lock();
  std::unique_lock lock(OutletRegistry::get().mutex);
  outlet->watches.erase(outlet->watches.iterator_to(*this));
  // A future that has failed meanwhile has a watch of its own.
  const bool is_due =
      writing && outlet->logger && failure.watch.expired() && claim_if_unread(failure);
  lock.unlock();
  if (is_due) outlet->write(status);
}

}  // namespace

FailureLog::FailureLog(const Logger& logger, const detail::Waiter* waiter)
    : outlet_(std::make_shared<Outlet>(logger, waiter)) {
  OutletRegistry& registry = OutletRegistry::get();
  const std::lock_guard lock(registry.mutex);
  registry.open.push_back(outlet_);
}

void FailureLog::close() noexcept {
  OutletRegistry& registry = OutletRegistry::get();
  const std::lock_guard writing(outlet_->writing);
  std::vector<Status> unread;
  std::unique_lock lock(registry.mutex);
  if (std::erase(registry.open, outlet_) == 0) return;
  for (const Watch& watch : outlet_->watches) {
    if (claim_if_unread(*detail::Failure::behind(watch.status))) unread.push_back(watch.status);
  }
  lock.unlock();
  for (const Status& status : unread) outlet_->write(status);
  outlet_->logger.reset();
}

std::shared_ptr<void> watch_failure(const Status& status, const detail::Waiter* waiter) noexcept {
  detail::Failure* const failure = detail::Failure::behind(status).get();
  if (failure == nullptr || status.ok() || status.code() == Code::cancelled) return nullptr;
  OutletRegistry& registry = OutletRegistry::get();
  const std::lock_guard lock(registry.mutex);
  Reading reading = Reading::read_by_callback;
  failure->reading.compare_exchange_strong(reading, Reading::unread);
  if (reading == Reading::read) return nullptr;
  if (std::shared_ptr<void> known = failure->watch.lock()) return known;
  auto watch = std::make_shared<Watch>(status, registry.outlet_for(waiter));
  watch->outlet->watches.push_back(*watch);
  failure->watch = watch;
  return watch;
}

void note_read(const Status& status) noexcept {
  if (const auto& failure = detail::Failure::behind(status)) failure->reading = Reading::read;
}

void note_read_by_callback(const Status& status) noexcept {
  Reading unread = Reading::unread;
  if (const auto& failure = detail::Failure::behind(status))
    failure->reading.compare_exchange_strong(unread, Reading::read_by_callback);
}

}  // namespace rondo
