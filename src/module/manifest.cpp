// The runtime's only file that includes nlohmann/json, which is slow to compile.

#include "module/manifest.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/version.h"
#include "module/module.h"

namespace anyshape {

using Json = nlohmann::json;

static void to_json(Json& json, DType type) { json = short_name(type); }

static void from_json(const Json& json, DType& type) {
  const auto parsed = json == "string" ? DType::string : parse_dtype(json.get<std::string>());
  if (!parsed) fail(ErrorCode::invalid_model, "its manifest names an unknown element type");
  type = *parsed;
}

namespace module {

static void to_json(Json& json, const DeclaredDimension& dimension) {
  if (dimension.size >= 0) {
    json = dimension.size;
  } else if (!dimension.name.empty()) {
    json = dimension.name;
  }
}

static void from_json(const Json& json, DeclaredDimension& dimension) {
  if (json.is_string()) {
    json.get_to(dimension.name);
  } else if (!json.is_null()) {
    json.get_to(dimension.size);
  }
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DeclaredTensor, name, type, shape)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Signature, inputs, outputs, producer_name, graph_name,
                                   graph_description, domain, description, version, metadata)
// NOLINTNEXTLINE(modernize-avoid-c-arrays): the macro declares one.
NLOHMANN_JSON_SERIALIZE_ENUM(PortKind, {{PortKind::tensor, "tensor"},
                                        {PortKind::sequence, "sequence"},
                                        {PortKind::optional, "optional"},
                                        {PortKind::optional_sequence, "optional_sequence"},
                                        {PortKind::initializer, "initializer"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Manifest::Blob, offset, size, checksum)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Manifest::Constant, type, shape, data)

static void to_json(Json& json, const OpenInput& input) {
  json = input.declared;
  json["kind"] = input.declared.kind;
  json["has_rank"] = input.declared.has_rank;
  json["position"] = input.position;
}

static void from_json(const Json& json, OpenInput& input) {
  json.get_to(input.declared);
  json.at("kind").get_to(input.declared.kind);
  json.at("has_rank").get_to(input.declared.has_rank);
  json.at("position").get_to(input.position);
}

static void to_json(Json& json, const Manifest::Graph& graph) {
  json["model"] = graph.model;
  json["weights"] = graph.weights;
  for (const auto& [key, value] : graph.options) {
    json[key] = std::visit([](const auto& alternative) { return Json(alternative); }, value);
  }
}

static Manifest::Value option_value(const Option& option, const Json& json) {
  switch (option.kind()) {
    case OptionKind::boolean:
      return json.get<bool>();
    case OptionKind::text:
      return json.get<std::string>();
    case OptionKind::sizes:
      return json.get<NamedSizes>();
    case OptionKind::arrays:
      return json.get<Manifest::Constants>();
    case OptionKind::names:
      break;
  }
  internal_error("a manifest cannot hold the option '{}'", option.key);
}

static void from_json(const Json& json, Manifest::Graph& graph) {
  json.at("model").get_to(graph.model);
  json.at("weights").get_to(graph.weights);
  for (const auto& item : json.items()) {
    if (item.key() == "model" || item.key() == "weights") continue;
    const Option* option = option_with_key(item.key());
    graph.options[item.key()] = option == nullptr ? false : option_value(*option, item.value());
  }
}

static void to_json(Json& json, const Manifest::Program& program) {
  json["target"] = program.target;
  json["system"] = program.system;
  json["plans"] = program.plans;
  json["image"] = program.image;
  json["weights"] = program.weights;
  if (program.prepared) json["prepared"] = *program.prepared;
}

static void from_json(const Json& json, Manifest::Program& program) {
  json.at("target").get_to(program.target);
  json.at("system").get_to(program.system);
  json.at("plans").get_to(program.plans);
  json.at("image").get_to(program.image);
  json.at("weights").get_to(program.weights);
  if (json.contains("prepared")) json.at("prepared").get_to(program.prepared.emplace());
}

// A manifest has only integers. Floats are dropped, since the JSON library would convert them to
// integers without a range check.
static void drop_floats(Json& root) {
  for (std::vector<Json*> pending{&root}; !pending.empty();) {
    Json& json = *pending.back();
    pending.pop_back();
    if (json.is_number_float()) json = nullptr;
    if (!json.is_structured()) continue;
    for (Json& item : json) pending.push_back(&item);
  }
}

std::string manifest_text(const Manifest& manifest) {
  Json json;
  json["format_version"] = format_version;
  json["written_by"] = std::string("anyshape ") + version();
  json["signature"] = manifest.signature;
  json["open_inputs"] = manifest.signature.open_inputs;
  // As lists of bytes, since JSON's strings can hold only UTF-8.
  json["strings"] = Json::array();
  for (const std::string& text : manifest.signature.strings) {
    json["strings"].push_back(std::vector<uint8_t>(text.begin(), text.end()));
  }
  json["blobs"] = manifest.blobs;
  if (manifest.graph) json["graph"] = *manifest.graph;
  json["programs"] = manifest.programs;
  if (!manifest.cache_key.empty()) json["cache_key"] = manifest.cache_key;
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Manifest parse_manifest(std::string_view text) {
  try {
    Json json = Json::parse(text.begin(), text.end());
    drop_floats(json);
    const auto format = json.at("format_version").get<int64_t>();
    if (format > format_version) {
      fail(ErrorCode::unsupported,
           "the module has format version {}, and Anyshape {} reads up to version {}; use a newer "
           "Anyshape, or compile the model again",
           format, version(), format_version);
    }
    if (format < oldest_format_version)
      fail(ErrorCode::invalid_model, "its manifest has no valid format version");
    Manifest manifest;
    json.at("signature").get_to(manifest.signature);
    if (json.contains("open_inputs")) json.at("open_inputs").get_to(manifest.signature.open_inputs);
    for (const Json& text : json.value("strings", Json::array())) {
      const auto bytes = text.get<std::vector<uint8_t>>();
      manifest.signature.strings.emplace_back(bytes.begin(), bytes.end());
    }
    json.at("blobs").get_to(manifest.blobs);
    if (json.contains("graph")) json.at("graph").get_to(manifest.graph.emplace(Manifest::Graph()));
    json.at("programs").get_to(manifest.programs);
    if (json.contains("cache_key")) json.at("cache_key").get_to(manifest.cache_key);
    return manifest;
  } catch (const Json::exception&) {
    fail(ErrorCode::invalid_model, "its manifest is malformed");
  }
}

}  // namespace module
}  // namespace anyshape
