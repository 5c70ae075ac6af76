#include "base/printable.h"

#include <gtest/gtest.h>

namespace anyshape {
namespace {

using namespace std::string_view_literals;

TEST(Printable, LeavesTextInAnyScriptAlone) {
  constexpr std::string_view text = "a\\b 'é' \"名前\" 🙂 \U0010ffff";
  EXPECT_EQ(printable(text), text);
}

TEST(Printable, SpellsEachByteOfWhatIsNoUtf8) {
  EXPECT_EQ(as_utf8("a\0b\n"sv), "a\\x00b\n");
  EXPECT_EQ(as_utf8("\x80 \xff"), "\\x80 \\xff");
  EXPECT_EQ(as_utf8("\xc0\xaf"), "\\xc0\\xaf") << "too long a form";
  EXPECT_EQ(as_utf8("\xed\xa0\x80"), "\\xed\\xa0\\x80") << "a surrogate";
  EXPECT_EQ(as_utf8("\xf4\x90\x80\x80"), "\\xf4\\x90\\x80\\x80") << "past the last character";
  EXPECT_EQ(as_utf8("\xe5\x90x\xe5"), "\\xe5\\x90x\\xe5") << "cut short";
}

TEST(Printable, SpellsControlsButThoseThatAreKept) {
  EXPECT_EQ(printable("\33[0m\n\t\x7f\u009b\u2028"), R"(\x1b[0m\n\x09\x7f\xc2\x9b\xe2\x80\xa8)");
  EXPECT_EQ(printable("\r\n\t", "\n\t"), "\\x0d\n\t");
}

TEST(Printable, ClipsBetweenCharacters) {
  EXPECT_EQ(clipped("a名", 4), "a名");
  EXPECT_EQ(clipped("a名", 3), "a");
  EXPECT_EQ(clipped("名", 2), "");
}

}  // namespace
}  // namespace anyshape
