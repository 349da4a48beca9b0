package main

import (
	"os"
	"runtime"
	"runtime/pprof"
)

var kept [][]byte

func each(n int, f func()) {
	for i := 0; i < n; i++ {
		f()
	}
}

//go:noinline
func spin() (a int) {
	for i := 0; i < 3000000; i++ {
		a += i % 7
	}
	return
}

func main() {
	for i := 0; i < 200; i++ {
		kept = append(kept, make([]byte, 100000))
	}
	runtime.GC()
	f, _ := os.Create("heap.txt")
	pprof.Lookup("heap").WriteTo(f, 1)
	f, _ = os.Create("goroutine.txt")
	pprof.Lookup("goroutine").WriteTo(f, 1)
	f, _ = os.Create("cpu.pprof")
	pprof.StartCPUProfile(f)
	each(60, func() { spin() })
	pprof.StopCPUProfile()
}
