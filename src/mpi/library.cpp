#include "mpi/library.hpp"

#include <mpi.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <future>
#include <memory>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "actor/own_threads.hpp"

namespace rondo::mpi {
namespace {

using Seconds = std::chrono::duration<double>;

// What MPI may need to start or to end when no process is late.
constexpr Seconds own_time{2};
// How long a process that exits with a failure waits to see whether all do.
constexpr Seconds time_to_fail_together{2};

#ifdef OPEN_MPI
// Under any other launcher it would start a job of its own, or abort.
constexpr bool needs_pmix = true;
#else
constexpr bool needs_pmix = false;
#endif

// Every caller gives a function that does the same.
std::atomic<MpiModule::Fail> fail_in_core = nullptr;
std::atomic<pid_t> user = 0;
std::atomic<bool> may_end = true;
std::atomic<bool> is_finalised = false;

// MPI_Init and MPI_Finalize have no time limit, and one thread must make both calls. So a thread of
// Rondo's does, and can be left behind.
struct MainThread {
  std::promise<int> started;
  std::promise<void> asked_to_end;
  std::promise<void> ended;
  std::future<void> end = ended.get_future();
  std::atomic<double> patience = 0;

  void run() {
    int level = 0;
    // Rondo's own calls take turns. A host that makes any starts MPI itself.
    started.set_value(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level));
    asked_to_end.get_future().wait();
    MPI_Finalize();
    ended.set_value();
  }
};
// Null unless Rondo has started MPI. It is never freed, since its thread may outlast `exit`.
std::atomic<MainThread*> main_thread = nullptr;

// The launcher ends the job at the first failed exit, which would cut off the process that is to
// print a failure that all share. The caller holds the lock.
bool do_all_fail() {
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  std::vector<MPI_Request> requests;
  for (int peer = 0; peer < size; ++peer) {
    MPI_Irecv(nullptr, 0, MPI_BYTE, peer, 0, MPI_COMM_WORLD,
              &requests.emplace_back(MPI_REQUEST_NULL));
    MPI_Isend(nullptr, 0, MPI_BYTE, peer, 0, MPI_COMM_WORLD,
              &requests.emplace_back(MPI_REQUEST_NULL));
  }
  const auto limit = std::chrono::steady_clock::now() + time_to_fail_together;
  int is_done = 0;
  while (MPI_Testall(2 * size, requests.data(), &is_done, MPI_STATUSES_IGNORE) == MPI_SUCCESS &&
         is_done == 0 && std::chrono::steady_clock::now() < limit)
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  return is_done != 0;
}

// A process that exits with MPI still running makes the launcher end the job, with its status.
void end_at_exit(int status, void* /*argument*/) {
  // A forked child shares its parent's connections.
  if (getpid() != user || !may_end) return;
  std::fflush(nullptr);
  {
    const std::lock_guard lock(calls());
    if (is_finalised.exchange(true) || (status != 0 && !do_all_fail())) return;
  }
  MainThread& thread = *main_thread;
  thread.asked_to_end.set_value();
  thread.end.wait_for(Seconds(thread.patience.load()) + own_time);
}

void start_own(double seconds) {
  // Open MPI's MPI_Finalize otherwise waits for every process, and giving up on that would make
  // the launcher kill one that still has work of its own to do.
  // NOLINTNEXTLINE(concurrency-mt-unsafe): MPI_Init changes the environment too
  setenv("OMPI_MCA_async_mpi_finalize", "1", 0);
  auto thread = std::make_unique<MainThread>();
  std::future<int> started = thread->started.get_future();
  try {
    // The threads that MPI starts inherit from this one.
    const StartingOwnThreads starting("rondo/mpi");
    std::thread(&MainThread::run, thread.get()).detach();
  } catch (const std::system_error& error) {
    fail(Code::resource_exhausted, std::string("a thread for MPI cannot start: ") + error.what());
  }
  main_thread = thread.release();
  may_end = false;
  if (started.wait_for(Seconds(seconds) + own_time) != std::future_status::ready)
    fail_as_late(seconds);
  check(started.get(), "MPI_Init_thread");
  may_end = true;
  on_exit(end_at_exit, nullptr);
}

// MPI_Finalize first deletes the attributes of MPI_COMM_SELF. Asking MPI would slow each poll.
void listen_for_end() {
  static int key = MPI_KEYVAL_INVALID;
  if (key != MPI_KEYVAL_INVALID) return;
  const auto on_end = [](MPI_Comm, int, void*, void*) {
    is_finalised = true;
    return MPI_SUCCESS;
  };
  check(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_end, &key, nullptr),
        "MPI_Comm_create_keyval");
  check(MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr), "MPI_Comm_set_attr");
}

void check_thread_level() {
  const bool is_ours = main_thread != nullptr;
  int level = MPI_THREAD_SINGLE;
  check(MPI_Query_thread(&level), "MPI_Query_thread");
  if (level >= (is_ours ? MPI_THREAD_SERIALIZED : MPI_THREAD_MULTIPLE)) return;
  fail(Code::failed_precondition,
       is_ours ? "this MPI does not support threads"
               : "Rondo calls MPI from threads of its own, beside the host's; start MPI with "
                 "MPI_Init_thread and MPI_THREAD_MULTIPLE");
}

}  // namespace

SpinLock& calls() {
  static SpinLock mutex;
  return mutex;
}

bool start(const MpiModule::Request& request) {
  fail_in_core = request.fail;
  if (pid_t first = 0; !user.compare_exchange_strong(first, getpid()) && first != getpid()) {
    fail(Code::failed_precondition,
         "a forked child cannot use its parent's MPI; give its runtime is_alone");
  }
  static std::mutex starting;
  const std::lock_guard one_at_a_time(starting);
  if (!may_end) fail(Code::unavailable, "a process was lost earlier; start the job again");
  int is_over = 0;
  int has_started = 0;
  MPI_Finalized(&is_over);
  MPI_Initialized(&has_started);
  if (is_over != 0 || is_finalised) {
    fail(Code::failed_precondition,
         "MPI has been finalised; set is_alone for a runtime of this process only");
  }
  if (has_started != 0 && main_thread == nullptr && request.communicator == nullptr) {
    fail(Code::failed_precondition,
         "the host has started MPI, so say which processes the runtime spans: give it a "
         "communicator (in C++, with mpi::on), or set is_alone to keep it to this process");
  }
  if (has_started == 0) {
    if (needs_pmix && request.communicator == nullptr && !request.has_pmix) return false;
    start_own(request.seconds);
  }
  if (MainThread* const thread = main_thread) thread->patience = request.seconds;
  const std::lock_guard lock(calls());
  listen_for_end();
  check_thread_level();
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  return static_cast<std::size_t>(size) >= request.least_processes;
}

bool has_ended() noexcept { return is_finalised; }

void check_running() {
  if (has_ended()) fail(Code::unavailable, "MPI was finalised before the runtime ended");
}

void never_end() noexcept { may_end = false; }

void keep_for_ever(std::shared_ptr<void> memory) {
  static auto* const kept = std::make_unique<std::vector<std::shared_ptr<void>>>().release();
  kept->push_back(std::move(memory));
}

void fail_as_late(double seconds) {
  std::array<char, 32> number{};
  std::snprintf(number.data(), number.size(), "%g", seconds);
  fail(Code::unavailable,
       std::string("another process has not started its runtime after ") + number.data() +
           " s; if it is only slow, raise --peer-timeout (in C++, peer_timeout)");
}

void fail(Code code, const std::string& message) {
  fail_in_core.load()(code, message.c_str());
  std::terminate();
}

void check(int result, const char* what) {
  if (result == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(result, text.data(), &length);
  fail(Code::unavailable, std::string(what) + ": " + text.data());
}

}  // namespace rondo::mpi
