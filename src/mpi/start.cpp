#include "mpi/start.hpp"

#include <thread>

#include "mpi/library.hpp"

namespace rondo::mpi {

template <class Post>
void Start::take_step(const char* what, const std::shared_ptr<void>& memory,
                      const Post& post) const {
  MPI_Request request = MPI_REQUEST_NULL;
  std::unique_lock lock(calls());
  check_running();
  check(post(&request), what);
  while (true) {
    int is_done = 0;
    check(MPI_Test(&request, &is_done, MPI_STATUS_IGNORE), what);
    if (is_done != 0) return;
    if (std::chrono::steady_clock::now() - began_ > std::chrono::duration<double>(seconds_)) {
      keep_for_ever(memory);
      never_end();
      fail_as_late(seconds_);
    }
    lock.unlock();
    std::this_thread::sleep_for(std::chrono::microseconds(50));
    lock.lock();
    check_running();
  }
}

Start::Start(MPI_Comm given, double seconds) : seconds_(seconds) {
  const auto own = std::make_shared<MPI_Comm>(MPI_COMM_NULL);
  take_step("MPI_Comm_idup", own,
            [&](MPI_Request* request) { return MPI_Comm_idup(given, own.get(), request); });
  communicator_ = *own;
  const std::lock_guard lock(calls());
  check(MPI_Comm_set_errhandler(communicator_, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
  MPI_Comm_rank(communicator_, &rank_);
  MPI_Comm_size(communicator_, &size_);
}

std::string Start::gather_bytes(std::string_view own) const {
  const auto all = std::make_shared<std::string>(own.size() * static_cast<std::size_t>(size_), ' ');
  all->replace(own.size() * process(), own.size(), own);
  take_step("MPI_Iallgather", all, [&](MPI_Request* request) {
    return MPI_Iallgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all->data(),
                          static_cast<int>(own.size()), MPI_BYTE, communicator_, request);
  });
  return *all;
}

}  // namespace rondo::mpi
