core_sources += files(
  'ahead.c',
  'bench.c',
  'duel.c',
  'lead.c',
  'offline.c',
  'online.c',
  'orders.c',
  'records.c',
  'search.c',
  'tuner.c',
)
