/* clock.h: the time now. */
#ifndef BASE_CLOCK_H
#define BASE_CLOCK_H
#include <stdint.h>

int64_t clock_now_ms(void);    /* since 1970, UTC; may jump */
int64_t clock_steady_us(void); /* for durations and deadlines */
#endif
