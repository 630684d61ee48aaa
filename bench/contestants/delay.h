/* delay.h - puts the object store further away. */
#ifndef BENCH_CONTESTANTS_DELAY_H
#define BENCH_CONTESTANTS_DELAY_H

/* Adds so much to each request of this process and its children, through the tests' proxy. With 0 there is
 * none. */
void delay_store(unsigned ms);

#endif
