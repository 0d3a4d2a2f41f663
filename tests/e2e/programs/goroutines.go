// `count` makes a known number of calls that grow stacks, and `chase` of calls that are preempted. With no
// argument it keeps goroutines spinning, and answers each line once all have made progress.
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

//go:noinline
func descend(depth, tag int) int {
	var ballast [16]int
	ballast[depth%16] = tag
	if depth == 0 {
		runtime.GC()
		return tag
	}
	return descend(depth-1, tag) + 1 + ballast[depth%16] - tag
}

//go:noinline
func spread(a, b, c, d, e, f, g, h, i int) int {
	return a + b + c + d + e + f + g + h + i
}

//go:noinline
func target(n int) int {
	return 3*n + 1
}

//go:noinline
func load(from *int) (value int) {
	return *from
}

func survivesNil() (survived bool) {
	defer func() { survived = recover() != nil }()
	load(nil)
	return false
}

func count() {
	var group sync.WaitGroup
	var total int64
	for tag := 0; tag < 8; tag++ {
		group.Add(1)
		go func(tag int) {
			atomic.AddInt64(&total, int64(descend(999, tag*10000)))
			group.Done()
		}(tag)
	}
	group.Wait()
	fmt.Println(total, spread(1, 2, 3, 4, 5, 6, 7, 8, 9), survivesNil())
}

var table [1 << 20]int

// Waiting for memory, a goroutine is mostly preempted at the second instruction of load.
func spin(laps *int64) {
	for n, at := 0, 0; ; n++ {
		at = load(&table[at])
		if target(n) != 3*n+1 || (n%(1<<20) == 0 && !survivesNil()) {
			panic("wrong result")
		}
		if n%1024 == 0 {
			atomic.AddInt64(laps, 1)
		}
	}
}

func chase() {
	ends := make(chan int)
	for i := 0; i < 4; i++ {
		go func() {
			at := 0
			for n := 0; n < 3000000; n++ {
				at = load(&table[at])
			}
			ends <- at
		}()
	}
	fmt.Println(<-ends, <-ends, <-ends, <-ends)
}

func main() {
	if len(os.Args) > 1 && os.Args[1] == "count" {
		count()
		return
	}
	for i := range table {
		table[i] = (i*1664525 + 1013904223) % len(table)
	}
	go func() {
		for {
			runtime.GC()
		}
	}()
	if len(os.Args) > 1 {
		chase()
		return
	}
	var laps [4]int64
	for i := range laps {
		go spin(&laps[i])
	}
	fmt.Println("ready")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		for i := range laps {
			for before := atomic.LoadInt64(&laps[i]); atomic.LoadInt64(&laps[i]) < before+2; {
				time.Sleep(time.Millisecond)
			}
		}
		fmt.Println("alive")
	}
}
