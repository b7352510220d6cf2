#include "actor/own_threads.hpp"

#include <ctime>
#include <system_error>

#include "actor/cores.hpp"
#include "actor/stack.hpp"
#include "core/fail.hpp"

namespace rondo {

struct OwnThread::State {
  State(std::function<void()> code, std::size_t stack_bytes)
      : body(std::move(code)), stack(stack_bytes, "a thread", "lower `threads`") {
    cores.add(CoreSet::of_thread());
  }

  std::function<void()> body;
  /// TBB lists its sleeping threads by nodes on their stacks. In a forked child the C library would
  /// give stacks of its own making to new threads, and so ruin that list for the host.
  Stack stack;
  CoreSet cores = process_cores();
  pthread_t thread{};
};

OwnThread::OwnThread(const char* name, std::function<void()> body, std::size_t stack_bytes)
    : state_(std::make_unique<State>(std::move(body), stack_bytes)) {
  const auto run = [](void* state) noexcept -> void* {
    const State& self = *static_cast<State*>(state);
    self.cores.bind_this_thread();
    self.body();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, state_->stack.usable().data(), stack_bytes);
  const StartingOwnThreads starting(name);
  const int error = pthread_create(&state_->thread, &attributes, run, state_.get());
  pthread_attr_destroy(&attributes);
  if (error == 0) return;
  fail(Code::resource_exhausted,
       "the thread {} cannot start: {}; lower `threads`, or raise the limit on threads (ulimit -u, "
       "or the cgroup's pids.max)",
       name, std::generic_category().message(error));
}

OwnThread::~OwnThread() { pthread_join(state_->thread, nullptr); }

Duration OwnThread::processor_time() const noexcept {
  clockid_t clock{};
  timespec time{};
  if (pthread_getcpuclockid(state_->thread, &clock) == 0) clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace rondo
