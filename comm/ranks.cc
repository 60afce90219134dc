#include "reel/comm/ranks.h"

#include <algorithm>
#include <utility>

#include "reel/comm/link.h"
#include "reel/core/error.h"
#include "reel/core/internal/status.h"
#include "reel/core/internal/threads.h"
#include "reel/core/profile.h"

namespace reel {

struct Ranks::Links {
  internal::Link& For(const Tensor& tensor) const {
    Require(tensor.contiguous(), "Ranks", tensor, " is not contiguous");
    if (!tensor.device().is_cuda()) return *host;
    Require(tensor.device() == connected, "Ranks", "call Connect for ", tensor.device(), " first");
    return *gpu;
  }

  std::unique_ptr<internal::Link> host;
  std::unique_ptr<internal::Link> gpu;
  Device connected;
};

absl::StatusOr<Ranks> Ranks::Join() {
  Ranks ranks;
  REEL_ASSIGN_OR_RETURN(const std::string launched, internal::LaunchedRanks());
  if (launched.empty()) return ranks;
#ifdef REEL_WITH_MPI
  internal::MpiWorld world = internal::JoinMpi();
  ranks.links_ = std::make_shared<Links>(Links{.host = std::move(world.link)});
  ranks.rank_ = world.rank;
  ranks.size_ = world.size;
  ranks.local_rank_ = world.local_rank;
  ranks.local_size_ = world.local_size;
  ranks.neighbours_ = world.neighbours;
  constexpr const char* kCause = "was built for another MPI than that launcher's";
#else
  constexpr const char* kCause = "has no MPI support; install libopenmpi-dev and build it again";
#endif
  if (launched == std::to_string(ranks.size())) return ranks;
  return absl::FailedPreconditionError(
      internal::Text("started as one of ", launched, " ranks, but this build of Reel ", kCause));
}

int Ranks::Threads(int64_t wanted) const {
  if (wanted > 0 || local_size_ == 1) return static_cast<int>(wanted);
  return std::min(internal::DefaultThreads(),
                  internal::UsableCores({.processes = local_size_, .neighbours = neighbours_}));
}

absl::Status Ranks::Connect(Device device) const {
  if (!joined() || !device.is_cuda() || links_->connected == device) return absl::OkStatus();
#ifdef REEL_NCCL_FOLDER
  const internal::Hosts hosts = {
      .rank = rank_,
      .size = size_,
      .agree = [this](const absl::Status& status) { return Agree(status); },
      .broadcast = [this](const std::string& text) { return Gather(text).front(); }};
  REEL_ASSIGN_OR_RETURN(links_->gpu, internal::ConnectNccl(hosts, device));
  links_->connected = device;
  return absl::OkStatus();
#else
  return absl::FailedPreconditionError(
      "ranks on GPUs need NCCL, which this build of Reel lacks; set device=cpu, or leave mpirun "
      "out");
#endif
}

void Ranks::Sum(const Tensor& tensor) const {
  Require(tensor.dtype() == DType::kF32 || tensor.dtype() == DType::kI32, "Ranks", "cannot sum ",
          tensor);
  if (!joined() || tensor.size() == 0) return;
  const TraceScope trace("SumOverRanks");
  tensor.MarkChanged(tensor);
  links_->For(tensor).Sum(tensor);
}

Tensor Ranks::Gather(const Tensor& tensor) const {
  Require(tensor.rank() > 0, "Ranks", "cannot gather the rows of ", tensor);
  if (!joined()) return tensor;
  const TraceScope trace("GatherFromRanks");
  Tensor all = tensor.EmptyLike(tensor.shape().WithRows(tensor.rows() * size_), tensor.dtype());
  all.MarkChanged(tensor);
  if (all.size() > 0) links_->For(tensor).Gather(tensor, all);
  return all;
}

std::vector<std::string> Ranks::Gather(const std::string& text) const {
  if (!joined()) return {text};
  const std::vector<int64_t> sizes =
      Gather(Tensor::Of<int64_t>({std::ssize(text)}, Device::Cpu())).ToVector<int64_t>();
  std::vector<uint8_t> padded(text.begin(), text.end());
  padded.resize(std::ranges::max(sizes));
  const Tensor all = Gather(Tensor::Of(padded, Device::Cpu()));
  std::vector<std::string> texts(sizes.size());
  for (size_t rank = 0; rank < texts.size(); ++rank) {
    const std::span bytes = all.span<const uint8_t>().subspan(rank * padded.size(), sizes[rank]);
    texts[rank].assign(bytes.begin(), bytes.end());
  }
  return texts;
}

absl::Status Ranks::Agree(const absl::Status& status) const {
  if (!joined()) return status;
  // The code is the first byte.
  const std::vector<std::string> errors =
      Gather(status.ok() ? "" : internal::Text(static_cast<char>(status.code()), status.message()));
  const auto first = std::ranges::find_if_not(errors, &std::string::empty);
  if (first == errors.end()) return absl::OkStatus();
  absl::Status error(static_cast<absl::StatusCode>(first->front()), first->substr(1));
  if (std::ranges::count(errors, *first) == size_) return error;
  return internal::At(internal::Text("rank ", first - errors.begin()), error);
}

}  // namespace reel
