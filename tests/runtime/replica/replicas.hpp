// What the tests of replicas share. Catch2's checks are for one thread, so a replica throws
// instead.
#pragma once

#include <source_location>
#include <string>
#include <vector>

#include "rondo/replica.hpp"
#include "runtime/partners.hpp"

namespace rondo::test {

using Numbers = std::vector<std::int64_t>;

inline void expect(bool holds, std::source_location where = std::source_location::current()) {
  if (!holds)
    throw Error(Code::internal, "the check on line " + std::to_string(where.line()) + " failed");
}

/// Different for every rank and place.
inline Numbers numbers(std::size_t rank, std::size_t count, std::size_t first = 0) {
  Numbers made;
  for (std::size_t place = first; place < first + count; ++place)
    made.push_back(static_cast<std::int64_t>((rank + 1) * 100'000 + place * (rank + 2)));
  return made;
}

inline Numbers summed(std::size_t ranks, std::size_t count, std::size_t first = 0) {
  Numbers sums(count);
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    const Numbers own = numbers(rank, count, first);
    for (std::size_t place = 0; place < count; ++place) sums[place] += own[place];
  }
  return sums;
}

inline void check_replicas(Runtime& runtime, std::function<void(Replica&)> body) {
  check_error(runtime.replicate(runtime.devices(), std::move(body)).wait(), Code::ok);
}

/// What `call` settles with on each rank.
inline std::vector<Status> outcomes(Runtime& runtime, const std::function<Status(Replica&)>& call) {
  std::vector<Status> all(runtime.devices().size());
  check_replicas(runtime, [&](Replica& self) { all[self.rank()] = call(self); });
  return all;
}

inline void check_all(const std::vector<Status>& all, Code code,
                      std::initializer_list<std::string_view> words) {
  for (const Status& status : all) check_error(status, code, words);
}

}  // namespace rondo::test
