package workload

import (
	"fmt"
	"strconv"

	"github.com/rocegen/rocegen/scenario"
)

// ShardFromEnvironment returns the shard that Open MPI, MPICH or Slurm gave this
// process, and the variable that says so. Without a launcher that is "".
func ShardFromEnvironment(getenv func(string) string) (shard scenario.Shard, from string, err error) {
	// mpirun comes first: inside a Slurm job its ranks also inherit Slurm's variables.
	launchers := [][2]string{{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"}, {"PMI_RANK", "PMI_SIZE"}}
	// A batch script and the shell of salloc have a rank too, and are alone. They
	// have no step, or one of the numbers that Slurm reserves.
	const reservedSteps = 0xfffffff0
	if step, err := strconv.ParseUint(getenv("SLURM_STEP_ID"), 10, 32); getenv("SLURM_JOB_ID") == "" ||
		err == nil && step < reservedSteps {
		launchers = append(launchers, [2]string{"SLURM_PROCID", "SLURM_NTASKS"})
	}
	for _, names := range launchers {
		rank, size := getenv(names[0]), getenv(names[1])
		if rank != "" && size != "" {
			if err = shard.UnmarshalText([]byte(rank + "/" + size)); err != nil {
				err = fmt.Errorf("%s=%q and %s=%q name no shard: %w", names[0], rank, names[1], size, err)
			}
			return shard, names[0], err
		}
	}
	return shard, "", nil
}
