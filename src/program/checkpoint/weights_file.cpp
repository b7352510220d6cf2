#include "program/checkpoint/weights_file.hpp"

#include <algorithm>
#include <functional>

#include "core/box.hpp"
#include "core/hash.hpp"
#include "core/outcome.hpp"
#include "core/same_bits.hpp"
#include "program/checkpoint/save.hpp"
#include "program/checkpoint/variable_set.hpp"
#include "program/checkpoint/vote_exchange.hpp"

namespace rondo {
namespace {

std::map<std::string, Variable> model_variables(const ProgramDefinition& program) {
  std::map<std::string, Variable> model(program.variables.begin(), program.variables.end());
  for (const std::string& name : program.optimizer_state) model.erase(name);
  for (const auto& [name, copy] : program.best_copies) model.erase(copy);
  return model;
}

// Only a name that the format forbids is escaped: its own key, or one that is not UTF-8.
std::string name_in_weights(const std::string& name) {
  const auto is_ascii = [](char letter) { return static_cast<unsigned char>(letter) < 0x80; };
  std::string escaped = escape_tensor_name(name);
  const bool is_utf8 =
      std::ranges::all_of(name, is_ascii) == std::ranges::all_of(escaped, is_ascii);
  return is_utf8 && name != safetensors_metadata_key ? name : escaped;
}

Tensor join_shares(const Copies& copies, const VariableShares& shares) {
  Tensor whole(copies[0].dtype(), shares.whole);
  const Box all{std::vector<std::int64_t>(shares.whole.rank()), shares.whole};
  for (std::size_t rank = 0; rank < copies.size(); ++rank)
    copy_common(copies[rank], {shares.starts[rank], copies[rank].shape()}, whole, all);
  return whole;
}

class WeightsSave {
 public:
  WeightsSave(const ProgramDefinition& program, Runtime& runtime, std::uint64_t scope,
              std::filesystem::path path, SavedTables tables)
      : program_(program),
        services_(runtime),
        scope_(scope),
        path_(std::move(path)),
        tables_(std::move(tables)),
        exchange_(services_.cluster(), scope),
        set_(runtime) {}

  // The file moves into place only once all have voted, so a process 0 that has been left out of
  // the job replaces nothing.
  static Future<void> run(std::unique_ptr<WeightsSave> save) {
    const Future<Status> collected = outcome_of(save->collect());
    Vote own;
    own.status = co_await collected;
    own.payload = save->list_own_copies();
    const Future<std::vector<Vote>> lists = save->exchange_.gather(own);
    const Future<void> gathered = save->gather_copies(co_await lists);
    co_await gathered;
    for (const auto step : {&WeightsSave::write_draft, &WeightsSave::commit}) {
      const Future<Status> done = save->on_first(step);
      const Future<void> agreed = save->exchange_.agree(co_await done);
      co_await agreed;
    }
  }

 private:
  Future<void> collect() {
    for (const auto& [name, variable] : model_variables(program_)) set_.add(name, variable);
    const Future<SavedVariables> variables = set_.collect();
    state_.variables = co_await variables;
    for (auto& [name, variable] : state_.variables) {
      if (variable.is_replicated == true && !variable.shares) keep_one_copy(variable.copies);
    }
  }

  [[nodiscard]] std::string list_own_copies() {
    std::string payload;
    WireWriter writer(payload);
    for (const auto& [name, place] : tensors_of(state_)) {
      if (!*place.tensor) continue;
      writer.put_text(name);
      writer.put_type(place.tensor->type());
    }
    return payload;
  }

  // Process 0 gets each copy that it lacks from the first process that has it.
  Future<void> gather_copies(std::vector<Vote> lists) {
    check_verdict(lists);
    std::map<std::string, ShardedTensor> holders;
    for (std::uint32_t process = 0; process < lists.size(); ++process) {
      for (WireReader reader(lists[process].payload); !reader.rest().empty();) {
        const std::string name(reader.take_text());
        holders.try_emplace(name, ShardedTensor{process, reader.take_type()});
      }
    }
    const std::size_t own = services_.cluster().spread().process();
    std::erase_if(holders, [&](const auto& holder) {
      return holder.second.process == 0 || (own != 0 && own != holder.second.process);
    });
    const std::map<std::string, SavedTensor> places = tensors_of(state_);
    const Future<void> has_room = exchange_.agree(status_of([&] {
      for (const auto& [name, holder] : holders) {
        if (own == 0) *places.at(name).tensor = Tensor(holder.type.dtype, holder.type.shape);
      }
    }));
    co_await has_room;
    for (const auto& [name, holder] : holders) {
      const Future<void> moved = move_tensor(services_.cluster(), mix(scope_, hash_text(name)),
                                             holder.process, {0}, *places.at(name).tensor);
      co_await moved;
    }
  }

  Future<Status> on_first(void (WeightsSave::*step)()) {
    if (!exchange_.is_first()) return ready_future(Status());
    return on_disk(services_, [this, step] { (this->*step)(); });
  }

  void write_draft() {
    // Variables that no graph writes to may lie in mapped files.
    program_.mapped_files->check_unchanged();
    TensorFile contents;
    if (!tables_.empty()) contents.metadata[saved_tables_key] = saved_tables_text(tables_);
    for (const auto& [name, variable] : model_variables(program_)) {
      Copies copies = std::move(state_.variables.at(escape_tensor_name(name)).copies);
      if (std::ranges::all_of(copies, std::logical_not{})) continue;
      if (std::ranges::any_of(copies, std::logical_not{}))
        fail(Code::failed_precondition, "variable \"{}\" has a value on only some devices", name);
      if (const std::optional<VariableShares>& shares = variable.options().shares)
        copies = {join_shares(copies, *shares)};
      if (all_same_bits(copies)) copies.resize(1);
      for (std::size_t rank = 0; rank < copies.size(); ++rank) {
        const std::string key = copy_name(name_in_weights(name), rank, copies.size());
        if (!contents.tensors.emplace(key, copies[rank]).second)
          refuse("two of the weights would be called \"{}\"; rename a variable", key);
      }
    }
    write_safetensors(file_.emplace(path_), contents, [](auto&&... all) { own_bytes(all...); });
    program_.mapped_files->check_unchanged();
    file_->sync();
  }

  void commit() {
    file_->commit();
    file_.reset();
  }

  const ProgramDefinition& program_;
  JobServices services_;
  std::uint64_t scope_;
  std::filesystem::path path_;
  SavedTables tables_;
  VoteExchange exchange_;
  VariableSet set_;
  Checkpoint state_;
  std::optional<AtomicFile> file_;
};

}  // namespace

void check_weights_file(const ProgramDefinition& program, const std::filesystem::path& path) {
  if (path.extension() != ".safetensors")
    refuse("weights go into a file that ends in .safetensors, not \"{}\"", path.string());
  if (model_variables(program).empty())
    refuse("\"{}\" would stay empty: the program has no variables", path.string());
  const AtomicFile trial(path);
}

Future<void> save_weights(const ProgramDefinition& program, Runtime& runtime, std::uint64_t scope,
                          const std::filesystem::path& path, SavedTables tables) {
  return detached(WeightsSave::run(std::make_unique<WeightsSave>(
                      program, runtime, mix(scope, hash_text("weights")), path, std::move(tables))),
                  JobServices(runtime).waiter());
}

}  // namespace rondo
