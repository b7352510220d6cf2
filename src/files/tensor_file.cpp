#include "files/tensor_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <fstream>

#include "core/buffer.hpp"
#include "core/same_bits.hpp"
#include "core/text.hpp"
#include "files/array_stream.hpp"
#include "files/file.hpp"
#include "files/file_kind.hpp"
#include "rondo/tensor_file.hpp"

namespace rondo {
namespace {

constexpr std::size_t most_open_files = 64;

// The format has no magic number, but its header is a JSON object of under 4 GiB.
bool is_safetensors(const std::filesystem::path& file) {
  std::error_code left_to_the_reader;
  if (!is_regular_file(file, left_to_the_reader)) return false;
  std::array<char, 9> start{};
  std::ifstream(file, std::ios::binary).read(start.data(), start.size());
  return file.extension() == ".safetensors" ||
         std::string_view(&start[4], 5) == std::string_view("\0\0\0\0{", 5);
}

std::string choose_tensor(const TensorSource& source, const std::vector<std::string>& names) {
  const bool is_lenient = !source.name && (source.is_input || source.fallback.empty());
  if (is_lenient && names.size() == 1) return names[0];
  const std::string& wanted = source.name ? *source.name : source.fallback;
  if (std::ranges::binary_search(names, wanted) && (source.name || !wanted.empty())) return wanted;
  std::string without_graph = wanted.substr(wanted.find('/') + 1);
  if (is_lenient && !wanted.empty() && std::ranges::binary_search(names, without_graph))
    return without_graph;
  // Outputs are saved as graph/node.
  const auto is_its_output = [&](const std::string& name) { return name.ends_with('/' + wanted); };
  if (!source.name && std::ranges::count_if(names, is_its_output) == 1)
    return *std::ranges::find_if(names, is_its_output);
  NearestName nearest(wanted);
  for (const std::string& name : names) nearest.offer(name);
  fail(Code::not_found, "\"{}\" has {}, and {}{}{}", source.file.string(),
       counted(names.size(), "tensor"),
       wanted.empty() ? "the one to read needs naming" : "none is called \"" + wanted + '"',
       is_lenient || source.name ? "" : " (the key \"tensor\" picks one)", nearest.suggestion());
}

ArrayLayout read_array_header(ArrayStream& stream, const std::filesystem::path& file) {
  const std::string magic = stream.read_header(4);
  if (const auto layout = read_npy_header(stream, magic)) return *layout;
  if (const auto layout = read_idx_header(stream, magic)) return *layout;
  refuse_wrong_kind(file, FileRole::tensor, "it");
  refuse("it is not a .npy, safetensors or IDX file: it starts with the bytes {:02x}",
         fmt::join(std::vector<unsigned char>(magic.begin(), magic.end()), " "));
}

template <class Read>
auto read_member(const TensorSource& source, const NpzArchive& archive, const std::stop_token& stop,
                 const Read& read) {
  const std::string name = choose_tensor(source, archive.names());
  try {
    ArrayStream stream(source.file, archive.open(name), stop);
    const std::optional<ArrayLayout> layout = read_npy_header(stream, stream.read_header(4));
    if (!layout) refuse("it is not in the .npy format");
    check_size(layout->type);
    return read(stream, *layout);
  } catch (const Error& error) {
    throw Error(with_context(fmt::format("\"{}\": array \"{}\"", source.file.string(), name),
                             error.status()));
  }
}

// `archive` is null unless the file is one.
template <class Read>
auto read_array(const TensorSource& source, const NpzArchive* archive, const std::stop_token& stop,
                const Read& read) {
  if (archive != nullptr) return read_member(source, *archive, stop, read);
  ArrayStream stream(source.file, std::make_unique<FileStream>(source.file), stop);
  try {
    const ArrayLayout layout = read_array_header(stream, source.file);
    if (source.name) refuse("its one tensor has no name, so leave \"{}\" out", *source.name);
    check_size(layout.type);
    return read(stream, layout);
  } catch (const Error& error) {
    throw Error(with_context(fmt::format("\"{}\"", source.file.string()), error.status()));
  }
}

}  // namespace

const SafetensorsReader* TensorReader::safetensors_in(const std::filesystem::path& file) {
  if (const auto known = open_.find(file); known != open_.end()) return &known->second;
  if (!is_safetensors(file)) return nullptr;
  if (open_.size() == most_open_files) open_.clear();
  return &open_.try_emplace(file, file, stop_).first->second;
}

const NpzArchive* TensorReader::npz_in(const std::filesystem::path& file) {
  if (const auto known = archives_.find(file); known != archives_.end()) return &known->second;
  if (!NpzArchive::is_one(file)) return nullptr;
  if (archives_.size() == most_open_files) archives_.clear();
  return &archives_.try_emplace(file, file).first->second;
}

TensorSource TensorReader::resolve(const TensorSource& source) {
  if (const SafetensorsReader* const reader = safetensors_in(source.file))
    return {source.file, choose_tensor(source, reader->names())};
  const NpzArchive* const archive = npz_in(source.file);
  return {source.file, archive != nullptr ? choose_tensor(source, archive->names()) : source.name};
}

Tensor TensorReader::read(const TensorSource& source, MappedFiles* mapped) {
  if (const SafetensorsReader* const reader = safetensors_in(source.file))
    return reader->read(choose_tensor(source, reader->names()), mapped);
  return read_array(source, npz_in(source.file), stop_,
                    [&](ArrayStream& stream, const ArrayLayout& layout) {
                      return stream.read_elements(layout, mapped);
                    });
}

TensorType TensorReader::type(const TensorSource& source) {
  if (const SafetensorsReader* const reader = safetensors_in(source.file))
    return reader->type(choose_tensor(source, reader->names()));
  return read_array(source, npz_in(source.file), {},
                    [](ArrayStream&, const ArrayLayout& layout) { return layout.type; });
}

Tensor as_declared(Tensor tensor, DType declared) {
  if (!is_saved_as(declared, tensor.dtype()) || tensor.card()) return tensor;
  // A bf16 is the upper half of the f32 of equal value.
  const std::span wide = tensor.elements<float>();
  const auto bits_of = [](float element) { return std::bit_cast<std::uint32_t>(element); };
  if (std::ranges::any_of(wide, [&](float element) { return (bits_of(element) & 0xffffU) != 0; }))
    return tensor;
  Tensor narrow(declared, tensor.shape());
  std::ranges::transform(wide, narrow.mutable_elements<BF16>().begin(), [&](float element) {
    return std::bit_cast<BF16>(static_cast<std::uint16_t>(bits_of(element) >> 16U));
  });
  return narrow;
}

Tensor load_tensor(const std::filesystem::path& file, const std::optional<std::string>& name) {
  return TensorReader().read({file, name});
}

Tensor detail::load_input(const std::filesystem::path& file, const std::optional<std::string>& name,
                          const std::string& node) {
  return TensorReader().read({file, name, node, true});
}

bool detail::have_same_bits(const Tensor& left, const Tensor& right) {
  return same_bits(left, right);
}

std::vector<std::string> tensor_names(const std::filesystem::path& file) {
  if (is_safetensors(file)) return SafetensorsReader(file).names();
  if (NpzArchive::is_one(file)) return NpzArchive(file).names();
  std::ignore = TensorReader().type({file});
  return {};
}

void save_tensors(const std::map<std::string, Tensor>& tensors, const std::filesystem::path& file) {
  if (file.extension() == ".npy")
    refuse("\"{}\" would not be .npy; use save_tensor", file.string());
  if (file.extension() == ".npz")
    refuse("\"{}\" would not be .npz, which Rondo only reads; end it in .safetensors",
           file.string());
  for (const auto& [name, tensor] : tensors) {
    if (!tensor) refuse("cannot write \"{}\": \"{}\" holds no tensor", file.string(), name);
  }
  write_safetensors(file, {tensors});
}

}  // namespace rondo
