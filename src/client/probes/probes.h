// What the probes must be told, before the clients are. Not under host_lock().
#pragma once

#include "client/host/modules.h"

void probes_module_loaded(struct loaded_module *module);
void probes_module_unloading(struct loaded_module *module);
// After the clients' exit events: forgets all probes.
void probes_exit(void);
