/* The worst that crafted stacks could do to the index. */
#ifndef TESTS_STACKDEPOT_COLLIDE_H
#define TESTS_STACKDEPOT_COLLIDE_H

#include "stackdepot/store.h"

/* Gives all the edges from any one node the same hash. The depot must be empty. */
static inline void make_hashes_collide(sc_depot *depot)
{
    sci_depot_open(depot)->secret = 0;
}

#endif
