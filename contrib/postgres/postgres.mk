# The heap reader. A program that uses it links $(HEAP_OBJECTS).

HEAP_OBJECTS = $(call objects,contrib/postgres/*.c)
