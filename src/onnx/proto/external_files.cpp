#include "onnx/proto/external_files.h"

#include <set>

#include "base/error.h"
#include "onnx/proto/nesting.h"
#include "onnx/proto/tensor_reader.h"

namespace anyshape::onnx {
namespace {

std::set<std::string> external_locations(std::string_view model) try {
  std::set<std::string> locations;
  std::vector<std::pair<Message, std::string_view>> pending{{Message::model, model}};
  while (!pending.empty()) {
    const auto [kind, message] = pending.back();
    pending.pop_back();
    if (kind == Message::tensor) {
      if (auto location = TensorReader::external_location(message)) locations.insert(*location);
      continue;
    }
    for (protozero::pbf_reader reader = wire::open(message); reader.next();) {
      if (const auto child = child_of(kind, reader.tag_and_type())) {
        pending.emplace_back(*child, wire::text(reader));
      } else {
        reader.skip();
      }
    }
  }
  return locations;
} catch (const protozero::exception&) {
  return {};
}

}  // namespace

void open_external_files(const Source& source) {
  if (!source.open_external) return;
  for (const std::string& location : external_locations(source.model.text())) {
    try {
      source.open_external(location);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::invalid_model) throw;
    }
  }
}

}  // namespace anyshape::onnx
