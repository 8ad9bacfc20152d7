// Runs one of the search's loops on made-up rows, for count.sh: tiles int8|float32 REPEATS
// No pair is near enough to enter a list, as few are in a search. It prints the number of tiles.
#include <cstdio>
#include <string>
#include <vector>

#include "pairs.h"
#include "scan.h"

static const int COLUMNS = 128, HOSTS = 64, GUESTS = 24, ROWS = HOSTS + GUESTS, KEEP = 16;

int main(int, char** arguments) {
    const bool is_int8 = std::string(arguments[1]) == "int8";
    const int words = is_int8 ? COLUMNS / 4 : COLUMNS, stride = words + (is_int8 ? tail_words : 2);
    std::vector<int32_t> rows(ROWS * stride), panels(ROWS * stride), members(ROWS), ids(ROWS * KEEP);
    for (int i = 0; i < ROWS; i++) {
        float row[COLUMNS] = {};
        row[members[i] = i] = 1;
        if (is_int8) encode_code(row, words, &rows[i * stride]);
        else encode_row(row, COLUMNS, false, &rows[i * stride]);
    }
    for (int i = 0; !is_int8 && i < HOSTS; i += panel_rows)
        pack_panel(&rows[i * stride], panel_rows, words, &panels[i * stride]);
    std::vector<Key> lists(ROWS * KEEP, make_key(0, 0));
    std::vector<float> scores(ROWS * KEEP, -1);
    // Being volatile, these keep the compiler from fitting the loops to one size.
    volatile int64_t n_words = words, n_hosts = HOSTS, n_guests = GUESTS;
    for (int repeats = std::atoi(arguments[2]); repeats > 0; repeats--) {
        if (is_int8)
            meet({rows.data(), rows.data(), n_words, members.data(), n_hosts + n_guests, n_hosts, n_hosts,
                  lists.data(), KEEP, nullptr, panels.data()});
        else
            scan_panels({panels.data(), rows.data(), members.data(), &members[HOSTS], n_hosts / panel_rows,
                         n_guests, n_words, scores.data(), ids.data(), KEEP}, false);
    }
    std::printf("%d\n", HOSTS * GUESTS / (is_int8 ? 4 * tile_guests : panel_rows * GROUP));
}
