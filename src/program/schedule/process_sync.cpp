#include "program/schedule/process_sync.hpp"

#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/outcome.hpp"
#include "core/waiter.hpp"
#include "runtime/process/pooling.hpp"

namespace rondo {
namespace {

Contents take_contents(WireReader& reader) {
  Contents contents;
  while (!reader.rest().empty()) {
    Content& content = contents[std::string(reader.take_text())];
    content.digest = reader.take<std::uint64_t>();
    content.file = reader.take_text();
  }
  return contents;
}

Contents compare_beginnings(const std::vector<Vote>& votes) {
  std::vector<WireReader> rests =
      check_same_texts(votes, {"process {0} has another program than process 0, or other tensors "
                               "in the files that it names; give all the same files",
                               "process {0} has other params ({2}) than process 0 ({1})",
                               "process {0} has other data, other inputs or another checkpoint "
                               "({2}) than process 0 ({1})"});
  Contents all;
  for (std::size_t process = 0; process < votes.size(); ++process) {
    Contents own = take_contents(rests[process]);
    if (const std::string name = first_difference(own, all); !name.empty()) {
      fail(Code::failed_precondition,
           "process {} has other data than those before it: {} differs; give all the same files",
           process, name);
    }
    all.merge(own);
  }
  return all;
}

std::string fingerprint_with_tensors(const ProgramDefinition& program) {
  std::uint64_t hash = program.text_hash;
  const auto add = [&](const LazyContents& contents) {
    for (const auto& [name, content] : contents.get()) hash = mix(hash, content.digest);
  };
  add(program.contents);
  for (const ProgramGraph& graph : program.graphs) add(graph.contents);
  return std::to_string(hash);
}

Slots components_of(ProgramResult& result) {
  Slots slots;
  for (NamedOutput& output : result.outputs) {
    for (Component& part : output.components) slots.push_back(&part.tensor);
  }
  return slots;
}

}  // namespace

ProcessSync::ProcessSync(Cluster& cluster) : cluster_(cluster), scope_(hash_text("program")) {
  scope_ = mix(scope_, cluster.next_topic(scope_).number);
}

Future<Contents> ProcessSync::begin(const ProgramDefinition& program, const Status& prepared,
                                    const std::string& start, const Contents& contents) {
  Vote own{.status = prepared};
  WireWriter writer(own.payload);
  writer.put_text(prepared.ok() && cluster_.link() != nullptr ? fingerprint_with_tensors(program)
                                                              : "");
  writer.put_text(program.settings);
  writer.put_text(start);
  for (const auto& [name, content] : contents) {
    writer.put_text(name);
    writer.put(content.digest);
    writer.put_text(content.file);
  }
  return cluster_.confer(hash_text("program begins"), own).then(compare_beginnings);
}

void ProcessSync::watch(std::function<void(const Status&)> on_stop) {
  if (cluster_.link() == nullptr) return;
  // `on_stop` is deferred, since it cancels runs, which a handler must not.
  ending_ = Gathering::join(
      cluster_.assembly(), {scope_, 0}, cluster_.spread().everyone(),
      [&scheduler = *cluster_.assembly().scheduler(), on_stop = std::move(on_stop)](
          const Status& cause) { scheduler.call_at(scheduler.now(), [=] { on_stop(cause); }); });
}

Future<ProgramResult> ProcessSync::conclude(const Status& outcome, ProgramResult own) {
  if (!ending_)
    return outcome.ok() ? ready_future(std::move(own)) : failed_future<ProgramResult>(outcome);
  const Future<std::vector<Vote>> votes =
      ending_->vote({.status = outcome, .payload = pack(components_of(own))});
  return votes.then([own = std::move(own)](const std::vector<Vote>& all) {
    if (const Status verdict = verdict_of(all); !verdict.ok()) throw Error(verdict);
    ProgramResult whole = own;
    unpack(all, components_of(whole));
    return whole;
  });
}

}  // namespace rondo
