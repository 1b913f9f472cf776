/* forecast.h: exponential smoothing with a correction for trend. With observations Y:
 *
 *     D(t+1) = α·(Y(t) − Y(t−1)) + (1−α)·D(t)
 *     F(t+1) = α·Y(t) + (1−α)·F(t) + D(t+1)
 */
#ifndef BALANCE_FORECAST_H
#define BALANCE_FORECAST_H
#include <stdbool.h>

#define FORECAST_ALPHA 0.8

/* Start with a zeroed one. */
struct forecast {
    bool started;
    double observed; /* the last Y */
    double trend;
    double next; /* F, which is never negative */
};

void forecast_observe(struct forecast *forecast, double observed);

/* The forecast for a part of the same load. */
struct forecast forecast_share(struct forecast forecast, double share);
#endif
