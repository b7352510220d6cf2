#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <future>
#include <utility>

#include "core/buffer.hpp"
#include "core/descriptor.hpp"
#include "core/hash.hpp"
#include "core/holder.hpp"
#include "files/file.hpp"
#include "files/mapped_files.hpp"
#include "graph/graph_data.hpp"
#include "program/definition.hpp"
#include "rondo/importer.hpp"

namespace rondo {

ModelFiles::ModelFiles(std::filesystem::path model)
    : paths_{std::move(model)}, mapped_(std::make_shared<MappedFiles>()) {}

Tensor ModelFiles::read(const std::filesystem::path& file, std::size_t offset,
                        const TensorType& type) {
  // Opening a pipe would otherwise wait for its writer.
  const Descriptor descriptor(open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status = {};
  if (!descriptor.is_open() || fstat(descriptor.number(), &status) != 0) fail_to_read(file, errno);
  if (!S_ISREG(status.st_mode)) refuse("\"{}\" is not a regular file", file.string());
  const std::size_t bytes = checked_bytes(type);
  const auto size = static_cast<std::size_t>(status.st_size);
  const auto refuse_short_file = [&] {
    refuse("\"{}\" ends before the {} at offset {} does; it may be cut short", file.string(),
           to_string(type), offset);
  };
  if (offset > size || bytes > size - offset) refuse_short_file();
  if (std::ranges::count(paths_, file) == 0) paths_.push_back(file);
  if (Tensor mapped = mapped_->map(file, descriptor.number(), offset, type)) return mapped;

  Tensor tensor(type.dtype, type.shape);
  std::byte* const out = tensor.mutable_data();
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t count =
        pread(descriptor.number(), out + done, bytes - done, static_cast<off_t>(offset + done));
    if (count == 0) refuse_short_file();
    if (count < 0 && errno != EINTR) fail_to_read(file, errno);
    if (count > 0) done += static_cast<std::size_t>(count);
  }
  if (type.dtype == DType::boolean) {
    std::transform(out, out + bytes, out,
                   [](std::byte each) { return std::min(each, std::byte{1}); });
  }
  return for_state(std::move(tensor));
}

void ModelFiles::check_unchanged() const { mapped_->check_unchanged(); }

Program ModelFiles::program_of(Graph graph, std::vector<std::string> output_names) const {
  const GraphData& data = *GraphData::of(graph);
  if (output_names.size() != data.outputs.size())
    refuse("the graph has {} outputs, but {} names", data.outputs.size(), output_names.size());
  const LazyContents no_contents = std::async(std::launch::deferred, [] { return Contents(); });
  ProgramGraph only{.name = "main",
                    .graph = std::move(graph),
                    .outputs = std::move(output_names),
                    .contents = no_contents};
  for (const std::size_t feed : data.feeds)
    only.feeds.push_back({.subject = describe(data.nodes[feed]), .name = data.nodes[feed].name});
  for (const Node& node : data.nodes) {
    only.changes_variables |= node.writes_variable();
    only.fingerprint = mix(only.fingerprint, hash_text(node.name + node.op->name));
  }
  const RunEntry once{.origin = paths_[0].string(), .strands = {ScheduleStrand{.graphs = {0}}}};
  return ProgramDefinition::program({.devices = data.devices,
                                     .graphs = {only},
                                     .schedule = {once},
                                     .text_hash = only.fingerprint,
                                     .contents = no_contents,
                                     .files = paths_,
                                     .mapped_files = mapped_});
}

}  // namespace rondo
