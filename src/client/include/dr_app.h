// For a program that starts and stops its clients itself. They are named in DYNAMORIO_OPTIONS, or linked in.
#pragma once

#include "dr_defines.h"

// Loads the clients and runs their dr_client_main(). Returns 0 on success.
DR_API int dr_app_setup(void);
// Runs the exit events and unloads the clients; dr_app_setup() may follow again. Returns 0 on success.
DR_API int dr_app_cleanup(void);
// From here to dr_app_stop(), the clients act on all of the program's threads.
DR_API void dr_app_start(void);
DR_API void dr_app_stop(void);
// Sets up if need be, and starts for good: dr_app_stop() then does nothing.
DR_API void dr_app_take_over(void);
DR_API int dr_app_setup_and_start(void);
DR_API void dr_app_stop_and_cleanup(void);
DR_API void dr_app_stop_and_cleanup_with_stats(dr_stats_t *drstats);
DR_API bool dr_app_running_under_dynamorio(void);
// Where a program that runs in part natively should branch to: always `target` itself.
DR_API void *dr_app_handle_mbr_target(void *target);
