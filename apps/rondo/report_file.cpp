#include "report_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "job.hpp"
#include "output.hpp"

namespace rondo::command {
namespace {

template <class Number>
Number checked_report_call(Number result) {
  if (result >= 0) return result;
  throw Error(Code::resource_exhausted,
              "cannot pass the job's result on: " + std::generic_category().message(errno));
}

bool is_sealed(int descriptor) {
  return (checked_report_call(fcntl(descriptor, F_GET_SEALS)) & F_SEAL_WRITE) != 0;
}

}  // namespace

ReportFile::ReportFile()
    : descriptor_(
          checked_report_call(memfd_create("rondo-report", MFD_CLOEXEC | MFD_ALLOW_SEALING))) {}

ReportFile::~ReportFile() { close(descriptor_); }

bool ReportFile::print_if_sealed() const {
  if (!is_sealed(descriptor_)) return false;
  std::array<char, std::size_t{1} << 16> block{};
  off_t done = 0;
  while (const ssize_t count =
             checked_report_call(pread(descriptor_, block.data(), block.size(), done))) {
    print_text({block.data(), static_cast<std::size_t>(count)});
    done += count;
  }
  return true;
}

void ReportFile::fill(int descriptor, const std::function<void()>& print) {
  std::fflush(stdout);
  const int own_output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
  checked_report_call(dup2(descriptor, STDOUT_FILENO));
  const Status printed = status_of(print);
  dup2(own_output, STDOUT_FILENO);
  close(own_output);
  if (!printed.ok()) throw Error(printed);
  checked_report_call(fcntl(descriptor, F_ADD_SEALS, F_SEAL_WRITE));
}

}  // namespace rondo::command
