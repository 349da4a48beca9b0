package main

import (
	"context"
	"os"
	"runtime"
	"runtime/pprof"
	"sort"
	"strconv"
	"sync"
)

func mix(x int) int {
	return x*31 ^ x>>3
}

func hash(n int) int {
	h := 1
	for i := 0; i < n; i++ {
		h = mix(h) + i%7
	}
	return h
}

func order(n int) []int {
	v := make([]int, n)
	for i := range v {
		v[i] = i * 7919 % 10007
	}
	sort.Ints(v)
	return v
}

var kept [][]int

func main() {
	f, _ := os.Create("cpu.pprof")
	pprof.StartCPUProfile(f)
	runtime.SetBlockProfileRate(1)
	var wg sync.WaitGroup
	for id := 1; id <= 2; id++ {
		wg.Add(1)
		go pprof.Do(context.Background(), pprof.Labels("thread_id", strconv.Itoa(id)), func(context.Context) {
			hash(100_000_000 * id)
			wg.Done()
		})
	}
	kept = append(kept, order(2_000_000))
	wg.Wait()
	pprof.StopCPUProfile()
	for _, name := range []string{"heap", "goroutine", "block", "mutex"} {
		for debug := 0; debug < 3; debug++ {
			g, _ := os.Create(name + strconv.Itoa(debug) + ".out")
			pprof.Lookup(name).WriteTo(g, debug)
		}
	}
}
