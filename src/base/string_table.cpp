#include "base/string_table.h"

#include "base/error.h"

namespace anyshape {

StringTable::StringTable(const StringTable* constants)
    : constants_(constants), first_(constants == nullptr ? 0 : constants->size()) {
  intern("");
}

int64_t StringTable::intern(std::string_view text) {
  constexpr size_t bytes_of_an_entry = 80;
  for (const StringTable* table = this; table != nullptr; table = table->constants_) {
    if (const auto found = table->handles_.find(text); found != table->handles_.end()) {
      return found->second;
    }
  }
  const int64_t handle = size();
  handles_.emplace(strings_.emplace_back(text), handle);
  bytes_ += bytes_of_an_entry + text.size();
  return handle;
}

const std::string& StringTable::at(int64_t handle) const {
  if (handle < 0 || handle >= size()) internal_error("no string has the handle {}", handle);
  return handle < first_ ? constants_->at(handle) : strings_[handle - first_];
}

}  // namespace anyshape
