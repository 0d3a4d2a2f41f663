/* Built twice, giving two libraries with the same layout. */
#ifdef OTHER
#define target unseen
#define STEP 20
#else
#define STEP 10
#endif

volatile int calls;

__attribute__((noipa, visibility("protected"))) long target(long x)
{
	volatile long v = x;
	calls++;
	return v + STEP;
}

__attribute__((constructor)) static void start(void)
{
	target(0);
}
