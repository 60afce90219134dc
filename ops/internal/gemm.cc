#include "reel/ops/internal/gemm.h"

#include "reel/core/error.h"
#include "reel/core/internal/dispatch.h"

namespace reel::internal {

void Gemm(const Product& product) {
  const auto& [a, b, out, add, bias] = product;
  Require(a.cols() == b.rows() && out.shape() == ShapeOfProduct(a, b) &&
              a.matrix.dtype() == b.matrix.dtype() && (!bias.defined() || (!add && a.cols() > 0)),
          "Gemm", "cannot multiply ", a.matrix, " and ", b.matrix, " into ", out);
  if (out.size() == 0) return;
  if (a.cols() == 0) {
    if (!add) out.SetZero();
    return;
  }
  Dispatch(out, [&](auto& context) { Gemm(context, product); });
}

}  // namespace reel::internal
