#include "core/failure_log.hpp"

#include <optional>
#include <random>
#include <string>
#include <vector>

#include "core/fail.hpp"
#include "core/waiter.hpp"
#include "support/catch.hpp"

namespace rondo {
namespace {

struct Journal {
  struct Sleeper final : detail::Waiter {
    void wait(detail::FutureCore& future) override { sleep_until_ready(future); }
  };

  [[nodiscard]] Future<void> failed(Status status) const {
    return failed_future<void>(std::move(status), waiter);
  }

  std::vector<std::string> lines;
  std::shared_ptr<detail::Waiter> waiter = std::make_shared<Sleeper>();
  FailureLog log{Logger([this](LogLevel, std::string_view line) { lines.emplace_back(line); },
                        LogLevel::warning),
                 *waiter};
};

Future<void> passed_on(Future<void> future) { co_await future; }

Future<void> handled(Future<void> future) {
  try {
    co_await future;
  } catch (const Error&) {
    // It is ignored on purpose.
  }
}

TEST_CASE("a failure goes to its own log when its last future does, unless it was read") {
  Journal own;
  const Journal newer;
  std::optional future = own.failed({Code::not_found, "no such row"});
  std::optional copy = future;
  CHECK((future->ready() && future->wait_for(std::chrono::seconds(1))));
  future.reset();
  CHECK(own.lines.empty());
  copy.reset();
  CHECK(own.lines ==
        std::vector<std::string>{"a failure that nobody read: not_found: no such row"});

  own.lines.clear();
  std::ignore = own.failed({Code::not_found, "waited for"}).wait();
  std::ignore = own.failed({Code::cancelled, "as asked"});
  std::ignore = handled(own.failed({Code::not_found, "caught"}));
  const auto seen = own.failed({Code::not_found, "seen by a callback"});
  seen.on_ready([&] { std::ignore = seen.wait(); });
  own.log.close();
  CHECK(own.lines.empty());
  CHECK(newer.lines.empty());
}

TEST_CASE("a log that closes tells of the failures that are still held, and is then left alone") {
  const Journal other;
  Journal journal;
  std::optional held = journal.failed({Code::internal, "held"});
  journal.log.close();
  CHECK(journal.lines.size() == 1);
  held.reset();
  std::ignore = journal.failed({Code::internal, "late"});
  CHECK(journal.lines.size() == 1);
  REQUIRE(other.lines.size() == 1);
  CHECK(other.lines[0].ends_with("late"));
}

TEST_CASE("a join gives only its first failure, so the others are logged") {
  Journal journal;
  const Status first(Code::internal, "first");
  std::ignore = when_all(journal.failed(first), journal.failed(with_context("again", first)),
                         journal.failed({Code::internal, "second"}))
                    .wait();
  REQUIRE(journal.lines.size() == 1);
  CHECK(journal.lines[0].ends_with("second"));
}

TEST_CASE("however a failure is passed on, it is logged once if no future of it is read") {
  for (unsigned seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    Journal journal;
    Promise<void> promise({}, journal.waiter);
    std::vector<Future<void>> futures{promise.future()};
    const auto links_before_failure = random() % 7;
    for (unsigned link = 0; link < 7; ++link) {
      if (link == links_before_failure) promise.set_error({Code::out_of_range, "too far"});
      const Future<void> source = futures[random() % futures.size()];
      const auto kind = random() % 3;
      futures.push_back(kind == 0   ? source.then([] {})
                        : kind == 1 ? when_all(futures.back(), source)
                                    : passed_on(source));
    }
    bool is_read = false;
    while (!futures.empty()) {
      REQUIRE(journal.lines.empty());
      std::swap(futures[random() % futures.size()], futures.back());
      if (random() % 10 == 0) is_read = !futures.back().wait().ok();
      futures.pop_back();
    }
    REQUIRE(journal.lines.size() == (is_read ? 0 : 1));
  }
}

}  // namespace
}  // namespace rondo
