core_sources += files('cache.c', 'crew.c', 'store.c')
core_sources += custom_target('source_digest', output: 'source_digest.c', build_always_stale: true,
  command: [find_program('digest-sources.sh'), meson.project_source_root(), '@OUTPUT@'])
