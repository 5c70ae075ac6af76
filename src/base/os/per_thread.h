#pragma once

#ifdef _WIN32
#include <pthread.h>

#include <new>
#endif

namespace anyshape::os {

/// This thread's own `Value` for `Tag`. MinGW frees a `thread_local` before its destructor runs, so
/// one that has a destructor goes through this.
template <typename Value, typename Tag = Value>
Value& per_thread() {
#ifdef _WIN32
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    const auto destroy = [](void* value) { delete static_cast<Value*>(value); };
    if (pthread_key_create(&made, destroy) != 0) throw std::bad_alloc();
    return made;
  }();
  void* value = pthread_getspecific(key);
  if (value == nullptr) pthread_setspecific(key, value = new Value);
  return *static_cast<Value*>(value);
#else
  thread_local Value value;
  return value;
#endif
}

}  // namespace anyshape::os
