/* control.c - orders to a running launcher. */
#include "proc/control.h"

#include "proc/protocol.h"

static int
give(const char *dir, enum order order)
{
    struct conversation conversation;
    int status = protocol_order(&conversation, dir, order);

    protocol_hang_up(&conversation);
    return status;
}

int
control_stop(const char *dir, bool immediate)
{
    return give(dir, immediate ? ORDER_STOP_IMMEDIATE : ORDER_STOP);
}

int
control_checkpoint(const char *dir)
{
    return give(dir, ORDER_CHECKPOINT);
}
