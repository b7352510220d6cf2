// What an importer of models needs beside a GraphBuilder: weights that stay in their files, and a
// Program made of its graph.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "rondo/export.h"
#include "rondo/graph.hpp"
#include "rondo/program.hpp"
#include "rondo/tensor.hpp"

namespace rondo {

class MappedFiles;

/// The files that a model comes from. One thread at a time may use it and its copies.
class RONDO_API ModelFiles {
 public:
  /// `model` is the file that names the others.
  explicit ModelFiles(std::filesystem::path model);

  /// The elements at `offset` of a file. A large tensor is mapped, and a graph shares it with no
  /// copy. Never write to the tensor. Throws an Error that names the file.
  [[nodiscard]] Tensor read(const std::filesystem::path& file, std::size_t offset,
                            const TensorType& type);

  /// Throws `failed_precondition` if a mapped file has been written in place since it was read.
  void check_unchanged() const;

  /// A program that runs `graph` once. Its inputs go by the names of their nodes. It refuses to
  /// write over the model's files, and fails if a mapped one changes.
  [[nodiscard]] Program program_of(Graph graph, std::vector<std::string> output_names) const;

 private:
  std::vector<std::filesystem::path> paths_;
  std::shared_ptr<MappedFiles> mapped_;
};

}  // namespace rondo
