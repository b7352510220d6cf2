// Small graphs that each run on one device and meet by key, and a log that a test can wait on.
#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/engine.hpp"
#include "support/catch.hpp"
#include "support/graphs.hpp"

namespace rondo::test {

inline Attributes keyed(const Group& group, const std::string& key) {
  return {{"group", group}, {"key", key}};
}

inline ValueRef fed_integer(Sketch& sketch, int device) {
  return sketch.op("Input", {}, {{"dtype", DType::i64}, {"shape", Integers{}}}, cpu(device));
}

/// Sums the integer that it is fed with the other members'. Fed 0, it fails before it arrives.
inline Graph summand(const Group& group, int device, const std::string& key = "sum") {
  Sketch sketch(group);
  const ValueRef fed = fed_integer(sketch, device);
  const ValueRef same = sketch.op("Div", {sketch.op("Mul", {fed, fed}), fed});
  return sketch.finish({sketch.op("AllReduce", {same}, keyed(group, key))});
}

/// Sends the integer that it is fed from cpu:0 to cpu:1.
inline Graph sender(const Group& devices, std::int64_t capacity) {
  Sketch sketch(devices);
  return sketch.finish({sketch.op("Send", {fed_integer(sketch, 0)},
                                  {{"to", cpu(1)}, {"key", "line"}, {"capacity", capacity}})});
}

inline Graph receiver(const Group& devices, DType dtype = DType::i64) {
  Sketch sketch(devices);
  return sketch.finish({sketch.op(
      "Recv", {}, {{"from", cpu(0)}, {"key", "line"}, {"dtype", dtype}, {"shape", Integers{}}},
      cpu(1))});
}

inline std::int64_t integer_of(const Future<Outputs>& run) {
  return run.get()[0][0].tensor.elements<std::int64_t>()[0];
}

inline bool has(const std::string& text, std::string_view words) {
  return text.find(words) != std::string::npos;
}

inline void check_nothing_is_left(const Runtime& runtime) {
  CHECK(runtime.describe().starts_with("0 runs in flight\n0 instances pending"));
}

/// A runtime that reports a stall after a few milliseconds, into a log that the test reads.
class Watched {
 public:
  explicit Watched(std::size_t cpus)
      : runtime({.cpus = cpus,
                 .stall_after = std::chrono::milliseconds(5),
                 .log = [this](LogLevel, std::string_view line) {
                   const std::lock_guard lock(mutex_);
                   lines_.emplace_back(line);
                   written_.notify_all();
                 }}) {}

  /// Waits for the next line that holds `words`.
  std::string await(std::string_view words) {
    std::unique_lock lock(mutex_);
    while (true) {
      written_.wait(lock, [&] { return read_ < lines_.size(); });
      if (has(lines_[read_++], words)) return lines_[read_ - 1];
    }
  }

 private:
  std::mutex mutex_;
  std::condition_variable written_;
  std::vector<std::string> lines_;
  std::size_t read_ = 0;

 public:
  Runtime runtime;
};

}  // namespace rondo::test
