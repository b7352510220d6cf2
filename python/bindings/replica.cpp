// `rondo.Replica`: a thread's collectives on NumPy and DLPack arrays.

#include "rondo/replica.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "arrays.hpp"
#include "errors.hpp"
#include "futures.hpp"
#include "runtime.hpp"
#include "sites.hpp"

namespace rondo::python {
namespace {

using Text = std::string_view;

/// A member that has left by `stay_if` may well call `sys.exit()`, which must not fail the rest.
bool is_failure(nb::handle exception) {
  if (exception.is_none()) return false;
  if (!nb::isinstance(exception, PyExc_SystemExit)) return true;
  const nb::object code = exception.attr("code");
  return !code.is_none() && !code.equal(nb::int_(0));
}

class ReplicaHandle {
 public:
  ReplicaHandle(nb::pointer_and_handle<RuntimeHandle> runtime, const Group& group, std::size_t rank,
                std::optional<double> deadlock_after)
      : runtime_(nb::borrow(runtime.h)),
        group_(group),
        rank_(rank),
        deadlock_after_(deadlock_after),
        replica_(runtime.p->get()->attach(group, rank)) {}

  [[nodiscard]] const Group& group() const noexcept { return group_; }
  [[nodiscard]] std::size_t rank() const noexcept { return rank_; }
  /// For the calls that give none of their own.
  [[nodiscard]] std::optional<double> deadlock_after() const noexcept { return deadlock_after_; }
  Replica& get() {
    if (!replica_) throw Error(Code::failed_precondition, "the replica has been closed");
    return *replica_;
  }
  /// Detaches. After an exception, the peers' calls fail with that.
  void close(nb::handle exception) {
    if (is_failure(exception) && replica_) replica_->abort(status_of(exception));
    replica_.reset();
  }

 private:
  nb::object runtime_;
  Group group_;
  std::size_t rank_;
  std::optional<double> deadlock_after_;
  std::optional<Replica> replica_;
};

/// For a call that succeeds because all its members have made the same mistake.
template <class T>
Future<void> fail_anyway(Future<T> future, const Status& failure) {
  return std::move(future).then([failure](const auto&...) { throw Error(failure); });
}

/// One call, from its arguments to its future. Its `Loans` last until that has settled.
class ReplicaCall {
 public:
  ReplicaCall(ReplicaHandle& handle, Text key, const Group* group, std::optional<double> timeout,
              std::optional<Text> site, Text description, std::optional<double> deadlock_after)
      : handle_(handle), key_(key), site_(site) {
    if (group != nullptr) options_.group = *group;
    if (timeout) options_.timeout.emplace(*timeout);
    options_.description = description;
    if (!deadlock_after) deadlock_after = handle.deadlock_after();
    if (deadlock_after) options_.deadlock_after.emplace(*deadlock_after);
  }

  /// Python's code may run here, so every array is lent before `start`.
  View lend(nb::handle object, Access access) {
    if (!problem_.ok()) return std::span<float>();
    try {
      return loans_->arrays.emplace_back(object, access).view();
    } catch (const Error& error) {
      problem_ = error.status();
      return std::span<float>();
    }
  }

  /// The value of a name among `names`, which are in the enum's order.
  template <class Enum>
  Enum choose(Text what, Text name, std::span<const Text> names) {
    const auto found = std::ranges::find(names, name);
    if (found != names.end()) return static_cast<Enum>(found - names.begin());
    problem_ = {Code::invalid_argument, fmt::format(R"({} is "{}", but must be one of {})", what,
                                                    name, fmt::join(names, ", "))};
    return Enum{};
  }

  CallOptions& options() noexcept { return options_; }
  [[nodiscard]] const Group& group() const noexcept {
    return options_.group ? *options_.group : handle_.group();
  }
  [[nodiscard]] std::optional<std::size_t> rank() const noexcept {
    return group().rank_of(handle_.group()[handle_.rank()]);
  }
  /// Room for the rows that an all-to-all gets from each rank, which become the future's result.
  std::span<std::int64_t> room_for_lengths() {
    loans_->lengths.resize(group().size());
    return loans_->lengths;
  }

  /// Makes the call. If an argument was bad, the call is still made, with that as its description,
  /// so that the partners fail too and the key's uses stay in step.
  template <class Method, class... Arguments>
  PythonFuture start(Method method, const Arguments&... arguments) {
    options_.site = site_ ? *site_ : Text(caller_site().text);
    Replica& replica = handle_.get();
    if (problem_.ok()) return finish((replica.*method)(key_, arguments..., options_));

    const std::string description = "a bad argument: " + problem_.message();
    options_.description = description;
    const Status failure(problem_.code(), fmt::format("{}: {}", options_.site, problem_.message()));
    return finish(fail_anyway((replica.*method)(key_, arguments..., options_), failure));
  }

 private:
  struct Loans {
    std::vector<Array> arrays;
    std::vector<std::int64_t> lengths;
  };

  [[nodiscard]] bool needs_write_back() const {
    return std::ranges::any_of(loans_->arrays, &Array::needs_write_back);
  }

  PythonFuture finish(Future<void> future) {
    if (needs_write_back())
      future = std::move(future).then([&loans = *loans_] { write_back(loans); });
    return {std::move(future), [loans = std::move(loans_)] {
              return loans->lengths.empty() ? nb::none() : nb::cast(loans->lengths);
            }};
  }

  PythonFuture finish(Future<std::size_t> future) {
    if (needs_write_back()) {
      future = std::move(future).then([&loans = *loans_](std::size_t sender) {
        write_back(loans);
        return sender;
      });
    }
    return {std::move(future),
            [loans = std::move(loans_)](std::size_t sender) { return nb::cast(sender); }};
  }

  static PythonFuture finish(Future<std::optional<Group>> future) {
    return {std::move(future),
            [](std::optional<Group> group) { return nb::cast(std::move(group)); }};
  }

  static void write_back(const Loans& loans) noexcept {
    for (const Array& array : loans.arrays) array.write_back();
  }

  ReplicaHandle& handle_;
  Text key_;
  std::optional<Text> site_;
  CallOptions options_;
  std::shared_ptr<Loans> loans_ = std::make_shared<Loans>();
  Status problem_;
};

/// Picks one of the overloads of a `Replica`'s call, by what comes between its key and its options.
template <class... Arguments>
using Overload = Future<void> (Replica::*)(Text, Arguments..., const CallOptions&);

Reduce reduce_named(ReplicaCall& call, Text name) {
  static constexpr std::array<Text, 8> names{"sum",  "prod",    "min",    "max",
                                             "mean", "bit_and", "bit_or", "bit_xor"};
  return call.choose<Reduce>("reduce", name, names);
}

PythonFuture call_all_reduce(ReplicaCall& call, nb::handle data, Text reduce_name,
                             nb::handle output, Text algorithm) {
  static constexpr std::array<Text, 3> algorithms{"auto", "ring", "direct"};
  call.options().algorithm = call.choose<AlgorithmChoice>("algorithm", algorithm, algorithms);
  const Reduce reduce = reduce_named(call, reduce_name);
  if (output.is_none() && (nb::isinstance<nb::list>(data) || nb::isinstance<nb::tuple>(data))) {
    std::vector<View> parts;
    for (const nb::handle part : data) parts.push_back(call.lend(part, Access::write));
    return call.start<Overload<const std::vector<View>&, Reduce>>(&Replica::all_reduce, parts,
                                                                  reduce);
  }
  const View input = call.lend(data, output.is_none() ? Access::write : Access::read);
  return call.start<Overload<const ConstView&, const View&, Reduce>>(
      &Replica::all_reduce, input, output.is_none() ? input : call.lend(output, Access::write),
      reduce);
}

PythonFuture call_all_to_all(ReplicaCall& call, nb::handle input, nb::handle output,
                             const std::optional<std::vector<std::int64_t>>& lengths) {
  const View from = call.lend(input, Access::read);
  const View to = call.lend(output, Access::write);
  if (!lengths)
    return call.start<Overload<const ConstView&, const View&>>(&Replica::all_to_all, from, to);
  using Uneven = Overload<const ConstView&, std::span<const std::int64_t>, const View&,
                          std::span<std::int64_t>>;
  return call.start<Uneven>(&Replica::all_to_all, from, *lengths, to, call.room_for_lengths());
}

/// Gives the class a method with a key, then the parameters of `body`, then the call's options.
template <class... Arguments, class... Names>
void def_call(nb::class_<ReplicaHandle>& replica, const char* name,
              PythonFuture (*body)(ReplicaCall&, Arguments...), const Names&... names) {
  using namespace nb::literals;
  replica.def(
      name,
      [body](ReplicaHandle& self, Text key, Arguments... arguments, const Group* group,
             std::optional<double> timeout, std::optional<Text> site, Text description,
             std::optional<double> deadlock_after) {
        ReplicaCall call(self, key, group, timeout, site, description, deadlock_after);
        return body(call, arguments...);
      },
      "key"_a, names..., nb::kw_only(), "group"_a = nb::none(), "timeout"_a = nb::none(),
      "site"_a = nb::none(), "description"_a = "", "deadlock_after"_a = nb::none());
}

PythonFuture call_broadcast(ReplicaCall& call, nb::handle data, std::size_t root) {
  const Access access = call.rank() == root ? Access::read : Access::write;
  return call.start(&Replica::broadcast, call.lend(data, access), root);
}

PythonFuture call_all_gather(ReplicaCall& call, nb::handle input, nb::handle output) {
  return call.start(&Replica::all_gather, call.lend(input, Access::read),
                    call.lend(output, Access::write));
}

PythonFuture call_reduce_scatter(ReplicaCall& call, nb::handle input, nb::handle output,
                                 Text reduce) {
  return call.start(&Replica::reduce_scatter, call.lend(input, Access::read),
                    call.lend(output, Access::write), reduce_named(call, reduce));
}

PythonFuture call_shift(ReplicaCall& call, nb::handle input, nb::handle output, std::int64_t offset,
                        bool wrap) {
  return call.start(&Replica::shift, call.lend(input, Access::read),
                    call.lend(output, Access::write), offset, wrap);
}

PythonFuture call_barrier(ReplicaCall& call) { return call.start(&Replica::barrier); }

PythonFuture call_stay_if(ReplicaCall& call, nb::handle stays) {
  return call.start(&Replica::stay_if, static_cast<bool>(nb::bool_(stays)));
}

PythonFuture call_send(ReplicaCall& call, nb::handle data, std::size_t to) {
  return call.start(&Replica::send, call.lend(data, Access::read), to);
}

PythonFuture call_receive(ReplicaCall& call, nb::handle data, std::size_t source) {
  return call.start(&Replica::receive, call.lend(data, Access::write), source);
}

PythonFuture call_receive_any(ReplicaCall& call, nb::handle data) {
  return call.start(&Replica::receive_any, call.lend(data, Access::write));
}

}  // namespace

void bind_replica(nb::module_& module) {
  using namespace nb::literals;
  using Handle = ReplicaHandle&;
  nb::class_<ReplicaHandle> replica(module, "Replica");
  replica
      .def(nb::init<nb::pointer_and_handle<RuntimeHandle>, const Group&, std::size_t,
                    std::optional<double>>(),
           "runtime"_a, "group"_a, "rank"_a, "deadlock_after"_a = nb::none())
      .def_prop_ro("group", [](Handle self) -> Group { return self.group(); })
      .def_prop_ro("rank", &ReplicaHandle::rank)
      .def_prop_ro("ranks", [](Handle self) { return self.group().size(); })
      .def_prop_ro("device", [](Handle self) { return self.group()[self.rank()]; })
      .def(
          "abort",
          [](Handle self, nb::handle cause) {
            const Status status = status_of(cause);
            self.get().abort(status);
          },
          "cause"_a)
      .def("close", [](Handle self) { self.close(nb::none()); })
      .def("__enter__", [](nb::object self) { return self; })
      .def("__exit__", [](Handle self, const nb::args& raised) { self.close(raised[1]); });

  // None is let in as an array, so that the partners hear of that mistake too.
  const auto data = "data"_a.none();
  const auto input = "input"_a.none();
  const auto output = "output"_a.none();
  def_call(replica, "all_reduce", call_all_reduce, data, "reduce"_a = "sum",
           "output"_a = nb::none(), "algorithm"_a = "auto");
  def_call(replica, "broadcast", call_broadcast, data, "root"_a = 0);
  def_call(replica, "all_gather", call_all_gather, input, output);
  def_call(replica, "reduce_scatter", call_reduce_scatter, input, output, "reduce"_a = "sum");
  def_call(replica, "all_to_all", call_all_to_all, input, output, "lengths"_a = nb::none());
  def_call(replica, "shift", call_shift, input, output, "offset"_a = 1, "wrap"_a = true);
  def_call(replica, "barrier", call_barrier);
  def_call(replica, "stay_if", call_stay_if, "stays"_a.none());
  def_call(replica, "send", call_send, data, "to"_a);
  def_call(replica, "receive", call_receive, data, "source"_a);
  def_call(replica, "receive_any", call_receive_any, data);
}

}  // namespace rondo::python
