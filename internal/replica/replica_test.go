package replica

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/watch"
)

type shares = map[string]int

// The clock stands still in this test: nothing waits for a timer.
const (
	leaseDuration = ShortestLease
	renewEvery    = leaseDuration / renewals
	renewDeadline = leaseDuration - windDown
)

func TestShardsAreDividedAtOnceAsReplicasJoinAndLeave(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		shards := numbered(export, 6)
		a := f.join("a", shards...)
		require.Equal(t, shares{"a": 6}, f.shares(export))
		b := f.join("b", shards...)
		require.Equal(t, shares{"a": 3, "b": 3}, f.shares(export))
		f.join("c", shards...)
		require.Equal(t, shares{"a": 2, "b": 2, "c": 2}, f.shares(export))
		require.Equal(t, 6+3+2, f.started(), "a shard moved without need")

		a.stop()
		require.Equal(t, shares{"b": 3, "c": 3}, f.shares(export))
		b.stop()
		require.Equal(t, shares{"c": 6}, f.shares(export))
		require.Len(t, f.store.list().Items, 6+1)
	})
}

func TestEachExportIsDividedAmongThoseThatOfferIt(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		common, rare := numbered(export, 2), numbered("rare.example.com", 4)
		f.join("a", slices.Concat(common, rare)...)
		b := f.join("b", common...)
		require.Equal(t, shares{"a": 1, "b": 1}, f.shares(export))
		require.Equal(t, shares{"a": 4}, f.shares("rare.example.com"))

		b.offer(rare[3])
		require.Equal(t, shares{"a": 3, "b": 1}, f.shares("rare.example.com"))
	})
}

func TestIdleReplicasOnlyRenewOneLeaseEach(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		shards := slices.Concat(numbered(export, 9), numbered("other.example.com", 9))
		a, b := f.join("a", shards...), f.join("b", shards...)
		a.takeRequests()
		b.takeRequests()
		started := f.started()
		pass(100 * renewEvery)
		require.Equal(t, map[string]int{"MODIFIED": 100}, a.takeRequests())
		require.Equal(t, map[string]int{"MODIFIED": 100}, b.takeRequests())
		require.Equal(t, started, f.started())
	})
}

func TestAReleaseWaitsForTheWorkToEnd(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		f.windDown = 2 * time.Second
		shards := numbered(export, 2)
		a := f.join("a", shards...)
		f.join("b", shards...)
		require.Equal(t, shares{"a": 2}, f.shares(export))
		pass(f.windDown)
		require.Equal(t, shares{"a": 1, "b": 1}, f.shares(export))
		a.stop()
		require.Equal(t, shares{"a": 1, "b": 1}, f.shares(export))
		pass(f.windDown)
		require.Equal(t, shares{"b": 2}, f.shares(export))
	})
}

func TestAKilledReplicaIsReplacedWhenItsLeaseExpires(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		shards := numbered(export, 2)
		a := f.join("a", shards...)
		f.join("b", shards...)
		a.kill()
		pass(leaseDuration - tick)
		require.Equal(t, shares{"b": 1}, f.shares(export))
		pass(2 * tick)
		require.Equal(t, shares{"b": 2}, f.shares(export))
		require.Nil(t, f.store.get(replicaLeaseName("a")))
	})
}

func TestALongerLeaseIsHonouredByReplicasWithAShorterOne(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		shards := numbered(export, 2)
		a := f.joinFor(time.Minute, "a", shards...)
		f.join("b", shards...)
		a.set(refusing)
		pass(time.Minute - windDown - tick)
		require.Equal(t, shares{"a": 1, "b": 1}, f.shares(export))
		pass(windDown + 2*tick)
		require.Equal(t, shares{"b": 2}, f.shares(export))
	})
}

func TestALongerLeaseGetsItsShardsFromASlowKCP(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		a := f.joinFor(time.Minute, "a")
		a.set(slow)
		for _, s := range numbered(export, 2) {
			a.offer(s)
		}
		pass(time.Minute)
		require.Equal(t, shares{"a": 2}, f.shares(export))
		require.Equal(t, 2, f.started(), "its Lease lapsed")
	})
}

func TestARestartTakesItsLeasesBackAtOnce(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		shards := numbered(export, 2)
		f.join("a", shards...).kill()
		pass(time.Second)
		again := f.join("a")
		again.offer(shards[0])
		require.Equal(t, shares{"a": 1}, f.shares(export))
		again.offer(shards[1])
		require.Equal(t, shares{"a": 2}, f.shares(export))
	})
}

func TestAReplicaThatCannotRenewStopsBeforeAnotherStarts(t *testing.T) {
	for _, fault := range []fault{refusing, hanging} {
		t.Run(string(fault), func(t *testing.T) {
			withFleet(t, func(t *testing.T, f *fleet) {
				f.windDown = leaseDuration - renewDeadline - time.Millisecond
				only := numbered(export, 1)
				a := f.join("a", only...)
				b := f.join("b", only...)
				a.set(fault)
				pass(leaseDuration + tick)
				require.Equal(t, shares{"b": 1}, f.shares(export))

				pass(2 * stuckAfter)
				require.NoError(t, a.Ready())
				require.NoError(t, a.Healthy())
				a.set(sound)
				b.stop()
				pass(leaseDuration)
				require.Equal(t, shares{"a": 1}, f.shares(export))
			})
		})
	}
}

// Its writes land, so its Lease stays fresh; but it would not hear that it has lost a shard.
func TestAReplicaThatCannotSeeItsRenewalsStops(t *testing.T) {
	for _, fault := range []fault{deaf, forgetful} {
		t.Run(string(fault), func(t *testing.T) {
			withFleet(t, func(t *testing.T, f *fleet) {
				only := numbered(export, 1)
				a := f.join("a", only...)
				f.join("b", only...)
				a.set(fault)
				pass(renewDeadline)
				require.Empty(t, f.shares(export))
				pass(leaseDuration)
				require.Equal(t, shares{"b": 1}, f.shares(export), "it must not keep a shard that it does not work on")
			})
		})
	}
}

func TestAShortOutageInterruptsNothing(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		a := f.join("a", numbered(export, 1)...)
		a.set(refusing)
		pass(renewDeadline - lastRetry - tick)
		a.set(sound)
		pass(time.Minute)
		require.Equal(t, shares{"a": 1}, f.shares(export))
		require.Equal(t, 1, f.started())
	})
}

func TestLeasesThatSomeoneDeletesOrTakesAreLost(t *testing.T) {
	only := numbered(export, 1)[0]
	for name, meddle := range map[string]func(*store) error{
		"the replica's is deleted": func(s *store) error { return s.apply(watch.Deleted, s.get(replicaLeaseName("a"))) },
		"the shard's is deleted":   func(s *store) error { return s.apply(watch.Deleted, s.get(only.leaseName())) },
		"the shard's is taken": func(s *store) error {
			return s.apply(watch.Modified, claimed(s.get(only.leaseName()), only, "stranger"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			withFleet(t, func(t *testing.T, f *fleet) {
				f.windDown = time.Second
				f.join("a", only)
				f.join("b", only)
				require.NoError(t, meddle(f.store))
				pass(leaseDuration + tick)
				require.Len(t, f.shares(export), 1)
				require.Equal(t, 2, f.started(), "the work must have stopped, and started once more")
			})
		})
	}
}

func TestOfTwoProcessesWithOneNameTheEarlierGivesWay(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		only := numbered(export, 1)[0]
		f.join("twin", only)
		later := f.join("twin")
		pass(time.Minute)
		require.Empty(t, f.shares(export))
		later.offer(only)
		pass(time.Minute)
		require.Equal(t, 2, f.started())

		later.kill()
		pass(leaseDuration + tick)
		require.Equal(t, shares{"twin": 1}, f.shares(export))
	})
}

func TestTheLeaseOfAShardThatLeftIsDeleted(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		shards := numbered(export, 2)
		withdraw := f.join("a", shards[0]).offer(shards[1])
		require.Equal(t, shares{"a": 2}, f.shares(export))
		withdraw()
		require.Equal(t, shares{"a": 1}, f.shares(export))
		pass(leaseDuration + abandonedAfter + 2*tick)
		require.Nil(t, f.store.get(shards[1].leaseName()))
		require.Equal(t, "a", holderOf(f.store.get(shards[0].leaseName())))
	})
}

func TestReadyNeedsALeaseAndHealthyNeedsWorkThatStops(t *testing.T) {
	require.ErrorContains(t, New("a", leaseDuration, nil).Ready(), "Lease")
	withFleet(t, func(t *testing.T, f *fleet) {
		f.windDown = time.Hour
		a := f.join("a")
		withdraw := a.offer(numbered(export, 1)[0])
		pass(2 * stuckAfter)
		require.NoError(t, a.Ready())
		require.NoError(t, a.Healthy())
		withdraw()
		pass(stuckAfter + tick)
		require.ErrorContains(t, a.Healthy(), "shard-0:6443 were told to stop")
	})
}

func TestRandomFaultsNeverDoubleAShardAndEndEven(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			withFleet(t, func(t *testing.T, f *fleet) {
				random := rand.New(rand.NewPCG(seed, 0))
				f.windDown = time.Duration(random.IntN(4000)) * time.Millisecond
				shards := numbered(export, 7)
				members := []*member{f.join("a", shards...), f.join("b", shards...), f.join("c", shards...)}
				for step := range 40 {
					i := random.IntN(len(members))
					switch m := members[i]; random.IntN(8) {
					case 0:
						m.kill()
						members[i] = f.join(m.name, shards...)
					case 1:
						m.kill()
						members[i] = f.join(fmt.Sprint("new-", step), shards...)
					case 2:
						m.stop()
						members[i] = f.join(fmt.Sprint("new-", step), shards...)
					case 3, 4:
						m.set([]fault{refusing, hanging, deaf, forgetful}[random.IntN(4)])
					default:
						m.set(sound)
					}
					pass(time.Duration(random.IntN(12000)) * time.Millisecond)
				}
				for _, m := range members {
					m.set(sound)
				}
				pass(time.Minute)
				require.Equal(t, []int{2, 2, 3}, slices.Sorted(maps.Values(f.shares(export))))
				require.Len(t, f.store.list().Items, len(shards)+len(members))
			})
		})
	}
}

func TestLeaseNamesAreValidAndDistinct(t *testing.T) {
	long := strings.Repeat("x", 253)
	seen := map[string]bool{}
	for _, subject := range []string{"a.b", "a-b", "A-B", "host_[::]:8080", "_", long, long + "y"} {
		name := replicaLeaseName(subject)
		require.Empty(t, validation.IsDNS1123Subdomain(name), name)
		require.False(t, seen[name], name)
		seen[name] = true
	}
}
