#include "files/file_kind.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <initializer_list>

#include "rondo/status.hpp"

namespace rondo {
namespace file_kinds {
namespace {

using namespace std::string_view_literals;

// The kinds of one family call for the same remedy.
enum class Family {
  lfs_pointer,
  web_page,
  folder,
  model_folder,
  archive,
  gzip,
  pytorch,
  pickle,
  gguf,
  hdf5,
  onnx,
  sentencepiece,
  safetensors,
  npy,
  npz,
  csv,
  table,
  picture,
  other,
};

struct Kind {
  std::string_view name;
  Family family = Family::other;
};

struct MagicNumber {
  std::string_view bytes;
  Kind kind;
  std::size_t offset = 0;
};

constexpr Kind pytorch_file{"a PyTorch file", Family::pytorch};
constexpr Kind excel_workbook{"an Excel workbook", Family::table};
constexpr Kind arrow_table{"an Arrow table", Family::table};

// No program starts with one of these by chance, since none is plain text that YAML allows.
constexpr std::array magic_numbers{
    MagicNumber{"\x93NUMPY", {"a NumPy .npy file", Family::npy}},
    // What torch.save wrote before its files were zip archives.
    MagicNumber{"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19", pytorch_file, 2},
    MagicNumber{"PAR1\x15", {"a Parquet table", Family::table}},
    MagicNumber{"ARROW1\0"sv, arrow_table},
    MagicNumber{"SQLite format 3\0"sv, {"an SQLite database", Family::table}},
    MagicNumber{"\x89HDF\r\n\x1a\n", {"an HDF5 file", Family::hdf5}},
    MagicNumber{"\x89PNG\r\n\x1a\n", {"a PNG picture", Family::picture}},
    MagicNumber{"\xff\xd8\xff", {"a JPEG picture", Family::picture}},
    MagicNumber{"%PDF-", {"a PDF document"}},
    MagicNumber{"\177ELF", {"an ELF executable or library"}},
    MagicNumber{"\x1f\x8b\x08", {"a gzip file", Family::gzip}},
    MagicNumber{"\3757zXZ", {"an xz file", Family::archive}},
    MagicNumber{"\x28\xb5\x2f\xfd", {"a zstd file", Family::archive}},
    MagicNumber{"ustar\0"sv, {"a tar archive", Family::archive}, 257},
    MagicNumber{"ustar  \0"sv, {"a tar archive", Family::archive}, 257},
};

// The first bytes of a file, and the extension of its name.
struct FileStart {
  std::string_view bytes;
  std::string extension;
  bool is_whole = false;

  [[nodiscard]] bool has(std::size_t offset, std::string_view wanted) const {
    return offset <= bytes.size() && bytes.substr(offset).starts_with(wanted);
  }
  [[nodiscard]] bool has_one_of(std::size_t offset, std::string_view choices) const {
    return offset < bytes.size() && choices.find(bytes[offset]) != std::string_view::npos;
  }
  [[nodiscard]] bool has_in_range(std::size_t offset, unsigned least, unsigned most) const {
    return offset < bytes.size() && at(offset) >= least && at(offset) <= most;
  }
  [[nodiscard]] unsigned at(std::size_t offset) const {
    return static_cast<unsigned char>(bytes[offset]);
  }
};

// A zip archive starts with its first entry, whose name tells who wrote it.
Kind kind_of_zip(const FileStart& start) {
  constexpr std::size_t name_offset = 30;
  const std::string_view first =
      start.bytes.size() < name_offset
          ? ""
          : start.bytes.substr(name_offset, start.at(26) + (std::size_t{start.at(27)} << 8U));
  if (first.ends_with(".npy")) return {"a NumPy .npz archive", Family::npz};
  if (first.ends_with("/data.pkl") || first.ends_with("/data/0") || start.extension == ".pt" ||
      start.extension == ".pth")
    return pytorch_file;
  if (start.extension == ".xlsx" || start.extension == ".xlsm" || first.starts_with("xl/") ||
      start.bytes.find("xl/_rels/") != std::string_view::npos)
    return excel_workbook;
  return {"a zip archive", Family::archive};
}

std::optional<Kind> binary_kind_of(const FileStart& start) {
  // This comes first, since the length of its header may look like any short magic number.
  if (start.has(4, "\0\0\0\0"sv) && start.has_one_of(8, "{ \t\r\n"))
    return Kind{"a safetensors file", Family::safetensors};
  if (start.has(0, "PK\3\4") || start.has(0, "PK\5\6")) return kind_of_zip(start);
  for (const MagicNumber& magic : magic_numbers) {
    if (start.has(magic.offset, magic.bytes)) return magic.kind;
  }
  if (start.has(0, "GGUF") && start.has(5, "\0\0"sv)) return Kind{"a GGUF model", Family::gguf};
  if (start.has(0, "\x80") && start.has_in_range(1, 2, 5))
    return Kind{"a Python pickle", Family::pickle};
  // Word's older files start in the same way, and so may anything that is not an Arrow stream.
  if (start.has(0, "\xd0\xcf\x11\xe0") && start.extension == ".xls") return excel_workbook;
  if (start.has(0, "\xff\xff\xff\xff") && start.extension == ".arrow") return arrow_table;
  // Protobuf has no magic number. A model has its ir_version, and then the tag of a later field.
  if (start.has(0, "\x08") && start.has_in_range(1, 1, 31) &&
      start.has_one_of(2, "\x12\x1a\x22\x28\x32\x3a\x42"))
    return Kind{"an ONNX model", Family::onnx};
  if (start.has(0, "\n") && start.has(2, "\n\x05<") && start.has(8, ">"))
    return Kind{"a SentencePiece tokenizer", Family::sentencepiece};
  return std::nullopt;
}

bool is_web_page(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  const auto matches = [](char found, char wanted) {
    return found == wanted || (wanted >= 'a' && wanted <= 'z' && found == wanted - 'a' + 'A');
  };
  return std::ranges::any_of(std::array{"<!doctype html"sv, "<html"sv}, [&](std::string_view tag) {
    return std::ranges::equal(text.substr(0, tag.size()), tag, matches);
  });
}

// Whether the first two lines have the same number of columns, and the first cannot start a program
// or a JSON object.
bool is_csv(std::string_view text, bool is_whole) {
  const std::size_t end = text.find('\n');
  if (end == std::string_view::npos || text.find('\0') != std::string_view::npos) return false;
  const std::string_view first = text.substr(0, end + 1);
  const std::string_view rest = text.substr(end + 1);
  const std::string_view second = rest.substr(0, rest.find('\n'));
  if (first.find_first_not_of(" \t\r\n,;") == std::string_view::npos) return false;
  for (const std::string_view mark :
       {"#", "%YAML", "%TAG", "---", "- ", "!", "&", "? ", "<", "{", "["}) {
    if (first.substr(first.find_first_not_of(" \t")).starts_with(mark)) return false;
  }
  for (const std::string_view mark : {": ", ":\t", ":\r", ":\n"}) {
    if (first.find(mark) != std::string_view::npos) return false;
  }
  const bool is_second_cut = !is_whole && second.size() == rest.size();
  return std::ranges::any_of(",;\t"sv, [&](char separator) {
    const auto count = std::ranges::count(first, separator);
    return count > 0 && (is_second_cut || count == std::ranges::count(second, separator));
  });
}

std::optional<Kind> text_kind_of(const FileStart& start) {
  std::string_view text = start.bytes;
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  if (text.starts_with("version https://git-lfs."))
    return Kind{"a Git LFS pointer", Family::lfs_pointer};
  if (is_web_page(text)) return Kind{"an HTML page", Family::web_page};
  if (is_csv(text, start.is_whole)) return Kind{"a CSV table", Family::csv};
  return std::nullopt;
}

std::optional<Kind> kind_of(const std::filesystem::path& file) {
  std::error_code left_to_the_reader;
  if (is_directory(file, left_to_the_reader)) {
    return exists(file / "config.json", left_to_the_reader)
               ? Kind{"the folder of a Hugging Face model", Family::model_folder}
               : Kind{"a folder", Family::folder};
  }
  if (!is_regular_file(file, left_to_the_reader)) return std::nullopt;
  // Enough for the first row of a table with some thousand columns.
  std::string bytes(std::size_t{1} << 15, '\0');
  std::ifstream stream(file, std::ios::binary);
  stream.read(bytes.data(), std::ssize(bytes));
  bytes.resize(static_cast<std::size_t>(stream.gcount()));
  const FileStart start{bytes, file.extension().string(), stream.eof()};
  const std::optional<Kind> binary = binary_kind_of(start);
  return binary ? binary : text_kind_of(start);
}

bool is_among(Family family, std::initializer_list<Family> families) {
  return std::ranges::find(families, family) != families.end();
}

bool may_have(Family family, FileRole role) {
  using enum Family;
  switch (role) {
    case FileRole::tensor:
      return is_among(family, {npy, npz, safetensors});
    case FileRole::table:
      return is_among(family, {csv, gzip});
    case FileRole::safetensors:
    case FileRole::checkpoint:
      return family == safetensors;
    case FileRole::onnx_model:
      return family == onnx;
    case FileRole::model_folder:
      return is_among(family, {folder, model_folder});
    case FileRole::any_contents:
      return !is_among(family, {lfs_pointer, web_page, folder, model_folder});
    case FileRole::program:
    case FileRole::json:
      break;
  }
  return false;
}

struct RoleText {
  std::string_view name;
  /// For a kind that has no remedy of its own.
  std::string_view remedy;
};

RoleText text_of(FileRole role) {
  switch (role) {
    case FileRole::program:
      return {"a program", "give a YAML file, which may name data and weights"};
    case FileRole::tensor:
      return {"a tensor file", "give a .npy, .npz, safetensors or IDX file"};
    case FileRole::safetensors:
      return {"a safetensors file", "give the weights as safetensors"};
    case FileRole::table:
      return {"a CSV table", "export it as CSV"};
    case FileRole::checkpoint:
      return {"a checkpoint", "give a file that --checkpoint or save_checkpoint wrote"};
    case FileRole::onnx_model:
      return {"an ONNX model", "give the model's .onnx file"};
    case FileRole::model_folder:
      return {"a model's folder", "give the folder that has the model's config.json"};
    case FileRole::json:
      return {"a JSON file", "give the model's own .json file"};
    case FileRole::any_contents:
      break;
  }
  return {"the file itself", "put the file in its place"};
}

// How to get tensors that Rondo reads out of a file.
std::string_view conversion_of(Family family) {
  switch (family) {
    case Family::pytorch:
      return "convert it with safetensors.torch.save_file(torch.load(FILE), \"model.safetensors\")";
    case Family::pickle:
      return "load it in Python, and save its arrays with numpy.save";
    case Family::hdf5:
      return "read it with h5py, and save its arrays with numpy.save";
    case Family::csv:
      return "name it as the file of a data set, or convert it with numpy.save";
    case Family::table:
      return "export it as CSV, and name that as the file of a data set";
    case Family::picture:
      return "decode it, as with Pillow, and save its pixels with numpy.save";
    default:
      return {};
  }
}

std::string_view remedy_for(Family family, FileRole role) {
  using enum Family;
  const bool wants_model = role == FileRole::program || role == FileRole::onnx_model;
  if (family == web_page)
    return "a download has probably failed, so check its address and your access, and repeat it";
  if (family == archive || family == gzip) return "unpack it, and give what it holds";
  if (role == FileRole::checkpoint || role == FileRole::table) return {};
  if (family == gguf) return "download the original model, with safetensors, for rondo generate";
  if (family == sentencepiece) return "give the model's tokenizer.json";
  if (family == model_folder && wants_model) return "run it with rondo generate";
  if (family == pytorch && wants_model)
    return "export the model with torch.onnx.export, and run the .onnx file";
  if (family == onnx) return "run it with rondo run, under a name that ends in .onnx";
  if (role == FileRole::program && is_among(family, {csv, npz}))
    return "write a YAML program that names it as the file of a data set";
  if (role == FileRole::tensor || (role == FileRole::safetensors && family == pytorch))
    return conversion_of(family);
  return {};
}

}  // namespace
}  // namespace file_kinds

std::optional<std::string> describe_wrong_kind(const std::filesystem::path& file, FileRole role) {
  const std::optional<file_kinds::Kind> kind = file_kinds::kind_of(file);
  if (!kind || file_kinds::may_have(kind->family, role)) return std::nullopt;
  if (kind->family == file_kinds::Family::lfs_pointer)
    return fmt::format("{}; fetch the file itself with \"git lfs pull\"", kind->name);
  const file_kinds::RoleText wanted = file_kinds::text_of(role);
  const std::string_view remedy = file_kinds::remedy_for(kind->family, role);
  return fmt::format("{}, not {}; {}", kind->name, wanted.name,
                     remedy.empty() ? wanted.remedy : remedy);
}

void refuse_wrong_kind(const std::filesystem::path& file, FileRole role, std::string_view name) {
  if (const std::optional<std::string> wrong = describe_wrong_kind(file, role))
    throw Error(Code::invalid_argument, fmt::format("{} is {}", name, *wrong));
}

}  // namespace rondo
