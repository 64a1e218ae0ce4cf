/* The worm update of latml.ising.worm in plain C, with the same random numbers. */

#include <stdint.h>

static inline uint64_t rotate(uint64_t x, int by) { return (x << by) | (x >> (64 - by)); }

static inline uint64_t draw(uint64_t *s) {
    uint64_t bits = rotate(s[0] + s[3], 23) + s[0], shifted = s[1] << 17;
    s[2] ^= s[0];
    s[3] ^= s[1];
    s[1] ^= s[2];
    s[0] ^= s[3];
    s[2] ^= shifted;
    s[3] = rotate(s[3], 45);
    return bits;
}

static inline uint64_t pick(uint64_t bits, uint64_t count) {
    return ((bits >> 1) & 0x7FFFFFFF) * count >> 31;
}

static inline uint64_t choose(uint64_t bit, uint64_t if_set, uint64_t otherwise) {
    return otherwise ^ ((if_set ^ otherwise) & -bit);
}

/* Starts from the empty lattice, adds the sums of the table's rows to `row`, and returns the
   number of steps. With -DMASKS the steps are free of branches, as latml's are. */
uint64_t run_updates(uint8_t *restrict cells, const uint64_t *seed, const uint32_t *moves,
                     uint64_t sites, uint64_t ways, double t, double u, const double *table,
                     uint64_t updates, double *restrict row) {
    uint64_t state[4] = {seed[0], seed[1], seed[2], seed[3]}, steps = 0, monomers = 0;
    uint64_t shift_odds = t * 0x1p32 + 0.5, jump_odds = u * u * 0x1p32 + 0.5, jumps = u > 0;
    uint64_t first_monomer = sites * ways / 2;
    while (updates--) {
        uint64_t tail = pick(draw(state), sites), head = tail;
        do {
            uint64_t bits = draw(state), jump = bits & jumps;
            const uint32_t *move = moves + 2 * (head * ways + pick(bits, ways));
#ifdef MASKS
            uint64_t target = choose(jump, pick(bits, sites), move[0]);
            uint64_t cell = choose(jump, first_monomer + head, move[1]);
            uint64_t near = cells[cell], far = cells[first_monomer + target] & jump;
            uint64_t accept = near | far | (bits >> 32 < choose(jump, jump_odds, shift_odds));
            uint64_t jumped = accept & jump & (target != head);
            cells[first_monomer + target] ^= jumped;
            cells[cell] = near ^ choose(jump, jumped, accept);
            monomers += 2 * jumped * (1 - near - far);
            head = choose(accept, target, head);
#else
            if (jump) {
                uint64_t target = pick(bits, sites);
                uint8_t *near = cells + first_monomer + head, *far = cells + first_monomer + target;
                if (target != head && (*near || *far || bits >> 32 < jump_odds)) {
                    monomers += 2 * (1 - *near - *far);
                    *near ^= 1;
                    *far ^= 1;
                    head = target;
                }
            } else if (cells[move[1]] || bits >> 32 < shift_odds) {
                cells[move[1]] ^= 1;
                head = move[0];
            }
#endif
            steps++;
        } while (head != tail);
        for (int j = 0; j < 5; j++) row[j] += table[5 * monomers + j];
    }
    return steps;
}
