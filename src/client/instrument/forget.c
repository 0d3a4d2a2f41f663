#include "client/instrument/forget.h"

#include "client/instrument/callee.h"

void instrumentation_forget(void)
{
	drx_buffers_forget();
	drreg_forget();
	raw_tls_forget();
	counters_forget();
	callees_forget();
}
