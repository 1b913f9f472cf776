#include "balance/forecast.h"

#include <math.h>

void forecast_observe(struct forecast *forecast, double observed)
{
    if (!forecast->started)
        *forecast = (struct forecast){true, observed, 0, observed};
    forecast->trend =
        FORECAST_ALPHA * (observed - forecast->observed) + (1 - FORECAST_ALPHA) * forecast->trend;
    forecast->next = fmax(
        FORECAST_ALPHA * observed + (1 - FORECAST_ALPHA) * forecast->next + forecast->trend, 0);
    forecast->observed = observed;
}

struct forecast forecast_share(struct forecast forecast, double share)
{
    return (struct forecast){forecast.started, share * forecast.observed, share * forecast.trend,
                             share * forecast.next};
}
