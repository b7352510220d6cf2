// The elements of a TensorProto, from inside the model or from a file beside it.
#pragma once

#include <onnx/onnx_pb.h>

#include <filesystem>

#include "rondo/importer.hpp"

namespace rondo::importing {

/// Frees the elements of `proto`, so that a large model is not in memory twice.
Tensor take_tensor(onnx::TensorProto& proto, const std::filesystem::path& folder,
                   ModelFiles& files);

}  // namespace rondo::importing
