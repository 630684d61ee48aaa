/* delay.c - see delay.h. */
#include "bench/contestants/delay.h"

#include "bench/trial/trial.h"
#include "tests/remote/proxy.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

void
delay_store(unsigned ms)
{
    if (ms == 0)
        return;

    struct proxy *proxy = proxy_start(getenv("AWS_ENDPOINT_URL"));

    if (proxy == NULL || setenv("AWS_ENDPOINT_URL", proxy->endpoint, 1) != 0)
        trial_fail("cannot start the proxy: %s", strerror(errno));
    proxy->delay_ms = ms;
}
