// The launchers and the engines behind Ranks. Each engine is compiled only into a build that has
// its library.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include <absl/status/statusor.h>

#include "reel/core/tensor.h"

namespace reel::internal {

// How many ranks were started with this process, as the environment that mpirun or Slurm's srun
// gave it says. Empty for a process that is alone. It is an error to be one of several tasks that
// cannot reach each other, since each would make the same run in the same folder.
absl::StatusOr<std::string> LaunchedRanks();

// Moves the tensors of one kind of device between the ranks.
class Link {
 public:
  virtual ~Link() = default;

  virtual void Sum(const Tensor& tensor) = 0;
  virtual void Gather(const Tensor& mine, const Tensor& all) = 0;
};

struct MpiWorld {
  std::unique_ptr<Link> link;
  int rank = 0;
  int size = 1;
  int local_rank = 0;
  int local_size = 1;
  // The ranks of this machine that may run on this one's cores, itself included.
  int neighbours = 1;
};

MpiWorld JoinMpi();

// What the ranks can do through their hosts, before their GPUs are connected.
struct Hosts {
  int rank = 0;
  int size = 1;
  // As Ranks::Agree.
  std::function<absl::Status(const absl::Status&)> agree = std::identity();
  // Gives every rank the first one's text.
  std::function<std::string(const std::string&)> broadcast = std::identity();
};

// All ranks get the same status.
absl::StatusOr<std::unique_ptr<Link>> ConnectNccl(const Hosts& hosts, Device device);

}  // namespace reel::internal
