#include "provider/compiled_part.h"

#include <algorithm>

#include "base/os/files.h"
#include "base/os/temporary.h"

namespace anyshape::provider {
namespace {

// The disk cache knows a model by its file, so a part is written to one. That of a model which is
// only in memory may be a secret, and stays off the disk.
runtime::Source source_of(const ort::Graph* graph, const Part& part) {
  module::Graph model = as_model(graph, part);
  const char* origin = ort::model_path(graph);
  if (origin == nullptr || origin[0] == '\0') {
    for (Bytes& weight : model.weights) weight = Bytes::copy(weight.data, weight.size);
    return runtime::source_of(model);
  }
  uint64_t bytes = model.model.size;
  for (const Bytes& weight : model.weights) bytes += weight.size;
  const os::TemporaryFolder folder(bytes);
  const std::string path = os::path_in(folder.path(), "part.anyshape");
  module::write_module({.graph = std::move(model)}, path);
  return runtime::open_source(path, runtime::Copies::cached);
}

}  // namespace

CompiledPart::CompiledPart(const ort::Graph* graph, const ort::Node* fused,
                           const runtime::Options& options)
    : CompiledPart(graph,
                   {ort::graph_nodes(graph), ort::node_inputs(fused), ort::node_outputs(fused)},
                   options) {}

CompiledPart::CompiledPart(const ort::Graph* graph, const Part& part,
                           const runtime::Options& options)
    : ort::Kernel{}, session_(source_of(graph, part), options) {
  for (const ort::ValueInfo* input : part.inputs) {
    inputs_.push_back(
        {ort::value_name(input), static_cast<DType>(ort::element_type(tensor_type_of(input)))});
  }
}

void CompiledPart::run(ort::KernelContext* context) {
  std::vector<std::vector<int64_t>> shapes(inputs_.size());
  std::vector<runtime::Input> inputs;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const ort::Value* value = nullptr;
    ort::check(ort::kernel_input(context, i, &value));
    shapes[i] = ort::dimensions(ort::OwnedTensorInfo(ort::tensor_info(value)).get());
    inputs.push_back({inputs_[i].name, inputs_[i].type, shapes[i], {}, ort::tensor_data(value)});
  }
  const std::vector<Array> outputs = session_.run(inputs).outputs;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Array& output = outputs[i];
    ort::Value* value = nullptr;
    ort::check(ort::kernel_output(context, i, output.shape.data(), output.shape.size(), &value));
    std::copy_n(output.bytes.data, output.bytes.size,
                static_cast<std::byte*>(ort::writable_data(value)));
  }
}

}  // namespace anyshape::provider
