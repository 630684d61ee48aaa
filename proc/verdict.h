/* verdict.h - a child tells its parent through a pipe how something went: a number, or an error. */
#ifndef PROC_VERDICT_H
#define PROC_VERDICT_H

/* As pipe(), but neither end is 0, 1 or 2, or outlasts an exec. */
int verdict_pipe(int ends[2]);
/* With this thread's message, if `status` is negative. Several children can share a pipe. */
void verdict_send(int pipe, int status);
/* Returns the status that was sent, with its message. If the pipe ends first: -ESHUTDOWN, "`sender` died". */
int verdict_receive(int pipe, const char *sender);
/* Calls `fn` in a child process, which ends if the caller does. Returns what that returned. */
int verdict_of_child(int (*fn)(void *arg), void *arg, const char *sender);

#endif
