/*
 * vacate.h - empties the buffers that a shrinking pool is to lose (extent.h).
 *
 * The launcher asks, and the background writer makes one pass over them: it writes the dirty pages, and drops
 * all that are not in use. They stay in their chains, untagged, as after a truncate.
 *
 * A busy page may never be found both clean and unpinned. For such a one the writer makes a call, whose claim
 * on the file holds off new pins of that buffer alone. The call waits a little for the old pins to go. If
 * they do not, the shrink has to wait anyway, so no other page is held off in that pass.
 */
#ifndef BUFMGR_VACATE_H
#define BUFMGR_VACATE_H

#include "bufmgr/bufmgr.h"

/* The background writer's place in a pass. One that replaces it starts again. */
struct vacate_pass {
    buffer_id next;
    bool met_lasting_pin;
    struct first_error error;
};

/* For the launcher: asks for a pass, which waits so long for a page's pins. */
void vacate_ask(const struct bufmgr *self, uint32_t patience_ms);

/* From the asking to the end of the pass. */
static inline bool
vacate_is_asked(const struct bufmgr *self)
{
    return word_load(&self->extent->wanted_patience_ms) != 0;
}

/* Takes the pass a short way on. At its end, fails if some page could not be written. */
int vacate_some(struct bufmgr *self, struct vacate_pass *pass);

/* The row of OP_VACATE. */
int vacate_run(void *context, struct call *call);

/* Takes no lock. Once the buffer is past the limit, a true answer stays true. */
bool vacate_is_done(const struct bufmgr *self, buffer_id buffer);

#endif
