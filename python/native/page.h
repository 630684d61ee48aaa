/* page.h - Page: a pinned and locked page. */
#ifndef PYTHON_PAGE_H
#define PYTHON_PAGE_H

#include "connection.h"

/*
 * With the turn: runs a call that puts a locked page of `parent`'s file in call->page, and returns the Page.
 * NULL without an exception if the call gave none.
 */
PyObject *page_from_call(const struct lease *parent, struct call *call);

/* With the turn: how many pages are out, or -1 with an exception if one is another caller's. */
int pages_require_mine(struct connection *connection);

#endif
