#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace anyshape::cli {

/// A JSON value. It hides nlohmann/json, which is too slow to compile in every command.
class Json {
 public:
  Json();  ///< null
  Json(bool value);
  Json(int64_t value);
  template <std::integral Integer>
  Json(Integer value) : Json(static_cast<int64_t>(value)) {}
  Json(double value);
  Json(std::string_view text);
  Json(const std::string& text) : Json(std::string_view(text)) {}
  Json(const char* text) : Json(std::string_view(text)) {}
  template <typename Held>
  Json(const std::optional<Held>& value) : Json(value ? Json(*value) : Json()) {}

  Json(const Json& other);
  Json(Json&& other) noexcept;
  Json& operator=(Json other) noexcept;
  ~Json();

  /// Its keys keep their order.
  static Json object(std::initializer_list<std::pair<std::string_view, Json>> members = {});
  static Json array();
  template <typename Items, typename ToJson = std::identity>
  static Json array(const Items& items, const ToJson& to_json = {}) {
    Json result = array();
    for (const auto& item : items) result.append(std::invoke(to_json, item));
    return result;
  }
  void set(std::string_view key, Json value);
  void append(Json item);

  /// In ASCII alone. A negative `indent` gives one line.
  std::string dump(int indent) const;

  // Reading. Whatever is malformed, missing or of another kind is an `invalid_input` error.
  static Json parse(std::string_view text);
  Json at(std::string_view key) const;
  std::vector<Json> items() const;
  int64_t integer() const;
  double real() const;
  std::string text() const;

 private:
  struct Value;
  std::unique_ptr<Value> value_;
};

}  // namespace anyshape::cli
