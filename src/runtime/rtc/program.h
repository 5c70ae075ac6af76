#pragma once

#include <optional>
#include <span>
#include <string>

#include "runtime/load/builder.h"

namespace anyshape::runtime::rtc {

/// Source text, and what its last compilation left.
class Program {
 public:
  /// `builder` must outlive this.
  Program(const Builder& builder, std::string source, std::string name);

  /// `options` are as anyshape/rtc.h lists them. The log has the message of any error it throws.
  void compile(std::span<const std::string> options);

  const std::string& log() const { return log_; }
  // These throw an `invalid_input` error unless the last compilation succeeded.
  const Bytes& code() const { return result().code; }
  const std::string& loops() const { return result().loops; }

 private:
  struct Result {
    Bytes code;
    std::string loops;
  };
  const Result& result() const;

  const Builder& builder_;
  std::string source_;
  std::string name_;
  std::string log_;
  std::optional<Result> result_;
};

}  // namespace anyshape::runtime::rtc
