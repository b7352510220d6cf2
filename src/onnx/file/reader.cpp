// From the messages of ONNX's schema to the structs of model.hpp.
#include <fcntl.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "files/file_kind.hpp"
#include "onnx/errors.hpp"
#include "onnx/file/model.hpp"
#include "onnx/file/tensors.hpp"
#include "rondo/function_ref.hpp"

namespace rondo::importing {
namespace {

// Fields that ONNX added after 1.12.
constexpr int node_overload_field = 8;
constexpr int function_defaults_field = 11;
constexpr int function_overload_field = 13;

// Goes by the wire format, which is the same whether or not the installed schema has the field.
Texts field_numbered(const google::protobuf::MessageLite& message, int number) {
  google::protobuf::UnknownFieldSet fields;
  Texts found;
  if (!fields.ParseFromString(message.SerializeAsString())) return found;
  for (int index = 0; index < fields.field_count(); ++index) {
    const google::protobuf::UnknownField& field = fields.field(index);
    if (field.number() == number && field.type() == field.TYPE_LENGTH_DELIMITED)
      found.emplace_back(field.length_delimited());
  }
  return found;
}

bool is_default_domain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

template <class Message>
std::string full_name(const Message& message, const std::string& name, int overload_field) {
  if (is_default_domain(message.domain())) return name;
  const Texts overload = field_numbered(message, overload_field);
  const bool is_overloaded = !overload.empty() && !overload.back().empty();
  return message.domain() + '.' + name + (is_overloaded ? ':' + overload.back() : "");
}

template <class Message>
std::int64_t opset_of(const Message& message) {
  for (const onnx::OperatorSetIdProto& opset : message.opset_import()) {
    if (is_default_domain(opset.domain())) return opset.version();
  }
  return 0;
}

onnx::ModelProto parse_model(const std::filesystem::path& file) {
  const auto fail_to_read = [](int number) {
    throw Error(number == ENOENT ? Code::not_found : Code::invalid_argument,
                "cannot read it: " + std::generic_category().message(number));
  };
  refuse_wrong_kind(file, FileRole::onnx_model, "it");
  const int descriptor = open(file.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) fail_to_read(errno);
  google::protobuf::io::FileInputStream stream(descriptor, 1 << 18);
  stream.SetCloseOnDelete(true);
  onnx::ModelProto model;
  const bool is_parsed = model.ParseFromZeroCopyStream(&stream);
  if (stream.GetErrno() != 0) fail_to_read(stream.GetErrno());
  if (stream.ByteCount() == 0) refuse("the file is empty");
  if (!is_parsed || !model.has_graph()) refuse("it is not an ONNX model, or it is cut short");
  return model;
}

class Reader {
 public:
  Reader(std::filesystem::path folder, ModelFiles& files, std::vector<Status>& faults)
      : folder_(std::move(folder)), files_(files), faults_(faults) {}

  OnnxGraph read_graph(onnx::GraphProto& proto) {
    OnnxGraph graph;
    for (const auto& input : proto.input()) graph.inputs.push_back(read_value("input", input));
    for (const auto& output : proto.output()) graph.outputs.push_back(read_value("output", output));
    for (onnx::TensorProto& tensor : *proto.mutable_initializer())
      graph.initializers.push_back({tensor.name(), read_tensor(tensor, tensor.name())});
    for (const onnx::SparseTensorProto& sparse : proto.sparse_initializer())
      attempt("tensor", sparse.values().name(), [] { unsupported("a sparse tensor"); });
    for (onnx::NodeProto& node : *proto.mutable_node()) graph.nodes.push_back(read_node(node));
    return graph;
  }

  OnnxFunction read_function(onnx::FunctionProto& proto) {
    OnnxFunction function{.opset = opset_of(proto)};
    for (const std::string& bytes : field_numbered(proto, function_defaults_field)) {
      onnx::AttributeProto attribute;
      if (!attribute.ParseFromString(bytes))
        refuse("function \"{}\" has a malformed attribute", proto.name());
      // A graph here has escaped protobuf's limit on nesting.
      if (attribute.has_g()) unsupported("a graph as an attribute of \"{}\"", proto.name());
      function.defaults[attribute.name()] = read_attribute(attribute, proto.name());
    }
    for (const std::string& name : proto.input()) function.body.inputs.push_back({name});
    for (const std::string& name : proto.output()) function.body.outputs.push_back({name});
    for (onnx::NodeProto& node : *proto.mutable_node())
      function.body.nodes.push_back(read_node(node));
    return function;
  }

 private:
  // Many tensors may share one cause, such as a missing file. The first of them stands for all.
  void attempt(std::string_view kind, const std::string& name, FunctionRef<void()> step) {
    try {
      step();
    } catch (const Error& error) {
      const auto has_same_cause = [&](const Status& fault) {
        return fault.message().ends_with(error.what());
      };
      if (faults_.size() < most_faults && std::ranges::none_of(faults_, has_same_cause))
        faults_.emplace_back(error.code(), fmt::format("{} \"{}\": {}", kind, name, error.what()));
    }
  }

  Tensor read_tensor(onnx::TensorProto& proto, const std::string& name) {
    Tensor tensor;
    attempt("tensor", name, [&] { tensor = take_tensor(proto, folder_, files_); });
    return tensor;
  }

  OnnxValue read_value(std::string_view kind, const onnx::ValueInfoProto& proto) {
    OnnxValue value{proto.name()};
    attempt(kind, proto.name(), [&] {
      if (proto.type().value_case() == onnx::TypeProto::VALUE_NOT_SET) return;
      if (proto.type().has_sequence_type()) unsupported("a sequence");
      if (proto.type().has_optional_type()) unsupported("an optional");
      if (!proto.type().has_tensor_type()) unsupported("a value that is no dense tensor");
      const onnx::TypeProto::Tensor& type = proto.type().tensor_type();
      if (type.elem_type() != 0) value.dtype = dtype_numbered(type.elem_type());
      if (!type.has_shape()) return;
      value.shape = {};
      for (const auto& axis : type.shape().dim()) {
        const bool is_known = axis.has_dim_value() && axis.dim_value() >= 0;
        value.shape.push_back(is_known ? axis.dim_value() : unknown_extent);
      }
    });
    return value;
  }

  OnnxAttribute read_attribute(onnx::AttributeProto& proto, const std::string& owner) {
    if (!proto.ref_attr_name().empty()) return AttributeReference{proto.ref_attr_name()};
    switch (proto.type()) {
      case onnx::AttributeProto::INT:
        return std::int64_t{proto.i()};
      case onnx::AttributeProto::FLOAT:
        return double{proto.f()};
      case onnx::AttributeProto::STRING:
        return proto.s();
      case onnx::AttributeProto::TENSOR:
        return read_tensor(*proto.mutable_t(), owner);
      case onnx::AttributeProto::INTS:
        return Integers(proto.ints().begin(), proto.ints().end());
      case onnx::AttributeProto::FLOATS:
        return Numbers(proto.floats().begin(), proto.floats().end());
      case onnx::AttributeProto::STRINGS:
        return Texts(proto.strings().begin(), proto.strings().end());
      case onnx::AttributeProto::GRAPH:
        return std::make_shared<const OnnxGraph>(read_graph(*proto.mutable_g()));
      default:
        return {};
    }
  }

  OnnxNode read_node(onnx::NodeProto& proto) {
    OnnxNode node{.name = proto.name(),
                  .op = full_name(proto, proto.op_type(), node_overload_field),
                  .inputs = {proto.input().begin(), proto.input().end()},
                  .outputs = {proto.output().begin(), proto.output().end()}};
    if (node.name.empty() && !node.outputs.empty()) node.name = node.outputs[0];
    for (onnx::AttributeProto& attribute : *proto.mutable_attribute())
      node.attributes[attribute.name()] = read_attribute(attribute, node.name);
    return node;
  }

  static constexpr std::size_t most_faults = 1000;

  std::filesystem::path folder_;
  ModelFiles& files_;
  std::vector<Status>& faults_;
};

}  // namespace

OnnxFile read_onnx(const std::filesystem::path& file, ModelFiles& files) {
  onnx::ModelProto proto = parse_model(file);
  OnnxFile model{.opset = opset_of(proto)};
  Reader reader(file.parent_path(), files, model.faults);
  model.graph = reader.read_graph(*proto.mutable_graph());
  for (onnx::FunctionProto& function : *proto.mutable_functions()) {
    const std::string name = full_name(function, function.name(), function_overload_field);
    model.functions[name] = reader.read_function(function);
  }
  return model;
}

}  // namespace rondo::importing
