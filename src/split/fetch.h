// Moves cells between processes, in one exchange.
#pragma once

#include "split/transfers.h"

// With both arrays, a copy within this process. Otherwise the one that the peer has is without a buffer.
typedef struct {
  int peer;
  Array to, from;
} Move;

// Zero is an empty one. All its arrays are on one device.
typedef struct {
  Move *moves;
  int count, capacity;
  void (*meanwhile)(void *data); // if not NULL, is called while the cells travel
  void *data;
  bool overwrites; // `meanwhile` may store to the arrays, and so even trade their memory for a shadow's
} Fetch;

// Two processes must add the moves between them in the same order, and with arrays in the same storage order.
bool fetch_add_move(Fetch *fetch, Move move, Error *error);
bool fetch_add(Fetch *fetch, const Transfer *transfer, const Share *share, const Holder *target,
               Error *error);

// Collective, as team_exchange. It comes after all the work that has been given to the device.
bool fetch_run(const Fetch *fetch, bool *agreed, Error *error);
void fetch_free(Fetch *fetch);

bool mpi_reaches(const Device *device); // can it send from that one's memory?
