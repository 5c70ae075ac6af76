#include "cli/json.h"

#include <nlohmann/json.hpp>

#include "base/error.h"

namespace anyshape::cli {

using Tree = nlohmann::ordered_json;

struct Json::Value {
  Tree tree;
};

namespace {

void require(bool holds, std::string_view kind, const Tree& found) {
  if (!holds) fail(ErrorCode::invalid_input, "expected {}, but found {}", kind, found.type_name());
}

}  // namespace

Json::Json() : value_(std::make_unique<Value>()) {}
Json::Json(bool value) : Json() { value_->tree = value; }
Json::Json(int64_t value) : Json() { value_->tree = value; }
Json::Json(double value) : Json() { value_->tree = value; }
Json::Json(std::string_view text) : Json() { value_->tree = text; }
Json::Json(const Json& other) : Json() { value_->tree = other.value_->tree; }
Json::Json(Json&& other) noexcept = default;
Json::~Json() = default;

Json& Json::operator=(Json other) noexcept {
  value_ = std::move(other.value_);
  return *this;
}

Json Json::object(std::initializer_list<std::pair<std::string_view, Json>> members) {
  Json result;
  result.value_->tree = Tree::object();
  for (const auto& [key, value] : members) result.set(key, value);
  return result;
}

Json Json::array() {
  Json result;
  result.value_->tree = Tree::array();
  return result;
}

void Json::set(std::string_view key, Json value) {
  value_->tree[std::string(key)] = std::move(value.value_->tree);
}

void Json::append(Json item) { value_->tree.push_back(std::move(item.value_->tree)); }

std::string Json::dump(int indent) const {
  return value_->tree.dump(indent, ' ', true, Tree::error_handler_t::replace);
}

Json Json::parse(std::string_view text) {
  // Copying a value recurses.
  const auto limit_depth = [](int depth, Tree::parse_event_t /*event*/, Tree& /*value*/) {
    if (depth > 64) fail(ErrorCode::invalid_input, "it nests too deeply");
    return true;
  };
  Json result;
  result.value_->tree = Tree::parse(text.begin(), text.end(), limit_depth, false);
  if (result.value_->tree.is_discarded()) fail(ErrorCode::invalid_input, "it is not JSON");
  return result;
}

Json Json::at(std::string_view key) const {
  const auto found = value_->tree.find(std::string(key));
  if (found == value_->tree.end()) fail(ErrorCode::invalid_input, "it has no '{}'", key);
  Json result;
  result.value_->tree = *found;
  return result;
}

std::vector<Json> Json::items() const {
  require(value_->tree.is_array(), "an array", value_->tree);
  std::vector<Json> result;
  for (const Tree& item : value_->tree) result.emplace_back().value_->tree = item;
  return result;
}

int64_t Json::integer() const {
  require(value_->tree.is_number_integer(), "an integer", value_->tree);
  return value_->tree.get<int64_t>();
}

double Json::real() const {
  require(value_->tree.is_number(), "a number", value_->tree);
  return value_->tree.get<double>();
}

std::string Json::text() const {
  require(value_->tree.is_string(), "a string", value_->tree);
  return value_->tree.get<std::string>();
}

}  // namespace anyshape::cli
