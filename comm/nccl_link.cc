#include <chrono>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <future>
#include <iostream>
#include <string>
#include <thread>

#include <nccl.h>

#include "reel/comm/link.h"
#include "reel/core/context.h"
#include "reel/core/error.h"
#include "reel/core/internal/shared_library.h"
#include "reel/core/internal/signals.h"
#include "reel/core/internal/status.h"

namespace reel::internal {
namespace {

// The library is large, so only a run on several ranks loads it, and only such a run needs it.
struct Nccl {
  static absl::StatusOr<Nccl> Load() {
    SharedLibrary library("libnccl.so.2", REEL_NCCL_FOLDER);
    if (!library.loaded())
      return absl::FailedPreconditionError("ranks on GPUs need libnccl.so.2, which did not load");
    Nccl nccl;
    library.Find("ncclGetUniqueId", nccl.get_unique_id);
    library.Find("ncclCommInitRank", nccl.init_rank);
    library.Find("ncclCommDestroy", nccl.destroy);
    library.Find("ncclCommGetAsyncError", nccl.async_error);
    library.Find("ncclAllReduce", nccl.all_reduce);
    library.Find("ncclAllGather", nccl.all_gather);
    library.Find("ncclGetErrorString", nccl.error_string);
    library.Find("ncclGetLastError", nccl.last_error);
    if (!library.whole())
      return absl::FailedPreconditionError("ranks on GPUs need NCCL 2.13 or later");
    return nccl;
  }

  absl::Status StatusOf(ncclResult_t result, std::string_view action) const {
    if (result == ncclSuccess) return absl::OkStatus();
    const std::string text =
        Text(action, " failed: ", error_string(result), ": ", last_error(nullptr));
    return result == ncclInvalidUsage
               ? BadInput(text, "; each rank needs a GPU of its own, or else device=cpu")
               : absl::UnavailableError(text);
  }

  decltype(&ncclGetUniqueId) get_unique_id = nullptr;
  decltype(&ncclCommInitRank) init_rank = nullptr;
  decltype(&ncclCommDestroy) destroy = nullptr;
  decltype(&ncclCommGetAsyncError) async_error = nullptr;
  decltype(&ncclAllReduce) all_reduce = nullptr;
  decltype(&ncclAllGather) all_gather = nullptr;
  decltype(&ncclGetErrorString) error_string = nullptr;
  decltype(&ncclGetLastError) last_error = nullptr;
};

// Polls a communicator until `stop` is ready, and ends the process at a fault, which has the
// launcher end the job.
//
// After a fault NCCL's kernels never finish, and no exception can reach a thread that is waiting
// for them, or in MPI for a rank that is. Aborting the communicator would free only the first kind,
// with sums that are wrong, and it blocks for as long as a graph holds one of its kernels.
void Watch(const Nccl& nccl, ncclComm_t communicator, int rank, const std::future<void>& stop) {
  constexpr std::chrono::milliseconds kPeriod(100);
  while (stop.wait_for(kPeriod) == std::future_status::timeout) {
    ncclResult_t state = ncclSuccess;
    if (const ncclResult_t asked = nccl.async_error(communicator, &state); asked != ncclSuccess)
      state = asked;
    if (state == ncclSuccess || state == ncclInProgress) continue;
    std::cerr << Text("reel: rank ", rank,
                      ": NCCL: ", nccl.StatusOf(state, "an exchange between the GPUs").message(),
                      '\n');
    std::_Exit(EXIT_FAILURE);
  }
}

class NcclLink final : public Link {
 public:
  NcclLink(const Nccl& nccl, ncclComm_t communicator, int rank)
      : nccl_(nccl), communicator_(communicator) {
    const SignalsHeld signals;  // so that the thread takes none
    watchdog_ = std::thread(Watch, nccl, communicator, rank, stop_.get_future());
  }
  ~NcclLink() override {
    stop_.set_value();
    watchdog_.join();
    // It waits for the other ranks, which after an exception here wait elsewhere.
    if (std::uncaught_exceptions() == 0) nccl_.destroy(communicator_);
  }
  NcclLink(const NcclLink&) = delete;
  NcclLink& operator=(const NcclLink&) = delete;

  void Sum(const Tensor& tensor) override {
    Check(nccl_.all_reduce(tensor.raw(), tensor.raw(), tensor.size(),
                           tensor.dtype() == DType::kF32 ? ncclFloat32 : ncclInt32, ncclSum,
                           communicator_, Context::For(tensor.device()).cuda_stream()),
          "a sum over the ranks");
  }

  void Gather(const Tensor& mine, const Tensor& all) override {
    Check(nccl_.all_gather(mine.raw(), all.raw(), mine.bytes(), ncclUint8, communicator_,
                           Context::For(mine.device()).cuda_stream()),
          "gathering from the ranks");
  }

 private:
  void Check(ncclResult_t result, std::string_view action) const {
    const absl::Status status = nccl_.StatusOf(result, action);
    Require(status.ok(), "NCCL", status.message());
  }

  Nccl nccl_;
  ncclComm_t communicator_;
  std::promise<void> stop_;
  std::thread watchdog_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Link>> ConnectNccl(const Hosts& hosts, Device device) {
  constexpr std::string_view kAction = "connecting the GPUs";
  const absl::StatusOr<Nccl> loaded = Nccl::Load();
  REEL_RETURN_IF_ERROR(hosts.agree(loaded.status()));
  const Nccl& nccl = *loaded;
  Context context({.device = device});
  const ContextScope scope(context);
  ncclUniqueId id{};
  REEL_RETURN_IF_ERROR(
      hosts.agree(nccl.StatusOf(hosts.rank == 0 ? nccl.get_unique_id(&id) : ncclSuccess, kAction)));
  const std::string leaders = hosts.broadcast({id.internal, sizeof(id.internal)});
  std::memcpy(id.internal, leaders.data(), sizeof(id.internal));
  ncclComm_t communicator = nullptr;
  REEL_RETURN_IF_ERROR(hosts.agree(
      nccl.StatusOf(nccl.init_rank(&communicator, hosts.size, id, hosts.rank), kAction)));
  return std::make_unique<NcclLink>(nccl, communicator, hosts.rank);
}

}  // namespace reel::internal
