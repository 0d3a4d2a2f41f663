// The host's and the clients' descriptors, which keep out of the program's way. dr_open_file(),
// dr_write_file() and their kin are here, and serve the host too.
#pragma once

#include "dr_tools.h"

// From now on standard output and error stay open for clients, even if the program closes them.
void descriptors_keep_streams(bool keeps_output, bool keeps_errors);
void descriptors_release_streams(void);
// Where messages go.
file_t descriptors_error_stream(void);
void descriptors_after_fork(void);
