// Gradients by the values of variables.
#include "support/catch.hpp"
#include "support/graphs.hpp"

namespace rondo::test {
namespace {

using Doubles = std::vector<double>;

struct Model : Sketch {
  Model() : Sketch(Group::of_cpus(2)) {}

  ValueRef times(const ValueRef& left, const ValueRef& right) { return op("Mul", {left, right}); }
  ValueRef number(double value) { return constant(cpu(0), Tensor::scalar(value)); }

  // The components of each gradient in turn.
  Doubles slopes(const ValueRef& loss, const std::vector<ValueRef>& by) {
    Doubles all;
    for (const auto& output : Runtime({.cpus = 2}).run(finish(add_gradients({loss, by}))).get()) {
      for (const double each : firsts_of<double>(output)) all.push_back(each);
    }
    return all;
  }
};

Variable weight_on(const Placement& placement) {
  return Variable({"w", placement, DType::f64, {Shape{}}, {Tensor::scalar(2.0)}});
}

TEST_CASE("every Read of one value of a variable adds to its gradient") {
  Model model;
  const Variable w = weight_on(Group::of_cpus(2));
  const ValueRef first = model.state("Read", w);
  const ValueRef second = model.state("Read", w);
  const ValueRef one = model.op("Read", {}, {{"variable", w}}, cpu(1));
  const ValueRef loss = model.times(model.times(first, second), one);
  const ValueRef unused = model.state("Read", w);
  CHECK(model.slopes(loss, {first, unused, one, {second.node, 0, cpu(0)}}) ==
        Doubles{8, 16, 8, 16, 16, 8});
}

TEST_CASE("a write parts the Reads of a variable") {
  Model model;
  const Variable w = weight_on(cpu(0));
  const ValueRef old = model.state("Read", w);
  const auto check_refused = [&](const ValueRef& loss, const ValueRef& by) {
    check_error(status_of([&] { model.add_gradients({loss, {by}}); }), Code::invalid_argument,
                {"variable \"w\"", "other side of an update", "StopGradient"});
  };
  SECTION("an assignment of something else") {
    const ValueRef given = model.state("Assign", w, {model.number(3)});
    const ValueRef loss = model.times(model.times(old, given), model.state("Read", w));
    CHECK(model.slopes(loss, {old, given}) == Doubles{9, 12});
  }
  SECTION("an assignment of what the old value gave") {
    model.state("Assign", w, {model.times(old, old)});
    check_refused(model.state("Read", w), old);
  }
  SECTION("an update") {
    model.state("AssignAdd", w, {model.number(3)});
    const ValueRef now = model.state("Read", w);
    const ValueRef loss = model.times(old, now);
    check_refused(loss, old);
    CHECK(model.slopes(loss, {old, now}) == Doubles{5, 2});
  }
  SECTION("the result of an update, which is the old value and its input") {
    const ValueRef updated = model.state("AssignSub", w, {model.times(old, model.number(3))});
    CHECK(model.slopes(model.times(updated, updated), {old}) == Doubles{16});
  }
  SECTION("a Read that comes after the loss and an update") {
    const ValueRef loss = model.times(old, old);
    model.state("AssignAdd", w, {loss});
    check_refused(loss, model.state("Read", w));
  }
}

}  // namespace
}  // namespace rondo::test
