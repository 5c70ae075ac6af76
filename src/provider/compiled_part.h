#pragma once

#include <string>
#include <vector>

#include "provider/part.h"
#include "runtime/session.h"

namespace anyshape::provider {

/// The kernel of a node into which ONNX Runtime has fused a Part. It needs nothing of the graph
/// afterwards. Any number of threads may run it at once.
class CompiledPart : public ort::Kernel {
 public:
  CompiledPart(const ort::Graph* graph, const ort::Node* fused, const runtime::Options& options);

  void run(ort::KernelContext* context);

 private:
  CompiledPart(const ort::Graph* graph, const Part& part, const runtime::Options& options);

  struct Port {
    std::string name;
    DType type;
  };
  std::vector<Port> inputs_;
  runtime::Session session_;
};

}  // namespace anyshape::provider
