#include "c/call.hpp"

#include <algorithm>
#include <cstring>

#include "runtime/eager/chain.hpp"
#include "runtime/engine.hpp"

using namespace rondo;
using namespace rondo::c;

namespace {

SourceLine source_of(const char* file, std::size_t line, const char* function) noexcept {
  return {file != nullptr ? file : function, line};
}

}  // namespace

rondo_call::rondo_call(OpCall call)
    : Handle(name),
      op(std::move(call.op)),
      inputs(call.inputs),
      attributes(std::move(call.attributes)),
      placement(call.placement ? make<rondo_placement>(*call.placement) : nullptr),
      file(call.source.file),
      line(call.source.line) {}

void rondo_call::run() {
  Values values = contents(inputs.data(), inputs.size(), "inputs");
  Site site;
  site.source = {file, line};
  site.placement = optional_placement(placement.get());
  if (next != nullptr) {
    values = (*next)({op, std::move(values), attributes, site.placement, site.source});
  } else if (!runtime) {
    fail(Code::failed_precondition,
         "the hook that was lent this {} call has returned; forward it there, or make a new call",
         op);
  } else if (const std::shared_ptr<Runtime> alive = runtime->lock()) {
    if (handler) site.handler = handler->content.get();
    values = call_op(*alive, op, std::move(values), attributes, site);
  } else {
    fail(Code::failed_precondition,
         "the runtime of this {} call has been released; keep it until its calls have run", op);
  }
  results = References<rondo_value>(values);
}

rondo_error* rondo_apply(rondo_runtime* runtime, const char* op, rondo_value* const* inputs,
                         size_t input_count, const rondo_attribute* attributes,
                         size_t attribute_count, const char* file, size_t line,
                         rondo_value** result) {
  return guarded([&] {
    auto& output = given(result, "result");
    Attributes all;
    for (const rondo_attribute& each : list(attributes, attribute_count, "attributes"))
      set_attribute(all, each);
    Engine& engine = Engine::of(runtime_of(runtime));
    const std::string_view name = text(op, "op");
    InputList values;
    for_each_content(inputs, input_count, "inputs", [&](const Value& each) { values.add(each); });
    CallResults results =
        make_call(engine, {name, values, all, std::nullopt, source_of(file, line, "rondo_apply")});
    if (results.count != 1)
      throw Misuse("{} gives {} results, not one; use rondo_call_create", op, results.count);
    output = make<rondo_value>(std::move(results.first)).release();
  });
}

rondo_error* rondo_call_create(rondo_runtime* runtime, const char* op, rondo_value* const* inputs,
                               size_t input_count, const char* file, size_t line,
                               rondo_call** call) {
  return guarded([&] {
    auto& output = given(call, "call");
    auto made = make<rondo_call>(OpCall{.op = text(op, "op"),
                                        .inputs = contents(inputs, input_count, "inputs"),
                                        .source = source_of(file, line, "rondo_call_create")});
    made->runtime = given(runtime, "runtime").content;
    output = made.release();
  });
}

rondo_error* rondo_call_set_op(rondo_call* call, const char* op) {
  return guarded([&] { given(call, "call").op = text(op, "op"); });
}

rondo_error* rondo_call_set_inputs(rondo_call* call, rondo_value* const* inputs, size_t count) {
  return guarded([&] {
    given(call, "call").inputs = References<rondo_value>(contents(inputs, count, "inputs"));
  });
}

rondo_error* rondo_call_set_attribute(rondo_call* call, const rondo_attribute* attribute) {
  return guarded([&] {
    set_attribute(given(call, "call").attributes, given(attribute, "attribute"));
    call->lent_attributes.reset();
  });
}

rondo_error* rondo_call_set_placement(rondo_call* call, const rondo_placement* placement) {
  return guarded([&] {
    given(call, "call").placement =
        placement != nullptr ? retained(placement, "placement") : nullptr;
  });
}

rondo_error* rondo_call_set_handler(rondo_call* call, const rondo_handler* handler) {
  return guarded([&] {
    if (!given(call, "call").runtime)
      throw Misuse("a lent call goes on down its chain; make a new call for another handler");
    call->handler = handler != nullptr ? retained(handler, "handler") : nullptr;
  });
}

rondo_error* rondo_call_run(rondo_call* call) {
  return guarded([&] { given(call, "call").run(); });
}

rondo_error* rondo_call_set_results(rondo_call* call, rondo_value* const* results, size_t count) {
  return guarded([&] {
    given(call, "call").results = References<rondo_value>(contents(results, count, "results"));
  });
}

rondo_error* rondo_call_inspect(rondo_call* call, rondo_call_parts* parts) {
  return guarded([&] {
    rondo_call& self = given(call, "call");
    const std::size_t size = checked_size(&given(parts, "parts"), "parts");
    if (!self.lent_attributes) self.lent_attributes.emplace(self.attributes);
    const rondo_call_parts all{.size = size,
                               .op = self.op.c_str(),
                               .inputs = self.inputs.data(),
                               .input_count = self.inputs.size(),
                               .attributes = self.lent_attributes->all().data(),
                               .attribute_count = self.lent_attributes->all().size(),
                               .placement = self.placement.get(),
                               .file = self.file.c_str(),
                               .line = self.line,
                               .results = self.results ? self.results->data() : nullptr,
                               .result_count = self.results ? self.results->size() : 0};
    std::memset(parts, 0, size);
    std::memcpy(parts, &all, std::min(size, sizeof all));
  });
}
