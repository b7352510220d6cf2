// An ONNX file as plain data. Only this folder knows protobuf.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "rondo/attributes.hpp"
#include "rondo/importer.hpp"
#include "rondo/status.hpp"

namespace rondo::importing {

struct OnnxGraph;

using Numbers = std::vector<double>;
using Texts = std::vector<std::string>;

/// Inside a function, stands for the attribute of this name that the caller gives.
struct AttributeReference {
  std::string name;
};

/// `monostate` is for the kinds that no translator reads, such as sparse tensors.
using OnnxAttribute =
    std::variant<std::monostate, std::int64_t, double, std::string, Tensor, Integers, Numbers,
                 Texts, std::shared_ptr<const OnnxGraph>, AttributeReference>;
using OnnxAttributes = std::map<std::string, OnnxAttribute, std::less<>>;

struct OnnxNode {
  /// The node's own name, or else that of its first output.
  std::string name;
  /// As `Relu` in the default domain, and as `domain.Name` or `domain.Name:overload` in others.
  std::string op;
  /// An empty name is an input or output that is left out.
  Texts inputs;
  Texts outputs;
  OnnxAttributes attributes;
};

struct OnnxValue {
  std::string name;
  /// None if the model does not say.
  std::optional<DType> dtype{};
  Shape shape = Shape::unranked();
};

struct OnnxInitializer {
  std::string name;
  Tensor tensor;
};

struct OnnxGraph {
  std::vector<OnnxValue> inputs;
  std::vector<OnnxValue> outputs;
  std::vector<OnnxInitializer> initializers;
  std::vector<OnnxNode> nodes;
};

struct OnnxFunction {
  OnnxGraph body;
  OnnxAttributes defaults;
  /// Of the default domain, or 0 if the function does not name it.
  std::int64_t opset = 0;
};

struct OnnxFile {
  OnnxGraph graph;
  /// Of the default domain, or 0 if the model does not name it.
  std::int64_t opset = 0;
  /// By the `op` of the nodes that call them.
  std::map<std::string, OnnxFunction> functions;
  /// The tensors and types that could not be read. They are reported together.
  std::vector<Status> faults;
};

OnnxFile read_onnx(const std::filesystem::path& file, ModelFiles& files);

/// From a number of `TensorProto.DataType`. Throws `unimplemented` if Rondo has no such dtype.
DType dtype_numbered(std::int64_t number);

}  // namespace rondo::importing
