#pragma once

#include <cstdlib>
#include <string>

namespace anyshape {

/// An empty `value` removes the variable.
inline void set_variable(const char* name, const std::string& value) {
#ifdef _WIN32
  _putenv_s(name, value.c_str());
#else
  value.empty() ? unsetenv(name) : setenv(name, value.c_str(), 1);
#endif
}

}  // namespace anyshape
