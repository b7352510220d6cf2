// MPI itself, of which a process has one: starting and ending it, and its errors.
#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "cluster/network.hpp"
#include "core/spin_lock.hpp"

namespace rondo::mpi {

/// Held for every call to MPI, from when `start` has returned.
SpinLock& calls();

/// Starts MPI unless the host has, and then ends it as the process exits. False if this MPI cannot
/// join the launcher.
[[nodiscard]] bool start(const MpiModule::Request& request);
/// Whether MPI has been finalised since `start`.
bool has_ended() noexcept;
/// Throws if MPI has been finalised. The caller holds the lock.
void check_running();
/// A peer is lost. MPI is then left as it is at exit, which makes the launcher end the job.
void never_end() noexcept;
/// For the memory of a request that was given up. MPI_Cancel releases no buffer: a stalled peer
/// that wakes may read or write it at any later time. The caller holds the lock.
void keep_for_ever(std::shared_ptr<void> memory);

/// Another process has not started its runtime within `seconds`.
[[noreturn]] void fail_as_late(double seconds);
[[noreturn]] void fail(Code code, const std::string& message);
void check(int result, const char* what);

}  // namespace rondo::mpi
