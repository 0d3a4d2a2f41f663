#pragma once

// The clients have ended: drops what they held, so that others can be set up.
void drreg_forget(void);
