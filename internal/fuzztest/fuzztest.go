// Package fuzztest gives fuzz targets a short run in every `go test`, which otherwise only replays their seeds.
package fuzztest

import (
	"math/rand/v2"
	"slices"
)

// punctuation is what gives JSON, tokens and paths their shape, and what text may not hold.
const punctuation = "{}[]\":,./\\-0e$ \x00\xff"

// Variants returns seed, and so many damaged copies of it. The damage is the same in every run.
func Variants[T ~string | ~[]byte](seed T, count int) []T {
	random := rand.New(rand.NewPCG(uint64(len(seed)), uint64(count)))
	variants := []T{seed}
	for range count {
		data := slices.Clone([]byte(seed))
		for range 1 + random.IntN(3) {
			data = damage(data, random)
		}
		variants = append(variants, T(data))
	}
	return variants
}

func damage(data []byte, random *rand.Rand) []byte {
	from := random.IntN(len(data) + 1)
	to := min(from+1+random.IntN(12), len(data))
	switch random.IntN(4) {
	case 0:
		return slices.Delete(data, from, to)
	case 1:
		return slices.Insert(data, random.IntN(len(data)+1), slices.Clone(data[from:to])...)
	case 2:
		return slices.Insert(data, from, punctuation[random.IntN(len(punctuation))])
	}
	if from < len(data) {
		data[from] ^= 1 << random.IntN(8)
	}
	return data
}
