#pragma once

// What the files that touch protobuf's wire format share. Field numbers are those of onnx.proto.

#include <cstdint>
#include <protozero/pbf_reader.hpp>
#include <string_view>
#include <vector>

namespace anyshape::onnx::wire {

/// Labels for a switch on `tag_and_type()`, so that a field of the wrong type is skipped.
constexpr uint32_t nested(uint32_t field) {
  return protozero::tag_and_type(field, protozero::pbf_wire_type::length_delimited);
}
constexpr uint32_t varint(uint32_t field) {
  return protozero::tag_and_type(field, protozero::pbf_wire_type::varint);
}
constexpr uint32_t fixed32(uint32_t field) {
  return protozero::tag_and_type(field, protozero::pbf_wire_type::fixed32);
}
constexpr uint32_t fixed64(uint32_t field) {
  return protozero::tag_and_type(field, protozero::pbf_wire_type::fixed64);
}

inline protozero::pbf_reader open(std::string_view message) {
  return {message.data(), message.size()};
}

inline std::string_view text(protozero::pbf_reader& reader) {
  const protozero::data_view view = reader.get_view();
  return {view.data(), view.size()};
}

/// Reads one occurrence of a repeated integer field, packed or not.
inline void append_integers(protozero::pbf_reader& reader, std::vector<int64_t>& values) {
  if (reader.wire_type() == protozero::pbf_wire_type::varint) {
    values.push_back(reader.get_int64());
    return;
  }
  for (const int64_t value : reader.get_packed_int64()) values.push_back(value);
}

}  // namespace anyshape::onnx::wire
