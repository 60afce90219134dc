// What the backward pass of softmax knows of each query, as tensor cores read it.
#pragma once

#include "reel/ops/attention/attention_kernels.h"

namespace reel::internal {

// QueryTerms, with the logarithm in base 2.
struct alignas(8) Terms {
  float log_sum;
  float out_dot_dout;
};

struct TermsView {
  // Those of a head's rows. Spare rows have zeros, and so have all that a tile can hold past them.
  __device__ Terms* Of(int64_t head) const { return terms + head * stride; }

  Terms* terms = nullptr;
  int64_t stride = 0;
};

// Works them out. HSTU has none.
class QueryTermsTable {
 public:
  QueryTermsTable(CudaContext& context, const Attention& attention, const Tensor& dout);

  const TermsView& view() const { return view_; }

 private:
  Tensor memory_;
  TermsView view_;
};

}  // namespace reel::internal
