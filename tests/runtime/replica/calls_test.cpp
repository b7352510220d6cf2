#include <algorithm>
#include <array>
#include <random>

#include "runtime/replica/replicas.hpp"

namespace rondo::test {
namespace {

TEST_CASE("an all-reduce works on the caller's memory, in place or not") {
  const std::size_t ranks = GENERATE(1, 2, 5);
  const AlgorithmChoice algorithm = GENERATE(AlgorithmChoice::automatic, AlgorithmChoice::ring);
  Runtime runtime({.cpus = ranks});
  check_replicas(runtime, [&](Replica& self) {
    for (const std::size_t count : {0, 1, 3, 40'000}) {
      const Numbers input = numbers(self.rank(), count);
      Numbers data = input;
      Numbers output(count);
      const auto in_place = self.all_reduce("a", data, Reduce::sum, {.algorithm = algorithm});
      self.all_reduce("b", input, output, Reduce::sum, {.algorithm = algorithm}).get();
      in_place.get();
      expect(data == summed(ranks, count) && output == data &&
             input == numbers(self.rank(), count));
    }
  });
  check_nothing_is_left(runtime);
}

TEST_CASE("an all-reduce of many parts gives the bits of one over their concatenation") {
  std::mt19937 random(GENERATE(1U, 2U, 3U, 4U, 5U, 6U, 7U, 8U));
  const std::size_t ranks = 1 + random() % 4;
  const CallOptions options{.algorithm = static_cast<AlgorithmChoice>(random() % 3)};
  std::vector<std::size_t> sizes(random() % 9);
  for (std::size_t& size : sizes) size = random() % 3 == 0 ? 0 : random() % 9000;

  Runtime runtime({.cpus = ranks});
  check_replicas(runtime, [&](Replica& self) {
    std::vector<BF16> whole;
    std::vector<std::vector<BF16>> parts;
    for (const std::size_t size : sizes) {
      parts.emplace_back();
      for (const std::int64_t number : numbers(self.rank(), size, whole.size()))
        parts.back().emplace_back(static_cast<double>(number % 251) / 7);
      whole.insert(whole.end(), parts.back().begin(), parts.back().end());
    }
    self.all_reduce("whole", whole, Reduce::mean, options).get();
    self.all_reduce("parts", std::vector<View>(parts.begin(), parts.end()), Reduce::mean, options)
        .get();
    auto expected = whole.begin();
    for (const std::vector<BF16>& part : parts) {
      for (const BF16 element : part) expect(element.bits == expected++->bits);
    }
  });
}

TEST_CASE("each collective that moves data puts it where it belongs") {
  const std::size_t ranks = GENERATE(1, 3);
  const std::size_t part = GENERATE(2, 9'000);
  Runtime runtime({.cpus = ranks});
  check_replicas(runtime, [&](Replica& self) {
    const std::size_t rank = self.rank();
    const Numbers input = numbers(rank, ranks * part);
    const auto joined = [&](const auto& of_rank) {
      Numbers all;
      for (std::size_t each = 0; each < ranks; ++each)
        std::ranges::copy(of_rank(each), std::back_inserter(all));
      return all;
    };

    Numbers data = input;
    self.broadcast("key", data, ranks - 1).get();
    expect(data == numbers(ranks - 1, ranks * part));

    self.all_to_all("key", input, data).get();
    expect(data == joined([&](std::size_t from) { return numbers(from, part, rank * part); }));

    self.shift("key", input, data).get();
    expect(data == numbers((rank + ranks - 1) % ranks, ranks * part));
    self.shift("key", input, data, -1, false).get();
    expect(data == (rank + 1 < ranks ? numbers(rank + 1, ranks * part) : Numbers(ranks * part)));

    const auto own = std::span(data).subspan(rank * part, part);
    std::ranges::copy(numbers(rank, part), own.begin());
    self.all_gather("key", own, data).get();
    expect(data == joined([&](std::size_t from) { return numbers(from, part); }));

    const Numbers ragged = joined([](std::size_t from) { return numbers(from, from); });
    data.resize(ragged.size());
    self.all_gather("key", std::span(input).first(rank), data).get();
    expect(data == ragged);

    data.resize(part);
    self.reduce_scatter("key", input, data).get();
    expect(data == summed(ranks, part, rank * part));
  });
}

TEST_CASE("an all-to-all with lengths fills the start of its output, and counts rows") {
  Runtime runtime({.cpus = 2});
  check_replicas(runtime, [](Replica& self) {
    const Numbers input = numbers(self.rank(), 6);
    const Numbers lengths = self.rank() == 0 ? Numbers{0, 3} : Numbers{1, 2};
    Numbers output(12, -1);
    Numbers received(2);
    self.all_to_all("key", {input.data(), DType::i64, {3, 2}}, lengths, output, received).get();
    Numbers expected = numbers(0, self.rank() == 0 ? 0 : 6);
    std::ranges::copy(self.rank() == 0 ? numbers(1, 2) : numbers(1, 4, 2),
                      std::back_inserter(expected));
    expected.resize(12, -1);
    expect(output == expected && received == (self.rank() == 0 ? Numbers{0, 1} : Numbers{3, 2}));
  });
}

TEST_CASE("sends and receives go round a ring, and to oneself") {
  const std::size_t ranks = GENERATE(1, 4);
  const std::size_t count = GENERATE(0, 5, 50'000);
  Runtime runtime({.cpus = ranks});
  check_replicas(runtime, [&](Replica& self) {
    const std::size_t left = (self.rank() + ranks - 1) % ranks;
    for (std::size_t step = 0; step < 3; ++step) {
      const Numbers sent = numbers(self.rank(), count, step);
      Numbers got(count);
      when_all(self.send("ring", sent, (self.rank() + 1) % ranks), self.receive("ring", got, left))
          .get();
      expect(got == numbers(left, count, step));
    }
  });
  check_nothing_is_left(runtime);
}

TEST_CASE("calls in flight meet by key and group, whatever their order") {
  Runtime runtime({.cpus = 4});
  const std::array halves{Group("low", {cpu(0), cpu(1)}), Group("high", {cpu(3), cpu(2)})};
  check_replicas(runtime, [&](Replica& self) {
    std::vector<std::size_t> order{0, 1, 2, 3, 4, 5, 6, 7};
    std::shuffle(order.begin(), order.end(), std::mt19937(self.rank()));
    std::vector<Numbers> data(order.size());
    Numbers half = numbers(self.rank(), 2);
    std::vector calls{self.broadcast("0", half, 0, {.group = halves[self.rank() / 2]})};
    for (const std::size_t key : order) {
      data[key] = numbers(self.rank(), 3, key);
      calls.push_back(self.all_reduce(std::to_string(key), data[key]));
    }
    when_all(calls).get();
    for (const std::size_t key : order) expect(data[key] == summed(4, 3, key));
    expect(half == numbers(self.rank() < 2 ? 0 : 3, 2));
  });
}

Future<void> reduce_twice(Replica& self, Numbers& first, Numbers& second) {
  co_await self.all_reduce("first", first);
  co_await self.all_reduce("second", second);
}

TEST_CASE("a callback or a coroutine makes the next call") {
  Runtime runtime({.cpus = 3});
  check_replicas(runtime, [](Replica& self) {
    for (std::size_t step = 0; step < 200; ++step) {
      Numbers first = numbers(self.rank(), 2, step);
      Numbers second = numbers(self.rank(), 3, step);
      if (self.rank() == 0) {
        reduce_twice(self, first, second).get();
      } else {
        self.all_reduce("first", first)
            .then([&] { return self.all_reduce("second", second); })
            .get();
      }
      expect(first == summed(3, 2, step) && second == summed(3, 3, step));
    }
  });
}

TEST_CASE("a mistake in one member's call reaches all, and the next call is right") {
  Runtime runtime({.cpus = 2});
  const auto with_rank_one = [&](const std::function<Future<void>(Replica&, Numbers&)>& mistake) {
    return outcomes(runtime, [&](Replica& self) {
      Numbers data = numbers(self.rank(), 4);
      Status status =
          (self.rank() == 1 ? mistake(self, data) : self.all_reduce("key", data)).wait();
      expect(data == numbers(self.rank(), 4));
      self.all_reduce("key", data).get();
      expect(data == summed(2, 4));
      return status;
    });
  };
  const auto refused = [&](std::string_view words, const auto& mistake) {
    check_all(with_rank_one(mistake), Code::invalid_argument, {"key \"key\"", words});
  };
  refused("cpu:0 gives i64[4], cpu:1 gives i64[3]", [](Replica& self, Numbers& data) {
    return self.all_reduce("key", std::span(data).first(3));
  });
  refused("cpu:1 gives f64[4]", [](Replica& self, Numbers& data) {
    return self.all_reduce("key", {data.data(), DType::f64, {4}});
  });
  refused("cpu:1 calls Barrier", [](Replica& self, Numbers&) { return self.barrier("key"); });
  refused("strided", [](Replica& self, Numbers& data) {
    return self.all_reduce("key", {data.data(), DType::i64, {2, 2}, Numbers{1, 2}});
  });
  refused("null pointer", [](Replica& self, Numbers&) {
    return self.all_reduce("key", {nullptr, DType::i64, {4}});
  });
  refused("rounded",
          [](Replica& self, Numbers& data) { return self.all_reduce("key", data, Reduce::mean); });
  refused("no bit_or of f64", [](Replica& self, Numbers& data) {
    return self.all_reduce("key", {data.data(), DType::f64, {4}}, Reduce::bit_or);
  });
  refused("deadlock_after", [](Replica& self, Numbers& data) {
    return self.all_reduce("key", data, Reduce::sum, {.deadlock_after = std::chrono::seconds(-1)});
  });
  refused("root is 2", [](Replica& self, Numbers& data) { return self.broadcast("key", data, 2); });
  refused("timeout", [](Replica& self, Numbers& data) {
    return self.all_reduce("key", data, Reduce::sum, {.timeout = std::chrono::seconds(0)});
  });
  refused("its output is i64[2], but the result is i64[4]", [](Replica& self, Numbers& data) {
    return self.all_reduce("key", data, std::span(data).first(2));
  });
  refused("as part 0, cpu:0 gives nothing, cpu:1 gives 1 element",
          [](Replica& self, Numbers& data) {
            return self.all_reduce("key", {std::span(data).first(1), std::span(data).last(3)});
          });
  refused("each dtype", [](Replica& self, Numbers& data) {
    return self.all_reduce("key", {data, View(data.data(), DType::f32, {1})});
  });
  check_nothing_is_left(runtime);
}

TEST_CASE("memory that overlaps is refused before it is written") {
  Runtime runtime({.cpus = 2});
  Numbers shared = numbers(0, 4);
  check_all(outcomes(runtime, [&](Replica& self) { return self.all_reduce("key", shared).wait(); }),
            Code::invalid_argument, {"overlaps that of cpu:"});
  CHECK(shared == numbers(0, 4));

  check_all(outcomes(runtime,
                     [](Replica& self) {
                       Numbers data(4);
                       return self.shift("key", data, data).wait();
                     }),
            Code::invalid_argument, {"its output overlaps its input"});
  check_all(outcomes(runtime,
                     [](Replica& self) {
                       Numbers data(4);
                       return self.all_reduce("key", {data, std::span(data).last(1)}).wait();
                     }),
            Code::invalid_argument, {"two of its parts overlap"});

  check_replicas(runtime, [&](Replica& self) {
    Numbers output(4);
    self.all_reduce("one input for all", shared, output, Reduce::max).get();
    expect(output == shared);
  });
}

TEST_CASE("a call whose partners cannot exist fails at once") {
  Runtime runtime({.cpus = 1});
  Replica self = runtime.attach(runtime.devices(), 0);
  Numbers data(1);
  check_error(self.send("key", data, 1).wait(), Code::invalid_argument, {"rank 1", "0 to 0"});
  check_error(self.barrier("key", {.group = Group("far", {cpu(1)})}).wait(), Code::invalid_argument,
              {"not a member"});
  check_error(self.barrier("key", {.group = Group::of_cpus(2)}).wait(), Code::not_found, {"cpu:1"});
  check_error(runtime.replicate(Group::of_cpus(2), [](Replica&) {}).wait(), Code::not_found);
  check_error(runtime.replicate(runtime.devices(), nullptr).wait(), Code::invalid_argument);
}

TEST_CASE("memory may be given with literal strides, as a list of one, or as long long") {
  Runtime runtime({.cpus = 2});
  check_replicas(runtime, [](Replica& self) {
    Numbers matrix = numbers(self.rank(), 6);
    Numbers part = numbers(self.rank(), 2);
    std::array wide{static_cast<long long>(self.rank()) - 5};
    self.all_reduce("matrix", {matrix.data(), DType::i64, {2, 3}, {3, 1}}).get();
    self.all_reduce("parts", {part}).get();
    self.all_reduce("wide", wide).get();
    expect(matrix == summed(2, 6) && part == summed(2, 2) && wide[0] == -9);
  });
}

}  // namespace
}  // namespace rondo::test
