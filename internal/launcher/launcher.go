// Package launcher owns what one of many senders learns from whatever started
// them all: which shard it is, and when to begin. The senders never talk to each
// other.
package launcher

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/rocegen/rocegen/internal/bench/workload"
)

// MaxShards is the most senders of one workload.
const MaxShards = 1 << 16

// ParseShard reads I/N.
func ParseShard(text string) (workload.Shard, error) {
	index, count, _ := strings.Cut(text, "/")
	i, errIndex := strconv.Atoi(strings.TrimSpace(index))
	n, errCount := strconv.Atoi(strings.TrimSpace(count))
	if errIndex != nil || errCount != nil || i < 0 || i >= n || n > MaxShards {
		return workload.Shard{}, fmt.Errorf("expected I/N with I from 0 to N-1 and N up to %d, such as 0/2", MaxShards)
	}
	return workload.Shard{Index: i, Count: n}, nil
}

// FromEnvironment returns the shard that Open MPI, MPICH or Slurm gave this
// process, and the variable that says so. Without a launcher that is "".
func FromEnvironment(getenv func(string) string) (shard workload.Shard, from string, err error) {
	// mpirun comes first: inside a Slurm job its ranks also inherit Slurm's variables.
	launchers := [][2]string{{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"}, {"PMI_RANK", "PMI_SIZE"}}
	// A batch script and the shell of salloc have a rank too, and are alone. They
	// have no step, or one of the numbers that Slurm reserves.
	const reservedSteps = 0xfffffff0
	if step, err := strconv.ParseUint(getenv("SLURM_STEP_ID"), 10, 32); getenv("SLURM_JOB_ID") == "" || err == nil && step < reservedSteps {
		launchers = append(launchers, [2]string{"SLURM_PROCID", "SLURM_NTASKS"})
	}
	for _, names := range launchers {
		if rank, size := getenv(names[0]), getenv(names[1]); rank != "" && size != "" {
			if shard, err = ParseShard(rank + "/" + size); err != nil {
				err = fmt.Errorf("%s=%q and %s=%q name no shard: %w; give --shard", names[0], rank, names[1], size, err)
			}
			return shard, names[0], err
		}
	}
	return shard, "", nil
}

// Share returns a shard's part of so many queue pairs. It is at least 1, but 0,
// which means the default, stays 0.
func Share(shard workload.Shard, total int) int {
	count := max(1, shard.Count)
	return max(min(1, total), (total+count-1-shard.Index)/count)
}

// Path returns a shard's own name for a file that all were told to write:
// result.json becomes result.3.json.
func Path(shard workload.Shard, path string) string {
	if shard.Count <= 1 {
		return path
	}
	extension := filepath.Ext(path)
	return fmt.Sprintf("%s.%d%s", strings.TrimSuffix(path, extension), shard.Index, extension)
}

// ParseTime reads RFC 3339 or seconds since 1970.
func ParseTime(text string) (time.Time, error) {
	const year2001, year2286 = 1e9, 1e10
	if seconds, err := strconv.ParseFloat(strings.TrimPrefix(text, "@"), 64); err == nil && seconds >= year2001 && seconds < year2286 {
		whole, fraction := math.Modf(seconds)
		return time.Unix(int64(whole), int64(fraction*1e9)), nil
	}
	if t, err := time.Parse(time.RFC3339, strings.Replace(text, " ", "T", 1)); err == nil {
		return t, nil
	}
	return time.Time{}, errors.New("expected a time such as 2030-01-02T15:04:05Z, or seconds since 1970 as from `date -d +5sec +%s`")
}
