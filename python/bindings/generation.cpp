#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "dtypes.hpp"
#include "job.hpp"

#ifdef RONDO_HAS_GENERATE
#include "rondo/generate.hpp"

namespace rondo::python {
namespace {

std::string render_chat(const ModelFolder& folder,
                        const std::vector<std::pair<std::string, std::string>>& turns) {
  std::vector<ChatMessage> messages;
  messages.reserve(turns.size());
  for (const auto& [role, content] : turns) messages.push_back({role, content});
  return ChatTemplate::load(folder.path()).render(messages);
}

Job open_model_folder(const std::filesystem::path& path) {
  return Job([path](const std::stop_token&, const Job::Report&) -> Deferred {
    return [folder = ModelFolder(path)] { return nb::cast(ModelFolder(folder)); };
  });
}

Job load_language_model(const RuntimeHandle& handle, std::string name, const ModelFolder& folder,
                        const std::optional<Group>& ranks, nb::handle dtype,
                        Quantization quantization) {
  const ModelOptions given{
      .ranks = ranks, .dtype = dtype_from(dtype), .quantization = quantization};
  const auto work = [folder, given](Runtime& runtime, const std::stop_token& stop,
                                    const Job::Report&) -> Deferred {
    ModelOptions options = given;
    options.stop = stop;
    return [model = LanguageModel(runtime, folder, options)] {
      return nb::cast(LanguageModel(model));
    };
  };
  return {handle, std::move(name), work};
}

Job generate_text(const LanguageModel& model, const RuntimeHandle& handle, std::string name,
                  const std::vector<TokenIds>& prompts, const GenerateOptions& given) {
  const auto work = [=](Runtime&, const std::stop_token& stop,
                        const Job::Report& report) -> Deferred {
    GenerateOptions options = given;
    options.stop = stop;
    options.on_text = [&](std::size_t prompt, std::string_view text) {
      report([prompt, piece = std::string(text)] { return nb::make_tuple(prompt, piece); });
    };
    return [completions = model.generate(prompts, options).completions] {
      nb::list all;
      for (const Completion& each : completions) all.append(nb::make_tuple(each.text, each.ids));
      return all;
    };
  };
  return {handle, std::move(name), work};
}

Job score_tokens(const LanguageModel& model, const RuntimeHandle& handle, std::string name,
                 const TokenIds& ids) {
  const auto work = [=](Runtime&, const std::stop_token& stop, const Job::Report&) -> Deferred {
    return [scores = model.log_probabilities(ids, stop)] { return nb::cast(scores); };
  };
  return {handle, std::move(name), work};
}

}  // namespace

void bind_generation(nb::module_& module) {
  using namespace nb::literals;
  nb::enum_<Quantization>(module, "Quantization")
      .value("none", Quantization::none)
      .value("int8", Quantization::int8)
      .value("int4", Quantization::int4);
  nb::class_<GenerateOptions>(module, "GenerateOptions")
      .def(
          "__init__",
          [](GenerateOptions* self, std::int64_t max_tokens, bool ignores_eos,
             const TokenIds& stop_ids, const std::vector<std::string>& stop_texts, bool is_greedy,
             double temperature, std::int64_t top_k, double top_p, double repetition_penalty,
             std::uint64_t seed) {
            const Sampling sampling{is_greedy, temperature, top_k, top_p, repetition_penalty, seed};
            new (self) GenerateOptions{max_tokens, sampling, ignores_eos, stop_ids, stop_texts};
          },
          "max_tokens"_a, "ignores_eos"_a, "stop_ids"_a, "stop_texts"_a, "is_greedy"_a,
          "temperature"_a, "top_k"_a, "top_p"_a, "repetition_penalty"_a, "seed"_a);

  using Folder = const ModelFolder&;
  nb::class_<ModelFolder>(module, "ModelFolder")
      .def_static("open", open_model_folder)
      .def("context", &ModelFolder::context)
      .def("sampling",
           [](Folder folder) {
             const Sampling& own = folder.sampling();
             return nb::make_tuple(own.is_greedy, own.temperature, own.top_k, own.top_p,
                                   own.repetition_penalty);
           })
      .def("encode",
           [](Folder folder, std::string_view text, bool adds_special) {
             return folder.tokenizer().encode(text, adds_special);
           })
      .def("decode",
           [](Folder folder, const TokenIds& ids) { return folder.tokenizer().decode(ids); })
      .def("render", render_chat);

  nb::class_<LanguageModel>(module, "LanguageModel")
      .def_static("load", load_language_model, "runtime"_a, "name"_a, "folder"_a, "ranks"_a.none(),
                  "dtype"_a, "quantization"_a)
      .def("generate", generate_text)
      .def("log_probabilities", score_tokens);
}

}  // namespace rondo::python
#else
void rondo::python::bind_generation(nb::module_& /*module*/) {}
#endif
