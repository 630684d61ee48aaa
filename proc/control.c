/* control.c - orders to a running launcher. */
#include "proc/control.h"

#include "proc/first_release.h"
#include "proc/protocol.h"

#include <string.h>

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

int
control_describe(const char *dir, struct description *description)
{
    struct conversation conversation;
    int status =
        protocol_ask(&conversation, dir, &(struct question){ORDER_DESCRIBE, .answer = &description->fields});

    description->launcher = conversation.launcher;
    protocol_hang_up(&conversation);
    if (status == -EPROTO && strcmp(conversation.release, FIRST_RELEASE) == 0)
        return first_release_describe(dir, &description->fields);
    return status;
}

int
control_reload(const char *dir, const char *const settings[], bool reset, void (*on_note)(const char *note),
               struct fields *outcome)
{
    struct conversation conversation;
    struct fields request = {0};
    bool fits = fields_add(&request, "reset", "%d", reset);

    /* Only the launcher knows which settings it has. */
    for (size_t i = 0; fits && settings && settings[i]; i++)
        fits = fields_add(&request, "setting", "%s", settings[i]);
    if (!fits)
        return fail(EINVAL, "the settings given are too long; put them in pinpool.conf");

    int status = protocol_ask(
        &conversation, dir,
        &(struct question){ORDER_RELOAD, .fields = &request, .answer = outcome, .on_note = on_note});

    protocol_hang_up(&conversation);
    return status;
}
