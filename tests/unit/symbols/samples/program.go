package main

//go:noinline
func target(n int) int {
	println(n)
	return n + 1
}

func main() {
	target(1)
}
