// Overlaps the exchange of a block with its steps, whatever they do in place.
//
// A share is treated as several: its inside, whose halo is the process's own cells, and a rim along each side
// that faces a neighbour. The inside takes all the steps while the real halo travels. Each rim then takes
// them on a copy of its cells and of those around it, made beforehand. That computes the cells along the rims
// three times over, so it pays where halos are slow beside the device, as they are for a GPU.
#include "split/block.h"

#include <stdlib.h>

// How many times as thick as a rim a share must be: for it to work, and for it to pay.
enum { THICK_ENOUGH = 3, THICK_ON_GPU = 12, THICK_ON_CPU = 32 };

typedef struct {
  Run *run;
  Block *block;
  Place places[1 + 2 * MAX_RANK]; // the inside, then the rims
  int count;
  Holder *holders; // per place and member
  bool failed;     // to run the inside
} Pieces;

static Holder *holders_at(const Pieces *p, int place) { return p->holders + place * p->block->members.count; }

// ---- Cutting

static Zone *zone_for(Place *place, int pitch) {
  for (int k = 0; k < place->zone_count; k++)
    if (place->zones[k].pitch == pitch) return &place->zones[k];
  if (place->zone_count == MAX_RANK) return NULL;
  place->zones[place->zone_count] = (Zone){.pitch = pitch};
  return &place->zones[place->zone_count++];
}

// Gives the least thickness of a share, in rims.
static int64_t find_inside(const Block *block, Place *inside) {
  int width = 1;
  int64_t thinnest = INT64_MAX;
  VEC_EACH (member, block->members) width = (int)max64(width, member.share->halo);
  VEC_EACH (member, block->members) {
    const Share *share = member.share;
    Box owned = share_owned(share, inside->rank);
    for (int axis = 0; axis < owned.rank; axis++) {
      if (!is_cut(share, axis)) continue;
      Zone *zone = zone_for(inside, share->cutting[axis].pitch);
      if (!zone) return 0;
      bool periodic = share->periodic >> axis & 1;
      if (periodic || owned.along[axis].low > 0) zone->rim[0] = width;
      if (periodic || owned.along[axis].high < share->whole.extent[axis] - 1) zone->rim[1] = width;
      thinnest = min64(thinnest, share->whole.extent[axis] / share->cutting[axis].parts);
    }
  }
  return thinnest / width;
}

// The rims along one axis lie between those of the axes before it, and run the whole length of later ones.
static void find_rims(Pieces *p) {
  const Place *inside = &p->places[0];
  for (int k = 0; k < inside->zone_count; k++) {
    for (int end = 0; end < 2; end++) {
      if (!inside->zones[k].rim[end]) continue;
      Place *rim = &p->places[p->count++];
      *rim = *inside;
      rim->zone_count = k + 1;
      rim->zones[k].which = end ? HIGH_RIM : LOW_RIM;
    }
  }
}

static bool is_wanted(const Run *run, int64_t thickness) {
  const Team *team = team_in_use();
  const Device *device = run->plan->device;
  int overlap = run->plan->options.schedule.overlap;
  if (thickness < THICK_ENOUGH) return false;
  bool is_slow = team->on_this_node < team->size || !mpi_reaches(device);
  if (!overlap) overlap = is_slow && thickness >= (device->is_host ? THICK_ON_CPU : THICK_ON_GPU);
  schedule_chosen((Schedule){.overlap = overlap > 0 ? 1 : -1});
  return overlap > 0;
}

static Part *part_at(const Pieces *p, const Step *step, int place) {
  return division_part(step->division, &step->whole, &p->places[place], step->extra, p->run->error);
}

// A piece may read further than any whole share does, as between fields of different sizes.
static bool check_reach(const Pieces *p, bool *reaches_further) {
  for (const Step *step = p->block->steps.at; step < p->block->steps.at + p->block->steps.count; step++) {
    for (int place = 0; place < p->count; place++) {
      const Part *part = part_at(p, step, place);
      if (!part) return false;
      *reaches_further |= part->portion.staging_count > 0;
      for (int k = 0; k < whole_inputs(&step->whole); k++)
        *reaches_further |=
            part->portion.depth[k] > division_depth(step->division, &step->whole, k, step->extra);
    }
  }
  return true;
}

// ---- Copies

static Box held_by(const Place *place, const Share *share) {
  return share_grown(share, place_owned(place, share), share->halo);
}

static bool set_rims_aside(const Pieces *p) {
  Run *run = p->run;
  for (int m = 0; m < p->block->members.count; m++) {
    const Member *member = &p->block->members.at[m];
    if (!run_realise(run, member->share)) return false;
    for (int place = 0; place < p->count; place++) {
      Holder *holder = &holders_at(p, place)[m];
      Box box = held_by(&p->places[place], member->share);
      if (place == 0 || !member->stored)
        buffer_retain((*holder = member->share->local).array.buffer);
      else if (!holder_new(holder, member->share, &box, run->queue, run->error) ||
               !holder_copy(run->queue, holder, &member->share->local, &box, run->error))
        return false;
    }
  }
  return true;
}

static bool take_halo(const Pieces *p, int place, const Share *share, const Holder *holder) {
  Box held = held_by(&p->places[place], share), owned = share_owned(share, team_in_use()->rank),
      halo[2 * MAX_RANK];
  for (int k = box_subtract(&held, &owned, share->whole.order, halo) - 1; k >= 0; k--)
    if (!holder_copy(p->run->queue, holder, &share->local, &halo[k], p->run->error)) return false;
  return true;
}

// With the layers of the real halo that lie beside it.
static bool put_back(const Pieces *p, int place, const Share *share, const Holder *holder) {
  Box kept = place_owned(&p->places[place], share), owned = share_owned(share, team_in_use()->rank),
      held = share_grown(share, owned, share->halo);
  for (int axis = 0; axis < kept.rank; axis++) {
    if (kept.along[axis].low == owned.along[axis].low) kept.along[axis].low = held.along[axis].low;
    if (kept.along[axis].high == owned.along[axis].high) kept.along[axis].high = held.along[axis].high;
  }
  return holder_copy(p->run->queue, &share->local, holder, &kept, p->run->error);
}

// ---- Running

static bool run_steps(const Pieces *p, int place) {
  for (const Step *step = p->block->steps.at; step < p->block->steps.at + p->block->steps.count; step++) {
    Holder holders[whole_inputs(&step->whole) + 1];
    for (int k = 0; k < whole_inputs(&step->whole); k++)
      for (int m = 0; m < p->block->members.count; m++)
        if (p->block->members.at[m].share == step->whole.mappings[k].share)
          holders[k] = holders_at(p, place)[m];
    Part *part = part_at(p, step, place);
    if (!part || !step_submit(p->run, step, part, &part->portion.box, holders)) return false;
  }
  return window_flush(p->run->window, p->run->error);
}

static void run_inside(void *data) {
  Pieces *p = data;
  p->failed = !run_steps(p, 0);
}

// All take their halos before any is put back, since it overwrites those of the next.
static bool run_rims(const Pieces *p) {
  const Member *members = p->block->members.at;
  for (int place = 1; place < p->count; place++) {
    for (int m = 0; m < p->block->members.count; m++)
      if (members[m].stored && members[m].fetched &&
          !take_halo(p, place, members[m].share, &holders_at(p, place)[m]))
        return false;
    if (!run_steps(p, place)) return false;
  }
  for (int place = 1; place < p->count; place++)
    for (int m = 0; m < p->block->members.count; m++)
      if (members[m].stored && !put_back(p, place, members[m].share, &holders_at(p, place)[m])) return false;
  return true;
}

bool rims_run(Run *run, Block *block, bool *declined) {
  Pieces p = {run, block, .places[0].rank = team_in_use()->rank, .count = 1};
  if ((*declined = !is_wanted(run, find_inside(block, &p.places[0])))) return true;
  find_rims(&p);
  if (!check_reach(&p, declined)) return false;
  if (*declined) return true;

  int holders = p.count * block->members.count;
  if (!(p.holders = calloc((size_t)holders, sizeof(Holder)))) return fail_memory(run->error);
  Fetch fetch = block->fetch;
  fetch.meanwhile = run_inside;
  fetch.data = &p;
  fetch.overwrites = true;
  bool done = set_rims_aside(&p) && run_fetch(run, &fetch) && !p.failed && run_rims(&p);
  for (int k = 0; k < holders; k++) buffer_release(p.holders[k].array.buffer);
  free(p.holders);
  return done;
}
