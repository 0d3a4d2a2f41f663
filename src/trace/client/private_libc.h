// For a copy of the library whose C library sees neither a thread's end nor the process's.
#pragma once

void stylet_trace_thread_ending(void);
void stylet_trace_process_ending(int status);
