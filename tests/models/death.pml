/*
 * death.pml - any one of the first MORTALS processes may die between any two of its steps.
 *
 * A mortal runs its body as `{ ... } unless { doomed == me }` and then sets `gone[me]`. The launcher waits
 * for that, as it does for a pidfd, before it reclaims. Waits have no timeout in the models, so a process that
 * is left waiting shows as an invalid end state.
 */
#define NOBODY 255

byte doomed = NOBODY;
bool gone[MORTALS];

inline await_a_death(victim)
{
    select (victim : 0 .. MORTALS - 1);
    doomed = victim;
    gone[victim]
}
