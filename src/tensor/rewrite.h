#pragma once

#include <functional>
#include <vector>

#include "tensor/function.h"

namespace anyshape::tensor {

/// `op` with each operand v replaced by `renamed(v)`.
Op with_operands(Op op, const std::function<Value(Value)>& renamed);

/// Builds `function` again, in order. `replace` gets the function so far and each operation, whose
/// operands already refer to it, with its old value; it adds what it likes and gives the new value.
/// For use before fusion.
void rewrite_ops(Function& function, const std::function<Value(Function&, Op, Value)>& replace);

/// Applies `pass` to each region of the operations of `function`, but not to those within them.
void rewrite_regions(Function& function, const std::function<void(Function&)>& pass);
void rewrite_regions(Op& op, const std::function<void(Function&)>& pass);
/// Gives all regions, at any depth, the index sites of `function`.
void share_index_sites(Function& function);

/// Dead code elimination: removes what no output, check or bound symbol needs, except inputs. For
/// use before fusion.
void remove_dead_ops(Function& function);

/// Clones `values` of `from` into `to`, with all that they are computed from, and gives their
/// numbers in `to`.
std::vector<Value> copy_values(const Function& from, std::vector<Value> values, Function& to);

struct Uses {
  std::vector<Value> users;  ///< Each once, in order.
  bool is_output = false;

  /// The one operation that needs the value, or −1.
  Value only_user() const { return users.size() == 1 && !is_output ? users[0] : -1; }
};
std::vector<Uses> find_uses(const Function& function);

/// Adds the origins of `from` that `op` lacks.
void add_origins(Op& op, const Op& from);

}  // namespace anyshape::tensor
