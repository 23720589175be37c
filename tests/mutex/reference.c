/* Random tables and random calls, wrong ones included, against the rules written out plainly. */
#include "fixture.h"

#include "support/random.h"

TestSuite(lock_reference, .timeout = 120);

enum { TABLES = 2, MODEL_TYPES = 6, MUTEXES = 16 };
enum hold { FREE, WRITING, READING };

static sc_lock_type model_types[TABLES][MODEL_TYPES];
static sc_lock_table model_tables[TABLES];
static struct model {
    sc_mutex mutex;
    unsigned table, type;
    enum hold hold;
} models[MUTEXES];

static void make_world(uint64_t *seed)
{
    for (unsigned index = 0; index < TABLES; index++) {
        for (unsigned type = 0; type < MODEL_TYPES; type++) {
            static const unsigned flags[] = {0,
                                             0,
                                             0,
                                             SC_LOCK_LEAF,
                                             SC_LOCK_MULTI,
                                             SC_LOCK_MULTI | SC_LOCK_ANY_ORDER,
                                             SC_LOCK_MULTI | SC_LOCK_LEAF};
            sc_lock_type *entry = &model_types[index][type];
            *entry = (sc_lock_type){"type", 0, flags[random_below(seed, 7)]};
            if (!(entry->flags & SC_LOCK_LEAF))
                entry->may_lock = random_next(seed) & (SC_BIT(type) - 1);
        }
        model_tables[index] = (sc_lock_table)SC_LOCK_TABLE(model_types[index]);
    }
    for (struct model *model = models; model < models + MUTEXES; model++) {
        model->table = random_below(seed, 4) == 0;
        model->type = random_below(seed, MODEL_TYPES);
        sc_mutex_init(&model->mutex, &model_tables[model->table], model->type);
    }
}

static bool has_path(const sc_lock_type *entries, unsigned from, unsigned to)
{
    for (unsigned next = 0; next < MODEL_TYPES; next++)
        if (entries[from].may_lock & SC_BIT(next) && (next == to || has_path(entries, next, to)))
            return true;
    return false;
}

static bool permits(const struct model *held, const struct model *wanted)
{
    const sc_lock_type *entries = model_types[held->table];
    unsigned flags = entries[held->type].flags;
    if (held == wanted)
        return false;
    if (held->table == wanted->table && held->type == wanted->type)
        return flags & SC_LOCK_MULTI && (flags & SC_LOCK_ANY_ORDER || held < wanted);
    if (flags & SC_LOCK_LEAF)
        return false;
    return held->table != wanted->table || entries[wanted->type].flags & SC_LOCK_LEAF ||
           has_path(entries, held->type, wanted->type);
}

static bool may_lock(const struct model *wanted)
{
    for (const struct model *held = models; held < models + MUTEXES; held++)
        if (held->hold != FREE && !permits(held, wanted))
            return false;
    return true;
}

static void step_lock(struct model *model, enum hold mode)
{
    sc_violation_kind kind = violation_of(mode == WRITING ? sc_mutex_lock(&model->mutex)
                                                          : sc_mutex_read_lock(&model->mutex));
    cr_assert_eq(kind == SC_VIOLATION_NONE, may_lock(model));
    if (kind == SC_VIOLATION_NONE)
        model->hold = mode;
    else
        cr_assert_not(permits((const struct model *)last_violation.conflict.mutex, model));
}

static void step_unlock(struct model *model, enum hold mode)
{
    sc_violation_kind kind = violation_of(mode == WRITING ? sc_mutex_unlock(&model->mutex)
                                                          : sc_mutex_read_unlock(&model->mutex));
    cr_assert_eq(kind, model->hold == mode   ? SC_VIOLATION_NONE
                       : model->hold == FREE ? SC_VIOLATION_NOT_OWNER
                                             : SC_VIOLATION_WRONG_MODE);
    if (kind == SC_VIOLATION_NONE)
        model->hold = FREE;
}

static void step(uint64_t *seed)
{
    struct model *model = &models[random_below(seed, MUTEXES)];
    enum hold mode = random_below(seed, 2) ? WRITING : READING;
    unsigned choice = random_below(seed, 20);
    if (choice == 0) {
        cr_assert_eq(sc_mutex_try_lock(&model->mutex), model->hold == FREE);
        model->hold = model->hold == FREE ? WRITING : model->hold;
    } else if (choice == 1) {
        step_unlock(model, mode);
    } else if (choice > 4 && model->hold != FREE) {
        step_unlock(model, model->hold);
    } else {
        step_lock(model, mode);
    }
}

Test(lock_reference, agrees_with_the_rules_on_random_calls)
{
    for (uint64_t world = 0; world < 150; world++) {
        uint64_t seed = world;
        make_world(&seed);
        for (unsigned count = 0; count < 200; count++)
            step(&seed);
        for (struct model *model = models; model < models + MUTEXES; model++)
            if (model->hold != FREE)
                step_unlock(model, model->hold);
    }
}
