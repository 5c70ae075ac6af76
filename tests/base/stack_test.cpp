#include "base/os/stack.h"

#include <gtest/gtest.h>
#include <pthread.h>

#include <array>
#include <thread>

#include "base/failure_of.h"

namespace anyshape::os {
namespace {

void on_a_small_stack(std::function<void()> body) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, size_t{256} << 10U);
  const auto call = [](void* given) -> void* {
    (*static_cast<std::function<void()>*>(given))();
    return nullptr;
  };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &attributes, call, &body), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

int use_stack(int kibibytes) {
  std::array<volatile char, 1024> frame{1};
  return kibibytes == 0 ? 0 : use_stack(kibibytes - 1) + frame[0];
}

TEST(Stack, ASmallThreadBorrowsOneAndStaysItself) {
  on_a_small_stack([] {
    const std::thread::id caller = std::this_thread::get_id();
    int used = 0;
    with_ample_stack([&] {
      EXPECT_EQ(std::this_thread::get_id(), caller);
      used += use_stack(2000);
      with_ample_stack([&] { used += use_stack(2000); });
    });
    EXPECT_EQ(used, 4000);
  });
}

TEST(Stack, AnErrorReachesTheCaller) {
  on_a_small_stack([] {
    const auto refuse = [] { fail(ErrorCode::unsupported, "no"); };
    EXPECT_EQ(failure_of([&] { with_ample_stack(refuse); }), "unsupported: no");
  });
}

}  // namespace
}  // namespace anyshape::os
