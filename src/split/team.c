#include "split/team.h"

#include "base/library.h"
#include "base/locate.h"

#include <string.h>

static const Team *current;
TeamTraffic team_traffic;

const Team *team_in_use(void) { return current; }

bool team_use(const Team *team, Error *error) {
  if (!team) return fail(error, WEFT_INVALID, "the team is NULL; has MPI been initialised?");
  if (strcmp(team->version, WEFT_VERSION) != 0)
    return fail(error, WEFT_INVALID, "libweft_mpi is of version %s, and libweft of %s", team->version,
                WEFT_VERSION);
  if (current && current != team) return fail(error, WEFT_INVALID, "this process already has a team");
  current = team;
  return true;
}

const Team *team_open(Error *error) {
  if (current) return current;
  char path[PATH_MAX];
  const Team *(*join_job)(void);
  if (!locate_helper("weft-mpi.so", path, error))
    return fail(error, WEFT_NO_DEVICE, "fields cannot be split, because this weft was built without MPI"),
           NULL;
  void *library = library_open("MPI", (const char *[]){path, NULL}, WEFT_NO_DEVICE, error);
  bool joined = library && library_find(library, "weft_mpi_job", &join_job, WEFT_NO_DEVICE, error) &&
                team_use(join_job(), error);
  return joined ? current : NULL;
}

bool team_check(bool transported, Error *error) {
  return transported || fail(error, WEFT_IO, "MPI has failed to deliver a message");
}

static bool nobody_failed(int failed, Error *error) {
  if (failed != NOBODY) team_check(current->broadcast(current, error, sizeof *error, failed), error);
  return failed == NOBODY;
}

bool team_agree(bool succeeded, Error *error) {
  int failed;
  return team_check(current->agree(current, succeeded, &failed), error) && nobody_failed(failed, error);
}

bool team_tell(void *message, size_t bytes, Error *error) {
  return team_agree(true, error) && team_check(current->broadcast(current, message, bytes, 0), error);
}

bool team_exchange(const Exchange *exchange, bool *agreed, Error *error) {
  int failed;
  if (!team_check(current->exchange(current, exchange, &failed), error)) return false;
  return !(*agreed = !nobody_failed(failed, error));
}
