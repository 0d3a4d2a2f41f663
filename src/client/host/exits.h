// How a client ends the process, or one of the program's threads.
#pragma once

// Runs the exit events, flushes the clients' streams, and ends the process.
__attribute__((noreturn)) void host_exit_process(int status);
// Runs the calling thread's exit event and ends it as if it had made that system call. Under musl it ends in
// the program's pthread_exit().
__attribute__((noreturn)) void host_exit_thread(int status);
