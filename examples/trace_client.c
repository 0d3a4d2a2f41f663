// A program that traces itself, and writes a record of its own for each result.
//
//   $ cc -Ibuild/include examples/trace_client.c build/lib/libstylet-trace.a -o trace_client
//   $ stylet service start --directory traces -- ./trace_client
//   fibonacci(10) = 55
//   ...
//   $ stylet replay --depth 1 traces/*.trace
//   ...
//      0.000016170                * record 1, 8 bytes: "\x0a\x00\x00\x007\x00\x00\x00"
//   ...
#include <stdio.h>
#include <stylet_trace.h>

enum { RECORD_RESULT = 1 };

static stylet_trace_function fibonacci_function;

static int fibonacci(int n)
{
	stylet_trace_call call = stylet_trace_enter(fibonacci_function);
	int result = n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
	stylet_trace_exit(call);
	return result;
}

int main(void)
{
	fibonacci_function = stylet_trace_name("fibonacci");
	stylet_trace_call call = stylet_trace_enter(stylet_trace_name("main"));
	for (int n = 10; n <= 20; n += 5) {
		int result[] = { n, fibonacci(n) };
		stylet_trace_record(RECORD_RESULT, result, sizeof(result));
		printf("fibonacci(%d) = %d\n", result[0], result[1]);
	}
	stylet_trace_exit(call);
}
