// The patch engine, as the host sees it.
#pragma once

#include "client/host/engine.h"

extern const struct engine patch_engine;
