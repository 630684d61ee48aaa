/* history.c - checks a history by its dependency graph. */
#include "tests/support/history.h"

#include <stdio.h>
#include <string.h>

enum {
    VALUES = HISTORY_TRANSACTIONS * HISTORY_STEPS + 1,
    WORD = sizeof(uint64_t)
};

static struct {
    const struct history *history;
    const struct final_state *final;
    bool took_effect[VALUES];
    uint64_t successor[VALUES], first_write[HISTORY_CELLS];
    bool committed[HISTORY_TRANSACTIONS];

    /* Edges are numbered from 1, and chained by the transaction that they leave. */
    struct {
        uint32_t to, next;
    } edges[2 * VALUES];
    uint32_t edge_count;
    uint32_t first_edge[HISTORY_TRANSACTIONS], edges_in[HISTORY_TRANSACTIONS];
    uint32_t serial_order[HISTORY_TRANSACTIONS];
    char verdict[160];
} graph;

static uint32_t
writer_of(uint64_t value)
{
    return (uint32_t) ((value - 1) / HISTORY_STEPS);
}

static bool
reject(uint32_t transaction, const char *what)
{
    (void) snprintf(graph.verdict, sizeof graph.verdict, "transaction %u %s", transaction, what);
    return false;
}

/* The step that stored it, or NULL if there is none of that kind. */
static const struct step *
step_of(uint64_t value, enum step_kind kind)
{
    if (value == 0 || value > graph.history->count * HISTORY_STEPS)
        return NULL;

    const struct step *step = &graph.history->records[writer_of(value)].steps[(value - 1) % HISTORY_STEPS];

    return step->kind == kind ? step : NULL;
}

static bool
note_effect(uint64_t value)
{
    if (graph.history->records[writer_of(value)].fate == FATE_ROLLED_BACK || graph.took_effect[value])
        return reject(writer_of(value), "was rolled back, or wrote once, and yet this write is there");
    graph.took_effect[value] = graph.committed[writer_of(value)] = true;
    return true;
}

static bool
trace_cell(uint32_t cell)
{
    uint64_t later = 0;

    for (uint64_t value = graph.final->cells[cell]; value;) {
        const struct step *write = step_of(value, STEP_WRITE);

        if (!write || write->cell != cell)
            return reject(writer_of(value), "never wrote the value that a cell had");
        if (!note_effect(value))
            return false;
        graph.successor[value] = later;
        later = value;
        value = write->seen;
    }
    graph.first_write[cell] = later;
    return true;
}

/* The value of the append that has this byte, or 0 past the end. */
static uint64_t
append_at(uint64_t offset)
{
    return offset < graph.final->journal_bytes ? graph.final->journal[offset / WORD] : 0;
}

static bool
trace_journal(void)
{
    for (uint64_t offset = 0; offset < graph.final->journal_bytes;) {
        uint64_t value = append_at(offset);
        const struct step *append = step_of(value, STEP_APPEND);

        if (!append || append->low != offset)
            return reject(writer_of(value), "never appended where the journal has its value");
        for (; offset < append->high; offset += WORD)
            if (append_at(offset) != value)
                return reject(writer_of(value), "has only part of an append in the journal");
        if (!note_effect(value))
            return false;
    }
    return true;
}

static void
add_edge(uint32_t from, uint32_t to)
{
    if (from == to)
        return;
    graph.edges[++graph.edge_count].to = to;
    graph.edges[graph.edge_count].next = graph.first_edge[from];
    graph.first_edge[from] = graph.edge_count;
    graph.edges_in[to]++;
}

/* The transaction comes after the writer of one value, and before that of the other. Either may be 0. */
static void
place_between(uint32_t transaction, uint64_t earlier, uint64_t later)
{
    if (earlier)
        add_edge(writer_of(earlier), transaction);
    if (later)
        add_edge(transaction, writer_of(later));
}

static bool
add_step(uint32_t transaction, uint32_t index)
{
    const struct step *step = &graph.history->records[transaction].steps[index];
    const struct step *source = step_of(step->seen, STEP_WRITE);

    if ((step->kind == STEP_WRITE || step->kind == STEP_APPEND) &&
        !graph.took_effect[history_value(transaction, index)])
        return reject(transaction, "committed, and one of its writes is lost");
    if (step->seen && (!source || source->cell != step->cell || !graph.took_effect[step->seen]))
        return reject(transaction, "read a value that was never committed");
    if (step->low > graph.final->journal_bytes)
        return reject(transaction, "saw growth that was never committed");
    if (step->kind == STEP_READ || step->kind == STEP_WRITE)
        place_between(transaction, step->seen,
                      step->seen ? graph.successor[step->seen] : graph.first_write[step->cell]);
    else if (step->kind != STEP_NONE)
        place_between(transaction, step->low ? append_at(step->low - 1) : 0, append_at(step->high));
    return true;
}

/* Takes transactions that no remaining one has to come before, for as long as there are any. */
static bool
find_serial_order(void)
{
    uint32_t count = 0;

    for (uint32_t transaction = 0; transaction < graph.history->count; transaction++)
        if (graph.edges_in[transaction] == 0)
            graph.serial_order[count++] = transaction;
    for (uint32_t at = 0; at < count; at++)
        for (uint32_t edge = graph.first_edge[graph.serial_order[at]]; edge; edge = graph.edges[edge].next)
            if (--graph.edges_in[graph.edges[edge].to] == 0)
                graph.serial_order[count++] = graph.edges[edge].to;
    for (uint32_t transaction = 0; transaction < graph.history->count; transaction++)
        if (graph.edges_in[transaction] > 0)
            return reject(transaction, "is in a cycle of dependencies, or follows one");
    return true;
}

const char *
history_check(const struct history *history, const struct final_state *final)
{
    memset(&graph, 0, sizeof graph);
    graph.history = history;
    graph.final = final;

    bool sound = trace_journal();

    for (uint32_t cell = 0; sound && cell < HISTORY_CELLS; cell++)
        sound = trace_cell(cell);
    for (uint32_t transaction = 0; transaction < history->count; transaction++)
        if (graph.committed[transaction] || history->records[transaction].fate == FATE_COMMITTED)
            for (uint32_t index = 0; sound && index < HISTORY_STEPS; index++)
                sound = add_step(transaction, index);
    return sound && find_serial_order() ? NULL : graph.verdict;
}
