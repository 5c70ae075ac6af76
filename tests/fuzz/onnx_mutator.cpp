// Changes one field of a model and mends the lengths around it, so that the result gets past the
// reader to the operators. Whatever reads as a message is taken for one, so this needs no schema.

#include <algorithm>
#include <cstring>
#include <limits>
#include <protozero/pbf_writer.hpp>

#include "fuzz.h"
#include "onnx/limits.h"
#include "onnx/operators/registry.h"
#include "onnx/proto/wire.h"
#include "support/random.h"

namespace anyshape::fuzz {
namespace {

using protozero::pbf_wire_type;

/// A field at any depth. Each comes after the message that holds it.
struct Field {
  int parent = -1;
  uint32_t tag = 0;
  pbf_wire_type type = pbf_wire_type::length_delimited;
  std::string value;  ///< The bytes of a number or a text.
  std::vector<int> children;
  uint32_t parent_tag = 0;

  bool is_like(const Field& other) const {
    return tag == other.tag && type == other.type && parent_tag == other.parent_tag;
  }
};

template <typename Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

template <typename Number>
Number number_at(const std::string& bytes, size_t offset = 0) {
  Number number = 0;
  std::memcpy(&number, &bytes[offset], sizeof number);
  return number;
}

class Model {
 public:
  explicit Model(std::string_view bytes) : fields_(1) { read_message(0, bytes, 0); }

  /// Without the model itself, which is number 0.
  int field_count() const { return static_cast<int>(fields_.size()) - 1; }
  Field& operator[](int number) { return fields_[number]; }

  /// Adds a copy of a field of `source`, which may be this model, to `parent`.
  void add(int parent, const Model& source, int number) {
    Field copy = source.fields_[number];
    const std::vector<int> children = std::exchange(copy.children, {});
    const int added = append(parent, std::move(copy));
    for (const int child : children) add(added, source, child);
  }

  void remove(int number) { std::erase(fields_[fields_[number].parent].children, number); }

  std::string bytes(int number = 0) const {
    std::string message = fields_[number].value;
    protozero::pbf_writer writer(message);
    for (const int child : fields_[number].children) {
      const Field& field = fields_[child];
      if (field.type == pbf_wire_type::varint) {
        writer.add_uint64(field.tag, number_at<uint64_t>(field.value));
      } else if (field.type == pbf_wire_type::fixed32) {
        writer.add_fixed32(field.tag, number_at<uint32_t>(field.value));
      } else {
        writer.add_bytes(field.tag, bytes(child));
      }
    }
    return message;
  }

 private:
  int append(int parent, Field field) {
    field.parent = parent;
    field.parent_tag = fields_[parent].tag;
    fields_.push_back(std::move(field));
    fields_[parent].children.push_back(field_count());
    return field_count();
  }

  // Names and raw data are no messages, though some would pass for one.
  static bool looks_like_message(std::string_view bytes) try {
    constexpr uint32_t highest_tag = 25;
    constexpr char lowest_letter = ' ';
    if (std::ranges::all_of(bytes, [](char byte) { return byte >= lowest_letter; })) return false;
    for (protozero::pbf_reader reader = onnx::wire::open(bytes); reader.next(); reader.skip()) {
      if (reader.tag() > highest_tag || reader.wire_type() == pbf_wire_type::fixed64) return false;
    }
    return true;
  } catch (const protozero::exception&) {
    return false;
  }

  void read_message(int number, std::string_view bytes, int depth) {
    if (depth > onnx::deepest_nesting || !looks_like_message(bytes)) {
      fields_[number].value = bytes;
      return;
    }
    for (protozero::pbf_reader reader = onnx::wire::open(bytes); reader.next();) {
      const int child = append(number, {.tag = reader.tag(), .type = reader.wire_type()});
      if (reader.wire_type() == pbf_wire_type::varint) {
        fields_[child].value = bytes_of(reader.get_uint64());
      } else if (reader.wire_type() == pbf_wire_type::fixed32) {
        fields_[child].value = bytes_of(reader.get_fixed32());
      } else {
        read_message(child, onnx::wire::text(reader), depth + 1);
      }
    }
  }

  std::vector<Field> fields_;
};

class Mutator {
 public:
  Mutator(std::string_view bytes, unsigned seed) : model_(bytes), random_(seed) {}

  /// Empty if the bytes were no message.
  std::string mutated() {
    if (model_.field_count() == 0) return {};
    const int number = any_field(model_);
    const bool is_message = !model_[number].children.empty();
    const int choice = random_.below(is_message ? 2 : 10);
    if (choice == 0) model_.remove(number);
    if (choice == 1) model_.add(model_[number].parent, model_, number);
    if (choice > 1) change(number);
    return model_.bytes();
  }

  /// With a field of `donor`, beside or instead of one of its kind.
  std::string crossed(Model donor) {
    if (donor.field_count() == 0) return {};
    const int given = any_field(donor);
    const int place = field_like(donor[given]);
    if (place == 0) return {};
    model_.add(model_[place].parent, donor, given);
    if (random_.one_in(2)) model_.remove(place);
    return model_.bytes();
  }

 private:
  int any_field(const Model& model) { return random_.between(1, model.field_count()); }

  int field_like(const Field& field) {
    std::vector<int> numbers;
    for (int number = 1; number <= model_.field_count(); ++number) {
      if (model_[number].is_like(field)) numbers.push_back(number);
    }
    return numbers.empty() ? 0 : random_.pick(numbers);
  }

  int64_t integer() {
    if (!random_.one_in(4)) return random_.between(-4, random_.one_in(2) ? 4 : 26);
    const uint64_t power = uint64_t{1} << random_.pick({8, 12, 16, 20, 31, 32, 40, 62, 63});
    const uint64_t near = power + random_.between(-1, 1);
    return static_cast<int64_t>(random_.one_in(3) ? 0 - near : near);
  }

  float real() {
    using Limits = std::numeric_limits<float>;
    const float magnitude =
        random_.pick({0.F, 0.5F, 1.F, 3.F, 1e-9F, 1e9F, 1e19F, Limits::max(), Limits::denorm_min(),
                      Limits::infinity(), Limits::quiet_NaN()});
    return random_.one_in(3) ? -magnitude : magnitude;
  }

  std::string operator_name() {
    static const std::vector<onnx::Family> families = onnx::operator_families();
    const std::string_view name =
        random_.pick(families[random_.below(families.size())].operators).name;
    return std::string(name.substr(name.rfind('.') + 1));
  }

  void change_element(std::string& data, const std::string& element) {
    data.replace(random_.below(data.size() / element.size()) * element.size(), element.size(),
                 element);
  }

  void change(int number) {
    constexpr uint32_t operator_tag = 4;
    constexpr uint32_t raw_data_tag = 9;
    Field& field = model_[number];
    std::string& value = field.value;
    const bool is_data = field.tag == raw_data_tag && value.size() >= sizeof(float);
    if (field.type == pbf_wire_type::varint) {
      value = bytes_of(integer());
    } else if (field.type == pbf_wire_type::fixed32) {
      value = bytes_of(real());
    } else if (is_data && value.size() >= sizeof(int64_t) && random_.one_in(2)) {
      change_element(value, bytes_of(integer()));
    } else if (is_data) {
      change_element(value, bytes_of(real()));
    } else if (field.tag == operator_tag && random_.one_in(2)) {
      value = operator_name();
    } else if (!random_.one_in(3)) {
      value = random_.one_in(8) ? "" : model_[field_like(field)].value;
    } else {
      const size_t size = value.size();
      value.resize(size + 32);
      value.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(value.data()), size, value.size()));
    }
  }

  Model model_;
  testing::Random random_;
};

std::string_view text_of(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

size_t deliver(const std::string& bytes, uint8_t* data, size_t most) {
  return bytes.copy(reinterpret_cast<char*>(data), most);
}

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  const std::string bytes = seed % 16 == 0 ? "" : Mutator(text_of(data, size), seed).mutated();
  return bytes.empty() ? LLVMFuzzerMutate(data, size, most) : deliver(bytes, data, most);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* data, size_t size, const uint8_t* donor,
                                            size_t donor_size, uint8_t* result, size_t most,
                                            unsigned seed) {
  Mutator mutator(text_of(data, size), seed);
  return deliver(mutator.crossed(Model(text_of(donor, donor_size))), result, most);
}

}  // namespace anyshape::fuzz
