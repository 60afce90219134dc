#include <cstdint>
#include <cstdlib>
#include <fstream>

#include <absl/strings/numbers.h>
#include <unistd.h>

#include "reel/comm/link.h"
#include "reel/core/internal/status.h"

namespace reel::internal {
namespace {

std::string Variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): Reel sets none.
  return value != nullptr ? value : "";
}

int64_t Number(const char* name, int64_t otherwise) {
  int64_t number = 0;
  return absl::SimpleAtoi(Variable(name), &number) ? number : otherwise;
}

// The shell of `srun --pty` is the first of its tasks, and what is typed there runs once. The tasks
// of a further srun inherit that shell's variables, but not its terminal.
bool RunsFromSrunsShell() {
  return !Variable("SLURM_PTY_PORT").empty() && Number("SLURM_TASK_PID", 0) != getpid() &&
         std::ifstream("/dev/tty").is_open();
}

// The tasks that one srun started. SLURM_NTASKS alone does not tell: a batch script and salloc's
// shell have it too, and run once.
int64_t SrunTasks() {
  // Slurm's own steps, such as that shell's, have the highest numbers.
  constexpr int64_t kFirstSpecialStep = 0xfffffff0;
  const bool first = Number("SLURM_PROCID", 0) == 0;
  if (first && RunsFromSrunsShell()) return 1;
  const bool in_step = !first || Number("SLURM_STEP_ID", kFirstSpecialStep) < kFirstSpecialStep;
  return Number("SLURM_STEP_NUM_TASKS", in_step ? Number("SLURM_NTASKS", 1) : 1);
}

}  // namespace

absl::StatusOr<std::string> LaunchedRanks() {
  // The launchers of MPI come first, since under Slurm they pass on the variables of a step too.
  if (std::string ranks = Variable("OMPI_COMM_WORLD_SIZE"); !ranks.empty()) return ranks;
  // Schedulers set this for a lone task too, which wants nothing of MPI.
  if (const std::string ranks = Variable("PMI_SIZE"); !ranks.empty())
    return ranks == "1" ? "" : ranks;

  const int64_t tasks = SrunTasks();
  if (tasks <= 1) return "";
  if (!Variable("PMIX_RANK").empty()) return Text(tasks);
  return absl::FailedPreconditionError(
      Text("srun started ", tasks,
           " tasks that cannot reach each other. To make them ranks of one run, use `srun "
           "--mpi=pmix` or mpirun; for a run on its own, `srun --ntasks=1`"));
}

}  // namespace reel::internal
