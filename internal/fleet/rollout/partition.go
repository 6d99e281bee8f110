package rollout

import (
	"cmp"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/fleet/targeting"
)

// The defaults of a strategy.
const (
	defaultMaxUnavailable           = "100%"
	defaultPartitionMaxUnavailable  = "10%"
	defaultMaxUnavailablePartitions = "0"
	defaultAutoPartitionSize        = "25%"
	defaultAutoPartitionThreshold   = 200
	defaultMaxNew                   = 50
)

var amountPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\d{1,10}((\.\d{1,10})?%)?$`) })

// Limit turns a number or a percentage into a number of at most count. A percentage is rounded down, but never to 0.
func Limit(amount intstr.IntOrString, count int) (int, error) {
	text := amount.String()
	if !amountPattern().MatchString(text) {
		return 0, fmt.Errorf("%q is neither a number from 0 up nor a percentage such as 25%%", text)
	}
	digits, percentage := strings.CutSuffix(text, "%")
	number, _ := new(big.Rat).SetString(digits) // Exact, so that 29% of 100 is 29.
	least := 0
	if percentage {
		least = 1
		number.Mul(number, big.NewRat(int64(count), 100))
	}
	whole := new(big.Int).Quo(number.Num(), number.Denom()).Int64()
	return max(least, int(min(whole, int64(count)))), nil
}

func limit(field string, amount *intstr.IntOrString, fallback string, count int) (int, error) {
	n, err := Limit(ptr.Deref(amount, intstr.FromString(fallback)), count)
	if err != nil {
		return 0, fmt.Errorf("rolloutStrategy.%s: %w", field, err)
	}
	return n, nil
}

type partition struct {
	name           string
	members        []Member
	maxUnavailable int
}

// partitions puts each member into exactly one partition. It returns copies, sorted by name within each.
func partitions(strategy *v1alpha1.RolloutStrategy, members []Member) ([]partition, error) {
	rest := slices.SortedFunc(slices.Values(members), func(a, b Member) int { return cmp.Compare(a.Cluster.Name, b.Cluster.Name) })
	var all []partition
	for i, explicit := range strategy.Partitions {
		field := fmt.Sprintf("partitions[%d]", i)
		matcher, err := targeting.NewMatcher(explicit.ClusterCriteria)
		if err != nil {
			return nil, fmt.Errorf("rolloutStrategy.%s.%w", field, err)
		}
		p := partition{name: cmp.Or(explicit.Name, field)}
		var others []Member
		for _, member := range rest {
			if matcher.Matches(member.Cluster) {
				p.members = append(p.members, member)
			} else {
				others = append(others, member)
			}
		}
		p.maxUnavailable, err = limit(field+".maxUnavailable", explicit.MaxUnavailable, defaultPartitionMaxUnavailable, len(p.members))
		if err != nil {
			return nil, err
		}
		all, rest = append(all, p), others
	}
	automatic, err := autoPartitions(strategy, rest, len(members))
	return append(all, automatic...), err
}

// autoPartitions splits the members that no explicit partition took. The threshold and the size count all clusters.
func autoPartitions(strategy *v1alpha1.RolloutStrategy, rest []Member, total int) ([]partition, error) {
	size, err := limit("autoPartitionSize", strategy.AutoPartitionSize, defaultAutoPartitionSize, total)
	if err != nil || len(rest) == 0 {
		return nil, err
	}
	threshold := ptr.Deref(strategy.AutoPartitionThreshold, defaultAutoPartitionThreshold)
	single := size == 0 || threshold <= 0 || total < threshold
	if single {
		size = len(rest)
	}
	var all []partition
	offset := 0
	for chunk := range slices.Chunk(rest, size) {
		p := partition{name: fmt.Sprintf("Partition %d - %d", offset, offset+len(chunk)), members: chunk}
		switch {
		case single && len(strategy.Partitions) == 0:
			p.name = "All"
		case single:
			p.name = "Others"
		}
		if p.maxUnavailable, err = limit("maxUnavailable", strategy.MaxUnavailable, defaultMaxUnavailable, len(chunk)); err != nil {
			return nil, err
		}
		all = append(all, p)
		offset += len(chunk)
	}
	return all, nil
}
