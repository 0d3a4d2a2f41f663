// The functions that are written in the language, from the .stp files in this folder.
#pragma once

#include "base/embedded.h"

extern const struct embedded_file library_files[];
