#include "cluster/shared_memory/exit_watch.hpp"

#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdint>
#include <fstream>
#include <string>
#include <utility>

#include "cluster/shared_memory/system_call.hpp"

namespace rondo {
namespace {

constexpr std::uint64_t timer_name = ~std::uint64_t{0};
constexpr std::string_view watching = "watch the other processes";

bool has_ended(pid_t id) {
  if (kill(id, 0) != 0) return errno == ESRCH;
  // As `id (name) state ...`.
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", id)), line, '\0');
  const std::size_t name_end = line.rfind(')');
  return name_end != std::string::npos && line.compare(name_end, 3, ") Z") == 0;
}

}  // namespace

ExitWatch::ExitWatch(bool may_use_pidfds)
    : may_use_pidfds_(may_use_pidfds),
      events_(check_system_call(epoll_create1(EPOLL_CLOEXEC), watching)) {}

void ExitWatch::add(std::size_t name, pid_t id) {
  Descriptor pidfd(may_use_pidfds_ ? static_cast<int>(syscall(SYS_pidfd_open, id, 0)) : -1);
  if (pidfd.is_open()) {
    epoll_event event{.events = EPOLLIN | EPOLLONESHOT, .data = {.u64 = name}};
    check_system_call(epoll_ctl(descriptor(), EPOLL_CTL_ADD, pidfd.number(), &event), watching);
    pidfds_.push_back(std::move(pidfd));
  } else if (has_ended(id)) {
    ended_.push_back(name);
  } else {
    if (!timer_.is_open()) start_timer();
    unwatched_.push_back({name, id});
  }
}

void ExitWatch::start_timer() {
  timer_ = Descriptor(
      check_system_call(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), watching));
  constexpr timespec period{.tv_sec = 0, .tv_nsec = 100'000'000};
  constexpr itimerspec times{.it_interval = period, .it_value = period};
  check_system_call(timerfd_settime(timer_.number(), 0, &times, nullptr), watching);
  epoll_event event{.events = EPOLLIN, .data = {.u64 = timer_name}};
  check_system_call(epoll_ctl(descriptor(), EPOLL_CTL_ADD, timer_.number(), &event), watching);
}

void ExitWatch::look() {
  for (epoll_event event{}; epoll_wait(descriptor(), &event, 1, 0) == 1;) {
    const std::uint64_t name = event.data.u64;
    if (name != timer_name) {
      ended_.push_back(name);
      continue;
    }
    std::uint64_t periods = 0;
    if (read(timer_.number(), &periods, sizeof periods) < 0) return;
    std::erase_if(unwatched_, [&](const Unwatched& each) {
      if (!has_ended(each.id)) return false;
      ended_.push_back(each.name);
      return true;
    });
  }
}

}  // namespace rondo
