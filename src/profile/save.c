/* Saves a profile to a file of its own, in the format that the user chose. */
#include "output/out.h"
#include "profile/counts.h"

sc_status sci_save_profile(const sc_profile_file *file, struct sci_counts counts,
                           const sc_counter_type *types, size_t counter_count, sc_writer *messages)
{
    if (!*file->path)
        return SC_OK;
    char name[SC_PATH_BYTES];
    sc_writer writer;
    sc_status status = sc_writer_create(&writer, file->path, name);
    const char *failure = status == SC_OK ? "incomplete profile " : "cannot save the profile ";
    if (status == SC_OK) {
        status = file->format == SC_FORMAT_FOLDED
                     ? sci_print_folded(&writer, counts, file->folded_counter)
                     : sci_print_pprof(&writer, counts, types, counter_count, file);
        sc_writer_close(&writer);
    }
    struct sci_out out;
    sci_out_begin(&out, messages);
    sci_out_text(&out, status == SC_OK ? "profile: " : failure);
    sci_out_escaped(&out, name);
    if (status != SC_OK)
        sci_out_format(&out, ": %s", sc_status_text(status));
    sci_out_text(&out, "\n");
    sci_out_end(&out);
    return status;
}

sc_status sc_profile_save(const sc_profile_file *file, sc_depot *depot,
                          const sc_counter_type *types, size_t counter_count, sc_writer *messages)
{
    return sci_save_profile(file, sci_counts_in(depot), types, counter_count, messages);
}
