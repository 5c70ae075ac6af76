#include "schedule/condition.h"

#include "sym/prove.h"

namespace anyshape::schedule {

Condition operator&&(const Condition& a, const Condition& b) {
  if (b.is_always()) return a;
  if (a.is_always()) return b;
  return Condition(sym::min(a.margin_, b.margin_));
}

bool Condition::is_always() const { return sym::holds(margin_) == sym::Answer::yes; }

bool Condition::is_never() const { return sym::holds(margin_) == sym::Answer::no; }

}  // namespace anyshape::schedule
