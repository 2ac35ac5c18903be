package workload

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
)

// Shard is one sender's part of a workload that several run together. The zero
// Shard is the whole. The senders never talk to each other.
type Shard struct{ Index, Count int }

// MaxShards is the most senders of one workload.
const MaxShards = 1 << 16

// ParseShard reads I/N.
func ParseShard(text string) (Shard, error) {
	index, count, _ := strings.Cut(text, "/")
	i, errIndex := strconv.Atoi(strings.TrimSpace(index))
	n, errCount := strconv.Atoi(strings.TrimSpace(count))
	if errIndex != nil || errCount != nil || i < 0 || i >= n || n > MaxShards {
		return Shard{}, fmt.Errorf("expected I/N with I from 0 to N-1 and N up to %d, such as 0/2", MaxShards)
	}
	return Shard{Index: i, Count: n}, nil
}

// ShardFromEnvironment returns the shard that Open MPI, MPICH or Slurm gave this
// process, and the variable that says so. Without a launcher that is "".
func ShardFromEnvironment(getenv func(string) string) (shard Shard, from string, err error) {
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
			if shard, err = ParseShard(rank + "/" + size); err != nil {
				err = fmt.Errorf("%s=%q and %s=%q name no shard: %w", names[0], rank, names[1], size, err)
			}
			return shard, names[0], err
		}
	}
	return shard, "", nil
}

// Share returns a shard's part of so many queue pairs. It is at least 1, but 0,
// which means the default, stays 0.
func (shard Shard) Share(total int) int {
	count := max(1, shard.Count)
	return max(min(1, total), (total+count-1-shard.Index)/count)
}

// Path returns a shard's own name for a file that all were told to write:
// result.json becomes result.3.json.
func (shard Shard) Path(path string) string {
	if shard.Count <= 1 {
		return path
	}
	extension := filepath.Ext(path)
	return fmt.Sprintf("%s.%d%s", strings.TrimSuffix(path, extension), shard.Index, extension)
}
